#include "config/task/idleness.h"

#include "config/schema/codecs.h"

namespace inspan::config {
namespace {

// The minimum is one second, because a job is sampled once a second. A bare number is seconds.
Result<Duration> read_at_least_one_second(const Field& field) {
  INSPAN_TRY(duration, kDuration.read(field));
  if (duration < std::chrono::seconds(1)) return field.error("must be at least 1s");
  return duration;
}

const Table<UtilizationPolicy>& policy_table() {
  static const Table<UtilizationPolicy> table = {
      .rows = {row("min_gpu_utilization", &UtilizationPolicy::least_percent, kInteger<0, 100>,
                   "The percentage that each GPU must reach at some time in the window"),
               row("time_window", &UtilizationPolicy::window, kAtLeastOneSecond,
                   "How long a GPU may stay under it, such as 30m")},
      .required = {"min_gpu_utilization", "time_window"},
  };
  return table;
}

const Table<IdleRule>& rule_table() {
  static const Table<IdleRule> table = {
      .rows = {row("stop_after", &IdleRule::stop_after, kAtLeastOneSecond,
                   "How long a run's GPUs may all be idle, such as 1h"),
               row("warn_after", &IdleRule::warn_after, kAtLeastOneSecond,
                   "When it is warned; three quarters of that when left out"),
               row("below", &IdleRule::below_percent, kInteger<1, 100>,
                   "The percentage under which a GPU is idle; 5 when left out")},
      .required = {"stop_after"},
  };
  return table;
}

Result<IdleRule> read_rule(const Field& field) {
  INSPAN_TRY(rule, rule_table().read(field));
  if (rule.warn_after >= rule.stop_after)
    return field.find("warn_after")->error("it must be shorter than stop_after, which is {}", to_text(rule.stop_after));
  return rule;
}

}  // namespace

const Codec<Duration> kAtLeastOneSecond = {read_at_least_one_second,
                                           [](const Duration& length) { return kDuration.write(length); },
                                           [] { return kDuration.schema(); }};
const Codec<UtilizationPolicy> kUtilizationPolicy = kMapping<UtilizationPolicy, policy_table>;
const Codec<IdleRule> kIdleRule = {read_rule, [](const IdleRule& rule) { return rule_table().write(rule); },
                                   [] { return rule_table().schema(); }};

}  // namespace inspan::config
