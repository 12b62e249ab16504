#include "agent/gpu_watch/self_test_scheduler.h"

#include <algorithm>
#include <utility>

#include "base/os/log.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using gpu_helper::HelperStatus;

constexpr Duration kMinRepeatDelay = 2s;
constexpr Duration kMaxDelayOutOfService = 1min;
constexpr Duration kMaxDelayInService = 30min;

}  // namespace

SelfTestScheduler::SelfTestScheduler(net::Loop& loop, gpu_helper::Environment environment, ShareFolders share_folders,
                                     OnDone on_done)
    : loop_(loop),
      environment_(std::move(environment)),
      share_folders_(std::move(share_folders)),
      on_done_(std::move(on_done)) {}

void SelfTestScheduler::start_if_due(const Gpu& gpu, bool is_wanted) {
  if (gpu.vendor != GpuVendor::nvidia) return;
  TestState& state = states_[gpu.uuid];
  if (state.test && state.test->has_process()) return;
  const bool is_due = state.is_due && (is_wanted || !state.only_when_wanted);
  if (!is_due && !(state.repeat_at && *state.repeat_at <= os::Steady::now())) return;
  state.is_repeat = !std::exchange(state.is_due, false);
  state.repeat_at.reset();
  state.test =
      std::make_unique<SelfTest>(loop_, environment_, gpu, share_folders_,
                                 [this, gpu](const SelfTest::Results& results) { handle_results(gpu, results); });
}

void SelfTestScheduler::handle_results(const Gpu& gpu, const SelfTest::Results& results) {
  TestState& state = states_.at(gpu.uuid);
  if (results.cuda.verdict != HelperStatus::skipped) state.failure = results.cuda.cause;
  if (results.cuda.verdict == HelperStatus::passed && results.share.verdict != HelperStatus::skipped)
    state.share_failure = results.share.cause;
  for (const gpu_helper::HelperResult& outcome : {results.cuda, results.share}) {
    const bool is_news = outcome.verdict != HelperStatus::passed && !state.is_repeat;
    if (is_news)
      log::warn("a test of GPU {} {}: {}", gpu.index,
                outcome.verdict == HelperStatus::skipped ? "was put off" : "failed", outcome.cause);
  }
  if (results.cuda.verdict == HelperStatus::passed && results.share.verdict == HelperStatus::passed) {
    state.repeat_delay = Duration();
  } else {
    state.repeat_delay = std::clamp(state.repeat_delay * 2, kMinRepeatDelay,
                                    state.failure.empty() ? kMaxDelayInService : kMaxDelayOutOfService);
    state.repeat_at = os::Steady::now() + state.repeat_delay;
  }
  on_done_(gpu, results);
}

void SelfTestScheduler::make_due(const std::string& uuid, bool only_when_wanted) {
  TestState& state = states_[uuid];
  state.only_when_wanted = only_when_wanted || (state.is_due && state.only_when_wanted);
  state.is_due = true;
}

void SelfTestScheduler::reset_all() {
  for (auto& [uuid, state] : states_) {
    if (state.test) state.test->cancel();
    state = {.test = std::move(state.test)};
  }
}

const SelfTestScheduler::TestState& SelfTestScheduler::state_of(const std::string& uuid) const {
  static const TestState none;
  const auto state = states_.find(uuid);
  return state == states_.end() ? none : state->second;
}

bool SelfTestScheduler::is_running(const std::string& uuid) const {
  const TestState& state = state_of(uuid);
  return state.test && !state.test->is_done();
}

bool SelfTestScheduler::has_processes() const {
  return std::ranges::any_of(states_,
                             [](const auto& each) { return each.second.test && each.second.test->has_process(); });
}

std::vector<int> SelfTestScheduler::pids(const std::string& uuid) const {
  const TestState& state = state_of(uuid);
  return state.test && state.test->has_process() ? state.test->pids() : std::vector<int>();
}

std::optional<GpuOutage> SelfTestScheduler::outage(const std::string& uuid) const {
  const TestState& state = state_of(uuid);
  if (!state.failure.empty()) return GpuOutage{"it failed its self-test: " + state.failure};
  if (is_running(uuid) && !state.is_repeat) return GpuOutage{"its self-test", true};
  if (state.test && state.test->is_done() && state.test->has_process())
    return GpuOutage{"the process of its self-test is stuck in the driver"};
  return std::nullopt;
}

std::string SelfTestScheduler::why_whole_only(const std::string& uuid) const {
  const std::string& failure = state_of(uuid).share_failure;
  return failure.empty() ? "" : "it failed the test of a share: " + failure;
}

}  // namespace inspan::agent
