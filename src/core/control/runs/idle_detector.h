// Watches one attempt of a run for idle GPUs, for a lack of progress, and for inactivity of its users. A period that
// was not measured never counts as idle.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// What an IdleDetector asks the core to do: set or clear a warning, stop the run for good, or fail it as stalled.
struct IdleFinding {
  enum class Kind : std::uint8_t { warn, clear, stop, stalled };

  Kind kind = Kind::warn;
  std::string message;
};

// Holds a run's samples and output against its `utilization_policy`, `progress_timeout` and `inactivity_duration`, and
// against its project's idle rule. A detector has its own copy of the run, so the server's IdleMonitor can feed it off
// the engine's thread.
class IdleDetector {
 public:
  // Returns a detector, or nothing for a run that is not running or that no rule applies to.
  static std::optional<IdleDetector> for_run(const State& state, const Run& run, Time now);

  const Run& run() const { return run_; }
  bool has_same_rules(const IdleDetector& other) const;
  Duration check_interval() const;

  // Returns the time after which the detector needs the job's samples, in order, or nothing if it needs none.
  std::optional<Time> sampled_until(int job) const;
  void on_sample(int job, const Sample& sample);

  void on_output(std::int64_t all_written, Time now);
  void on_presence(Time now) { present_at_ = now; }  // Notes that somebody is connected to the run.
  void on_output_delayed(Time now) {
    written_at_ = now;
  }  // Restarts the progress timeout, since output may have been held up.

  // Returns the finding that is due, if any. `warn` and `clear` are returned once, and `stop` and `stalled` at every
  // call.
  std::optional<IdleFinding> evaluate(Time now);

 private:
  // How long a GPU has been under each threshold, by its node's clock.
  struct IdleSpan {
    Duration by_policy{};
    Duration by_rule{};
    MilliGpus granted;  // The granted fraction of the GPU's time, which the thresholds are percentages of.
  };
  struct Job {
    Time sampled_until;
    std::map<int, IdleSpan> gpus;  // By GPU index.
  };

  IdleDetector(Run run, std::optional<IdleRule> rule, Time now);

  std::optional<IdleFinding> check_utilization_policy(Time now) const;
  std::optional<IdleFinding> check_idle_rule(Time now);

  Run run_;
  std::optional<IdleRule> rule_;
  std::map<int, Job> jobs_;  // The jobs that have GPUs.
  Time began_;
  std::int64_t written_ = 0;
  Time written_at_;
  Time present_at_;
  std::optional<Time> warned_at_;
  bool shows_warning_ = false;
};

// Acts on a finding. Does nothing if that attempt is no longer running.
void on_idle_finding(State& state, RunId id, int attempt, const IdleFinding& finding, Time now);

}  // namespace inspan::control
