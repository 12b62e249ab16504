#include "base/text/cron.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>

#include "base/text/text.h"

namespace inspan {
namespace {

namespace chrono = std::chrono;

using Values = std::bitset<64>;

// The name and the allowed values of one of an expression's five fields.
struct FieldSpec {
  std::string_view name;
  int min_value;
  int max_value;
  std::string_view words;  // The values' names, if they have any: three letters and a space for each.
  std::string_view expected;
};

constexpr FieldSpec kMinute = {"minute", 0, 59, "", "0 to 59"};
constexpr FieldSpec kHour = {"hour", 0, 23, "", "0 to 23"};
constexpr FieldSpec kDay = {"day of the month", 1, 31, "", "1 to 31"};
constexpr FieldSpec kMonth = {"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec ",
                              "1 to 12, or jan to dec"};
constexpr FieldSpec kWeekday = {"weekday", 0, 6, "sun mon tue wed thu fri sat ", "mon, tue, wed, thu, fri, sat or sun"};

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kShorthands = {{
    {"@hourly", "0 * * * *"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * sun"},
    {"@monthly", "0 0 1 * *"},
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
}};

struct Cron {
  Values minutes;
  Values hours;
  Values days;
  Values months;
  Values weekdays;
};

std::vector<std::string_view> cut_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::optional<int> whole_number(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

tl::unexpected<Error> numbered_weekday() {
  return fail(ErrorKind::invalid,
              "dstack counts weekdays from Monday and cron from Sunday; use names, as in sun, mon-fri or tue,thu");
}

Result<int> parse_value(std::string_view text, const FieldSpec& unit) {
  for (std::size_t at = 0; at < unit.words.size(); at += 4) {
    if (unit.words.substr(at, 3) == text) return unit.min_value + static_cast<int>(at / 4);
  }
  const std::optional<int> number = whole_number(text);
  if (number && &unit == &kWeekday) return numbered_weekday();
  if (number && *number >= unit.min_value && *number <= unit.max_value) return *number;
  return fail(ErrorKind::invalid, "the {} cannot be '{}'; write {}", unit.name, printable(text.substr(0, 20)),
              unit.expected);
}

// Adds the values of one term: *, N or N-M, each with an optional /STEP.
Result<> add_term(std::string_view term, const FieldSpec& unit, Values& values) {
  const int count = unit.max_value - unit.min_value + 1;
  const std::size_t slash = term.find('/');
  const bool stepped = slash != std::string_view::npos;
  const int step = stepped ? whole_number(term.substr(slash + 1)).value_or(0) : 1;
  if (step < 1 || step > count) return fail(ErrorKind::invalid, "the {}'s step must be 1 to {}", unit.name, count);

  const std::string_view range = term.substr(0, slash);
  const std::size_t dash = range.find('-');
  if (&unit == &kWeekday && stepped && dash == std::string_view::npos) return numbered_weekday();
  INSPAN_TRY(first, range == "*" ? unit.min_value : parse_value(range.substr(0, dash), unit));
  const int implied_last = range == "*" || stepped ? unit.max_value : first;
  INSPAN_TRY(last, dash == std::string_view::npos ? implied_last : parse_value(range.substr(dash + 1), unit));
  // A week has no agreed first day, so a range of weekdays may wrap around.
  if (last < first && &unit == &kWeekday) last += count;
  if (last < first) {
    return fail(ErrorKind::invalid, "the {} runs backwards; write {}-{},{}-{}", unit.name, first, unit.max_value,
                unit.min_value, last);
  }
  for (int value = first; value <= last; value += step) values.set(value > unit.max_value ? value - count : value);
  return {};
}

Result<Values> parse_field(std::string_view field, const FieldSpec& unit) {
  Values values;
  for (const std::string_view term : cut_at(field, ",")) INSPAN_CHECK(add_term(term, unit, values));
  return values;
}

bool has_a_date(const Values& days, const Values& months) {
  constexpr chrono::year kLeapYear{2000};
  int earliest = 1;
  while (!days[earliest]) ++earliest;
  for (int month = 1; month <= 12; ++month) {
    if (months[month] && (kLeapYear / month / earliest).ok()) return true;
  }
  return false;
}

Result<Cron> parse(std::string_view expression) {
  std::string text(expression);
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  std::vector<std::string_view> fields = cut_at(text, " \t\n");
  std::erase(fields, "");
  for (const auto& [shorthand, meaning] : kShorthands) {
    if (fields.size() == 1 && fields[0] == shorthand) fields = cut_at(meaning, " ");
  }
  if (fields.size() != 5) {
    return fail(ErrorKind::invalid,
                "expected five fields (minute, hour, day of the month, month and weekday), as in '30 2 * * mon-fri'");
  }
  INSPAN_TRY(minutes, parse_field(fields[0], kMinute));
  INSPAN_TRY(hours, parse_field(fields[1], kHour));
  INSPAN_TRY(days, parse_field(fields[2], kDay));
  INSPAN_TRY(months, parse_field(fields[3], kMonth));
  INSPAN_TRY(weekdays, parse_field(fields[4], kWeekday));
  if (fields[2] != "*" && fields[4] != "*") {
    return fail(ErrorKind::invalid,
                "a day of the month beside a weekday is ambiguous, since dstack wants both and cron either; make one "
                "of them *, or list two expressions");
  }
  if (!has_a_date(days, months)) return fail(ErrorKind::invalid, "it would never fire: those months have no such day");
  return Cron{minutes, hours, days, months, weekdays};
}

std::optional<chrono::minutes> first_time_of_day(const Cron& cron, int from_minute) {
  for (int hour = from_minute / 60; hour < 24; ++hour) {
    if (!cron.hours[hour]) continue;
    for (int minute = std::max(0, from_minute - hour * 60); minute < 60; ++minute) {
      if (cron.minutes[minute]) return chrono::minutes(hour * 60 + minute);
    }
  }
  return std::nullopt;
}

// Returns the next firing. The search ends within eight years, the longest gap between leap days, since `parse` refuses
// an expression that never fires.
Time next_of(const Cron& cron, Time after) {
  const auto start = chrono::floor<chrono::minutes>(after) + chrono::minutes(1);
  for (chrono::sys_days day = chrono::floor<chrono::days>(start);; day += chrono::days(1)) {
    const chrono::year_month_day date(day);
    if (!cron.months[static_cast<unsigned>(date.month())]) {
      day = date.year() / date.month() / chrono::last;
    } else if (cron.days[static_cast<unsigned>(date.day())] && cron.weekdays[chrono::weekday(day).c_encoding()]) {
      const int from_minute = start > day ? static_cast<int>((start - day).count()) : 0;
      if (const auto time = first_time_of_day(cron, from_minute)) return day + *time;
    }
  }
}

}  // namespace

Result<> check_cron(std::string_view expression) {
  INSPAN_CHECK(parse(expression));
  return {};
}

std::optional<Time> next_firing(const std::vector<std::string>& expressions, Time after) {
  std::optional<Time> first;
  for (const std::string& expression : expressions) {
    if (const Result<Cron> cron = parse(expression))
      first = std::min(first.value_or(Time::max()), next_of(*cron, after));
  }
  return first;
}

}  // namespace inspan
