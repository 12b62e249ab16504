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
struct Finding {
  enum class Kind : std::uint8_t { warn, clear, stop, stalled };

  Kind kind = Kind::warn;
  std::string message;
};

// Holds a run's samples and output against its `utilization_policy`, `progress_timeout` and `inactivity_duration`, and
// against its project's idle rule. A detector has its own copy of the run, so the server's IdleMonitor can feed it off
// the engine's thread.
class Vigil {
 public:
  // Returns a detector, or nothing for a run that is not running or that no rule applies to.
  static std::optional<Vigil> over(const State& state, const Run& run, Time now);

  const Run& run() const { return run_; }
  bool has_same_terms(const Vigil& other) const;
  Duration look_every() const;

  // Returns the time after which the detector needs the job's samples, in order, or nothing if it needs none.
  std::optional<Time> sampled_until(int job) const;
  void on_sample(int job, const Sample& sample);

  void on_output(std::int64_t all_written, Time now);
  void on_presence(Time now) { present_at_ = now; }  // Notes that somebody is connected to the run.
  void on_doubt(Time now) { written_at_ = now; }  // Restarts the progress timeout, since output may have been held up.

  // Returns the finding that is due, if any. `warn` and `clear` are returned once, and `stop` and `stalled` at every
  // call.
  std::optional<Finding> judge(Time now);

 private:
  // How long a GPU has been under each threshold, by its node's clock.
  struct Lull {
    Duration by_policy{};
    Duration by_rule{};
    MilliGpus granted;  // The granted fraction of the GPU's time, which the thresholds are percentages of.
  };
  struct Job {
    Time sampled_until;
    std::map<int, Lull> gpus;  // By GPU index.
  };

  Vigil(Run run, std::optional<IdleRule> rule, Time now);

  std::optional<Finding> judge_policy(Time now) const;
  std::optional<Finding> judge_rule(Time now);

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
void on_finding(State& state, RunId id, int attempt, const Finding& finding, Time now);

}  // namespace inspan::control
