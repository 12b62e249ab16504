#include "config/task/timing.h"

#include <algorithm>
#include <array>

#include "base/text/ascii.h"
#include "base/text/cron.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/schema/units.h"

namespace inspan::config {
namespace {

struct RetryEvent {
  std::string_view name;
  bool Retry::* covered;
};

constexpr std::array<RetryEvent, 4> kRetryEvents = {{
    {"no-capacity", &Retry::on_no_capacity},
    {"interruption", &Retry::on_interruption},
    {"error", &Retry::on_error},
    {"timeout", &Retry::on_timeout},
}};

std::vector<std::string> event_names(const Retry& retry = {.on_timeout = true}) {
  std::vector<std::string> names;
  for (const RetryEvent& event : kRetryEvents) {
    if (retry.*event.covered) names.emplace_back(event.name);
  }
  return names;
}

void cover_no_events(Retry& retry) {
  for (const RetryEvent& event : kRetryEvents) retry.*event.covered = false;
}

Result<> cover_event(std::string_view name, const Field& location, Retry& retry) {
  const auto* const event = std::ranges::find(kRetryEvents, name, &RetryEvent::name);
  if (event == kRetryEvents.end()) {
    return location.error("{} is not an event; write {}", shown(name),
                          closest_match(name, event_names()).value_or(listed(event_names(), "or")));
  }
  retry.*event->covered = true;
  return {};
}

Result<> read_events(const Field& field, Retry& retry) {
  const std::string choices = listed(event_names(), "or");
  const std::vector<Field> entries = field.one_or_many();
  if (entries.empty()) return field.error("the list is empty; name {}, or write 'retry: false'", choices);
  cover_no_events(retry);
  for (const Field& entry : entries) {
    INSPAN_TRY(name, entry.text(choices));
    INSPAN_CHECK(cover_event(name, entry, retry));
  }
  return {};
}

bj::object events_schema() {
  bj::object event;
  event["enum"] = write_texts(event_names());
  bj::object schema = list_schema({"array", "string"}, std::move(event));
  schema["minItems"] = 1;
  return schema;
}

const Table<Retry>& retry_table() {
  static_assert(kDefaultMaxAttempts == 100, "The description of max_attempts states the default.");
  static const Table<Retry> table = {{
      {"on_events", "What to retry after; all but timeout when left out", events_schema, read_events,
       [](const Retry& retry) { return write_texts(event_names(retry)); }},
      row("duration", &Retry::duration, kDuration, "How long to keep trying; 1h when left out"),
      row("max_attempts", &Retry::max_attempts, kInteger<1, kMostAttempts>,
          "How many attempts may end in an error or a timeout; 100 when left out"),
  }};
  return table;
}

Result<std::optional<Retry>> read_retry(const Field& field) {
  if (const std::optional<bool> on = field.as_boolean()) return *on ? std::optional(Retry{}) : std::nullopt;
  if (!field.is_mapping())
    return field.error("expected true, false or a mapping with 'on_events', 'duration' and 'max_attempts'");
  INSPAN_TRY(retry, retry_table().read(field));
  return retry;
}

// Accepts only the signals that a job can catch, and that do not report a fault of the job's own. `verb` says what
// the signal is for.
Result<std::string> read_signal(const Field& field, std::string_view verb) {
  const std::vector<std::string> signals = {"USR1", "USR2", "HUP", "INT", "TERM", "QUIT", "ALRM", "URG", "XCPU"};
  INSPAN_TRY(typed, field.text("a signal such as USR1"));
  const std::string name = lower_case(typed);
  for (const std::string& signal : signals) {
    if (name == lower_case(signal) || name == "sig" + lower_case(signal)) return signal;
  }
  return field.error("{} is not a signal to {} with; write {}", shown(typed), verb, listed(signals, "or"));
}

const Table<WarningSignal>& warning_table() {
  constexpr Codec<std::string> kSignal = {[](const Field& field) { return read_signal(field, "warn"); }, write_text,
                                          text_schema};
  static const Table<WarningSignal> table = {
      .rows = {row("signal", &WarningSignal::signal, kSignal, "The signal; USR1 when left out"),
               row("before", &WarningSignal::before, kDurationAboveZero, "How long before max_duration, such as 5m")},
      .required = {"before"},
  };
  return table;
}

Result<std::optional<WarningSignal>> read_warning(const Field& field) {
  if (field.as_boolean() == false) return std::nullopt;
  if (field.is_mapping()) return warning_table().read(field);
  INSPAN_TRY(before, kDurationAboveZero.read(field));
  return WarningSignal{.before = before};
}

Result<> read_indices(const Field& field, Array& array) {
  INSPAN_TRY(typed, field.text("a range such as 0..99, or a count"));
  // Slurm's form is FIRST-LAST, perhaps with %LIMIT.
  const std::vector<std::string_view> parts = split(typed, "%");
  const std::vector<std::string_view> bounds = range_bounds(parts.front());
  if (typed.find_first_of(",:") != std::string::npos)
    return field.error("{} has a list or a step, which an array cannot have; write one range such as 0..99",
                       shown(typed));
  if (parts.size() > 1) {
    array.limit = parse_digits(parts.back());
    if (parts.size() > 2 || array.limit < 1 || array.limit > kMaxArraySize)
      return field.error("{} does not end in a limit from 1 to {}, as 0-99%8 does", shown(typed), kMaxArraySize);
  }
  const std::optional<int> first = parse_digits(bounds.front());
  const std::optional<int> last = parse_digits(bounds.back());
  if (bounds.size() > 2 || !first || !last) {
    return field.error("{} is not a range such as 0..99, or a count such as 100", shown(typed));
  }
  array.first = bounds.size() == 2 ? *first : 0;
  array.last = bounds.size() == 2 ? *last : *last - 1;
  if (array.size() < 1) return field.error("{} has no elements", shown(typed));
  if (array.size() > kMaxArraySize) return field.error("there are more than the limit of {} elements", kMaxArraySize);
  return {};
}

const Table<Array>& array_table() {
  static const Table<Array> table = {
      .rows = {{"range", "The indices, such as 0..99, or a count", [] { return schema_of({"string", "integer"}); },
                read_indices,
                [](const Array& array) { return write_text(fmt::format("{}..{}", array.first, array.last)); }},
               row("limit", &Array::limit, kInteger<1, kMaxArraySize>, "How many may run at once")},
      .required = {"range"},
  };
  return table;
}

Result<Array> read_array(const Field& field) {
  if (field.is_mapping()) return array_table().read(field);
  Array array;
  INSPAN_CHECK(read_indices(field, array));
  return array;
}

Result<std::string> read_run(const Field& field) {
  constexpr std::size_t kMaxLength = 64;
  INSPAN_TRY(run, field.text("a run's name"));
  if (run.size() <= kMaxLength && is_word(run, "-_.") && !run.starts_with('.')) return run;
  return field.error("{} is not one run's name or id, or an element such as sweep.3", shown(run));
}

std::vector<std::string> when_words() {
  return {"end", "success"};
}

const Table<Dependency>& dependency_table() {
  constexpr Codec<std::string> kRun = {read_run, write_text, [] { return schema_of({"string", "integer"}); }};
  static const Table<Dependency> table = {
      .rows = {row("run", &Dependency::run, kRun, "A run's name or id, or an element such as sweep.3"),
               row("when", &Dependency::needs_success, kChoice<bool, when_words>,
                   "What to wait for; success when left out")},
      .required = {"run"},
  };
  return table;
}

Result<Dependency> read_dependency(const Field& field) {
  if (field.is_mapping()) return dependency_table().read(field);
  INSPAN_TRY(run, read_run(field));
  return Dependency{run};
}

constexpr Codec<Dependency> kDependency = {
    read_dependency,
    [](const Dependency& dependency) { return dependency_table().write(dependency); },
    [] { return dependency_table().schema({"string", "integer", "object"}); },
};

Result<std::string> read_cron(const Field& field) {
  constexpr std::size_t kMaxLength = 1000;
  INSPAN_TRY(expression, field.text("a cron expression, in quotes"));
  if (expression.size() > kMaxLength) return field.error("it is longer than the limit of {} characters", kMaxLength);
  INSPAN_CHECK(field.with_location(check_cron(expression)));
  return expression;
}

constexpr Codec<std::string> kCron = {read_cron, write_text, text_schema};
using Crons = ListOf<std::string, kCron, 100>;

struct Schedule {
  std::vector<std::string> cron;
};

const Table<Schedule>& schedule_table() {
  static const Table<Schedule> table = {
      .rows = {row("cron", &Schedule::cron, Crons::kCodec,
                   "An expression such as '30 2 * * mon-fri', or a list of them")},
      .required = {"cron"},
  };
  return table;
}

Result<std::vector<std::string>> read_schedule(const Field& field) {
  if (field.as_boolean() == false) return std::vector<std::string>();
  if (!field.is_mapping()) return Crons::read(field);
  INSPAN_TRY(schedule, schedule_table().read(field));
  if (schedule.cron.empty()) return field.error("'cron' is empty; give an expression, or write 'schedule: off'");
  return std::move(schedule.cron);
}

}  // namespace

const Codec<std::optional<Duration>> kMaxDuration = {
    [](const Field& field) { return read_positive_duration_or_off(field, RunSpec().max_duration); },
    write_duration_or_off,
    duration_or_off_schema,
};

const Codec<std::optional<Duration>> kStopDuration = {
    [](const Field& field) { return read_duration_or_off(field, RunSpec().stop_duration); },
    write_duration_or_off,
    duration_or_off_schema,
};

const Codec<std::string> kStopSignal = {
    [](const Field& field) { return read_signal(field, "stop"); },
    write_text,
    text_schema,
};

const Codec<std::optional<Retry>> kRetry = {
    read_retry,
    [](const std::optional<Retry>& retry) { return retry ? retry_table().write(*retry) : bj::value(false); },
    [] { return retry_table().schema({"boolean", "object"}); },
};

const Codec<std::optional<WarningSignal>> kWarning = {
    read_warning,
    [](const std::optional<WarningSignal>& warning) {
      return warning ? warning_table().write(*warning) : bj::value(false);
    },
    [] { return warning_table().schema({"string", "number", "boolean", "object"}); },
};

const Codec<Array> kArray = {
    read_array,
    [](const Array& array) { return array_table().write(array); },
    [] { return array_table().schema({"string", "integer", "object"}); },
};

const Codec<std::vector<Dependency>> kAfter = ListOf<Dependency, kDependency, kMaxDependencies>::kCodec;

const Codec<std::vector<std::string>> kSchedule = {
    read_schedule,
    [](const std::vector<std::string>& cron) {
      return cron.empty() ? bj::value(false) : schedule_table().write({cron});
    },
    [] { return schedule_table().schema({"string", "array", "boolean", "object"}); },
};

Result<> apply_retry(const Field& values, const FlagValues& /*all*/, RunSpec& spec) {
  Retry retry = spec.retry.value_or(Retry());
  cover_no_events(retry);
  for (const Field& value : values.children()) {
    INSPAN_TRY(names, value.text());
    for (const std::string_view name : split(names, ",")) INSPAN_CHECK(cover_event(name, value, retry));
  }
  spec.retry = retry;
  return {};
}

}  // namespace inspan::config
