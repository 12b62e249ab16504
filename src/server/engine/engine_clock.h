// The engine's source of time. It notices when the wall clock has been stepped (set), by comparing it with the uptime,
// and tells the core.
#pragma once

#include <functional>
#include <utility>

#include "base/os/clock.h"
#include "core/control/state.h"
#include "server/store/database.h"

namespace inspan::server {

// The engine owns this clock, and only the engine's thread uses it.
class EngineClock {
 public:
  explicit EngineClock(std::function<void()> on_step) : on_step_(std::move(on_step)) { resync(); }

  // Accepts the wall clock as it now is, and returns the time for a state that is being restored from the store.
  Time resync();

  // Returns whether the wall clock has been stepped by enough that the core must be told.
  bool has_stepped();

  // Returns the time for one of the engine's steps, after telling the core of any step of the clock. Call it inside the
  // step's transaction.
  Result<Time> read(control::State& state, store::Database& db);

  // Returns whether the last reading met a long jump, and clears that. The state must then be restored from the store,
  // as after a restart.
  bool take_jump() { return std::exchange(has_jumped_, false); }

 private:
  Duration pending_step(const os::Clocks& clocks);

  std::function<void()> on_step_;
  Time boot_time_;  // When the machine booted, by the wall clock as it was last accepted.
  bool has_jumped_ = false;
  bool has_checked_tokens_ = false;
};

}  // namespace inspan::server
