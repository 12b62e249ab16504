#include "config/schema/units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "config/schema/document.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;

constexpr Bytes kMaxSize = kTerabyte * 1024;
constexpr int kMaxCores = 1'000'000;
constexpr int kMaxYears = 10;

std::optional<Bytes> size_unit(std::string_view typed) {
  if (typed.empty()) return kGigabyte;
  const std::string unit = lower_case(typed);
  const std::string_view suffix = std::string_view(unit).substr(1);
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos || !(suffix.empty() || suffix == "b" || suffix == "i" || suffix == "ib")) {
    return std::nullopt;
  }
  return std::array{kKilobyte, kMegabyte, kGigabyte, kTerabyte}[power];
}

// Sums one or more numbers with units, such as 1h30m. The largest unit must come first.
std::optional<double> milliseconds_of(std::string_view text) {
  using Unit = std::pair<std::string_view, Duration>;
  constexpr std::array<Unit, 6> kUnits = {{{"w", 168h}, {"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
  double total = 0;
  const auto* unit = kUnits.begin();
  do {
    const std::optional<double> number = take_number(text);
    const std::string_view name = text.substr(0, std::find_if_not(text.begin(), text.end(), is_letter) - text.begin());
    unit = std::find_if(unit, kUnits.end(), [name](const Unit& known) { return known.first == name; });
    if (!number || unit == kUnits.end()) return std::nullopt;
    total += *number * static_cast<double>(unit->second.count());
    ++unit;
    text = trimmed(text.substr(name.size()));
  } while (!text.empty());
  return total;
}

}  // namespace

Result<Bytes> parse_size(std::string_view text) {
  std::string_view rest = trimmed(text);
  if (rest.starts_with('-')) return fail(ErrorKind::invalid, "{} is negative; write a size such as 8GB", shown(text));
  const std::optional<double> number = take_number(rest);
  const std::optional<Bytes> unit = size_unit(rest);
  if (!number || !unit) {
    return fail(ErrorKind::invalid, "{} is not a size; write one number with KB, MB, GB or TB, such as 512MB or 1.5GB",
                shown(text));
  }
  const double bytes = *number * static_cast<double>(unit->value);
  if (bytes > static_cast<double>(kMaxSize.value)) {
    return fail(ErrorKind::invalid, "{} is more than the limit of 1024TB{}", shown(text),
                rest.empty() ? "; a bare number is GB, so add a unit such as MB" : "");
  }
  // The long form holds a size as a double, whose last bits a JSON parser may get wrong. So a very large size is
  // rounded to whole KB.
  if (bytes > static_cast<double>(kTerabyte.value) * 16) return kKilobyte * std::llround(bytes / 1024);
  return Bytes{std::llround(bytes)};
}

Result<Millicores> parse_cores(std::string_view text) {
  std::string_view rest = trimmed(text);
  if (rest.starts_with('-')) return fail(ErrorKind::invalid, "{} is negative; write cores such as 4", shown(text));
  const std::optional<double> number = take_number(rest);
  if (number && rest == "m") {
    return fail(ErrorKind::invalid, "{} is not a number of cores; write {}", shown(text), *number / 1000);
  }
  if (!number || !rest.empty()) {
    return fail(ErrorKind::invalid, "{} is not a number of cores; write one such as 4 or 0.5", shown(text));
  }
  if (*number > kMaxCores) {
    return fail(ErrorKind::invalid, "{} is more than the limit of {} cores", shown(text), kMaxCores);
  }
  return Millicores{std::llround(*number * static_cast<double>(kCore.value))};
}

std::optional<Duration> parse_slurm_time(std::string_view text) {
  const std::vector<std::string_view> halves = split(text, "-");
  const std::vector<std::string_view> clock = split(halves.back(), ":");
  const std::optional<int> days = halves.size() == 2 ? parse_digits(halves.front()) : 0;
  if (halves.size() > 2 || clock.size() > 3 || !days) return std::nullopt;
  Duration total = Duration(24h) * *days;
  Duration unit = halves.size() == 2 || clock.size() == 3 ? Duration(1h) : Duration(1min);
  for (const std::string_view part : clock) {
    const std::optional<int> number = parse_digits(part);
    if (!number) return std::nullopt;
    total += unit * *number;
    unit /= 60;
  }
  return total;
}

std::vector<std::string_view> range_bounds(std::string_view text) {
  return split(text, contains(text, "..") ? ".." : "-");
}

Result<Duration> parse_duration(std::string_view text) {
  const std::string_view typed = trimmed(text);
  if (typed.starts_with('-')) {
    return fail(ErrorKind::invalid, "{} is negative; write a duration such as 15m", shown(text));
  }
  const std::optional<double> seconds = parse_number(typed);
  std::optional<double> milliseconds = seconds ? *seconds * 1000 : milliseconds_of(typed);
  if (const std::optional<Duration> clock = milliseconds ? std::nullopt : parse_slurm_time(typed)) {
    if (const std::vector<std::string_view> parts = split(typed, ":"); parts.size() == 2 && !contains(typed, "-")) {
      const auto reading = [&](std::string_view large, std::string_view small) {
        const int rest = *parse_digits(parts[1]);
        return fmt::format("{}{}{}", *parse_digits(parts[0]), large, rest == 0 ? "" : fmt::format("{}{}", rest, small));
      };
      return fail(ErrorKind::invalid,
                  "{} is ambiguous; write {} for minutes and seconds, as Slurm reads it, or {} for hours and minutes",
                  shown(text), reading("m", "s"), reading("h", "m"));
    }
    milliseconds = static_cast<double>(clock->count());
  }
  if (!milliseconds) {
    return fail(ErrorKind::invalid,
                "{} is not a duration; write numbers with w, d, h, m or s, largest first, such as 90s or 1h30m",
                shown(text));
  }
  if (*milliseconds > static_cast<double>(Duration(std::chrono::years(kMaxYears)).count())) {
    return fail(ErrorKind::invalid, "{} is more than the limit of {} years", shown(text), kMaxYears);
  }
  return Duration(std::llround(*milliseconds));
}

}  // namespace inspan::config
