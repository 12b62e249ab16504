// The engine's reading of the time. It tells the core when the clock has been stepped since the last reading.
#pragma once

#include <functional>
#include <utility>

#include "base/os/clock.h"
#include "core/control/state.h"
#include "server/store/database.h"

namespace inspan::server {

class EngineClock {
 public:
  explicit EngineClock(std::function<void()> on_step) : on_step_(std::move(on_step)) { start_afresh(); }

  // The time for a state that is restored from the store.
  Time start_afresh();

  bool has_stepped();

  // The time of a step, within its transaction.
  Result<Time> read(control::State& state, store::Database& db);

  // Whether the last step met a long jump. The state must then be restored from the store, as after a restart.
  bool take_jump() { return std::exchange(has_jumped_, false); }

 private:
  Duration step_until(const os::Clocks& clocks);

  std::function<void()> on_step_;
  Time boot_;  // by the clock as it last was
  bool has_jumped_ = false;
  bool has_checked_tokens_ = false;
};

}  // namespace inspan::server
