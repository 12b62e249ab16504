#include "base/json/time.h"

#include <array>
#include <ctime>

#include <fmt/core.h>

namespace inspan::json {
namespace {

constexpr const char* kToTheSecond = "%Y-%m-%dT%H:%M:%S";

}  // namespace

std::string format_time(Time time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 40> text{};
  std::strftime(text.data(), text.size(), kToTheSecond, &parts);
  return fmt::format("{}.{:03}Z", text.data(), (time - whole).count());
}

std::optional<Time> parse_time(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), kToTheSecond, &parts);
  if (rest == nullptr) return std::nullopt;
  Duration fraction{};
  if (*rest == '.') {
    ++rest;
    for (int worth = 100; *rest >= '0' && *rest <= '9'; worth /= 10, ++rest)
      fraction += Duration((*rest - '0') * worth);
  }
  rest = ::strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const std::chrono::seconds zone(parts.tm_gmtoff);
  const int day = parts.tm_mday;
  const Time time(std::chrono::seconds(::timegm(&parts)) - zone + fraction);
  // The zone offset can move the time into a year that could be written but not parsed again.
  const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(time));
  if (date.year() < std::chrono::year(0) || date.year() > std::chrono::year(9999)) return std::nullopt;
  // timegm has moved an impossible date, such as 30 February, into the next month. Such a date is refused.
  return parts.tm_mday == day ? std::optional(time) : std::nullopt;
}

}  // namespace inspan::json
