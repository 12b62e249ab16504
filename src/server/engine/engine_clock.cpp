#include "server/engine/engine_clock.h"

#include "base/json/codec.h"
#include "base/types/wall_clock.h"
#include "core/control/clocks.h"
#include "server/store/tokens.h"

namespace inspan::server {
namespace {

// Smaller steps of the clock are ignored until they add up to this.
constexpr Duration kMinClockStep = std::chrono::milliseconds(50);

// Moves back the times of tokens that were made while the clock was ahead. Such a token would otherwise outlast its
// lifetime by as much.
Result<> fix_future_tokens(store::Database& db, Time now) {
  for (Token& token : store::all_tokens(db).value_or(std::vector<Token>())) {
    const Duration ahead = token.created_at - now;
    if (ahead < WallClock::kMinJump) continue;
    token.created_at = now;
    if (token.expires_at) *token.expires_at -= ahead;
    if (token.grants_until) *token.grants_until -= ahead;
    INSPAN_CHECK(db.run("UPDATE tokens SET record = ? WHERE id = ?", {json::encode(token), token.id}));
    db.connection().permissions_changed = true;
  }
  return {};
}

}  // namespace

Time EngineClock::resync() {
  const os::Clocks clocks = os::read_clocks();
  boot_time_ = clocks.now - clocks.uptime;
  return clocks.now;
}

// Returns the step of the clock that the core has yet to hear of, or zero. A short step back is absorbed, since it only
// makes timers late by as much.
Duration EngineClock::pending_step(const os::Clocks& clocks) {
  const Duration step = clocks.now - clocks.uptime - boot_time_;
  if (step >= kMinClockStep || step <= -WallClock::kMinJump) return step;
  if (step <= -kMinClockStep) boot_time_ += step;
  return {};
}

bool EngineClock::has_stepped() {
  return pending_step(os::read_clocks()) != Duration();
}

Result<Time> EngineClock::read(control::State& state, store::Database& db) {
  const os::Clocks clocks = os::read_clocks();
  const Time now = clocks.now;
  if (const Duration step = pending_step(clocks); step != Duration()) {
    boot_time_ += step;
    has_jumped_ = std::chrono::abs(step) >= WallClock::kMinJump;
    control::on_clock_step(state, step, now);
    on_step_();
  }
  if (!std::exchange(has_checked_tokens_, true) || has_jumped_) INSPAN_CHECK(fix_future_tokens(db, now));
  return now;
}

}  // namespace inspan::server
