// Watches one attempt of a run for idle GPUs, a lack of progress, and nobody using it. What was not measured is never
// idle.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/control/state.h"

namespace inspan::control {

struct Finding {
  enum class Kind : std::uint8_t { warn, clear, stop, stalled };

  Kind kind = Kind::warn;
  std::string message;
};

class Vigil {
 public:
  // Absent for a run that is not running, or that no rule applies to.
  static std::optional<Vigil> over(const State& state, const Run& run, Time now);

  const Run& run() const { return run_; }
  bool has_same_terms(const Vigil& other) const;
  Duration look_every() const;

  // The job's samples after this time are wanted, in order. Absent if none are.
  std::optional<Time> sampled_until(int job) const;
  void on_sample(int job, const Sample& sample);

  void on_output(std::int64_t all_written, Time now);
  void on_presence(Time now) { present_at_ = now; }  // somebody is connected to it
  void on_doubt(Time now) { written_at_ = now; }     // output may have been held up

  // Each is given once, but for the last two kinds.
  std::optional<Finding> judge(Time now);

 private:
  // For how long a GPU has been under a threshold, by its node's clock.
  struct Lull {
    Duration by_policy{};
    Duration by_rule{};
    MilliGpus granted;  // of its time, which is what thresholds are percentages of
  };
  struct Job {
    Time sampled_until;
    std::map<int, Lull> gpus;  // by index
  };

  Vigil(Run run, std::optional<IdleRule> rule, Time now);

  std::optional<Finding> judge_policy(Time now) const;
  std::optional<Finding> judge_rule(Time now);

  Run run_;
  std::optional<IdleRule> rule_;
  std::map<int, Job> jobs_;  // those that have GPUs
  Time began_;
  std::int64_t written_ = 0;
  Time written_at_;
  Time present_at_;
  std::optional<Time> warned_at_;
  bool shows_warning_ = false;
};

// Does nothing if that attempt is no longer running.
void on_finding(State& state, RunId id, int attempt, const Finding& finding, Time now);

}  // namespace inspan::control
