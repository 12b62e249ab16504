#include "agent/gpu_watch/self_tests.h"

#include <algorithm>
#include <utility>

#include "base/os/log.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using gpu_helper::Verdict;

constexpr Duration kMinRepeatDelay = 2s;
constexpr Duration kMaxDelayOutOfService = 1min;
constexpr Duration kMaxDelayInService = 30min;

}  // namespace

SelfTests::SelfTests(net::Loop& loop, gpu_helper::Environment environment, ShareFolders share_folders, OnDone on_done)
    : loop_(loop),
      environment_(std::move(environment)),
      share_folders_(std::move(share_folders)),
      on_done_(std::move(on_done)) {}

void SelfTests::tend(const Gpu& gpu, bool is_wanted) {
  if (gpu.vendor != GpuVendor::nvidia) return;
  Record& record = records_[gpu.uuid];
  if (record.test && record.test->has_process()) return;
  const bool is_due = record.is_due && (is_wanted || !record.only_when_wanted);
  if (!is_due && !(record.repeat_at && *record.repeat_at <= os::Steady::now())) return;
  record.is_repeat = !std::exchange(record.is_due, false);
  record.repeat_at.reset();
  record.test = std::make_unique<SelfTest>(loop_, environment_, gpu, share_folders_,
                                           [this, gpu](const SelfTest::Findings& findings) { take(gpu, findings); });
}

void SelfTests::take(const Gpu& gpu, const SelfTest::Findings& findings) {
  Record& record = records_.at(gpu.uuid);
  if (findings.cuda.verdict != Verdict::skipped) record.failure = findings.cuda.cause;
  if (findings.cuda.verdict == Verdict::passed && findings.share.verdict != Verdict::skipped)
    record.share_failure = findings.share.cause;
  for (const gpu_helper::Outcome& outcome : {findings.cuda, findings.share}) {
    const bool is_news = outcome.verdict != Verdict::passed && !record.is_repeat;
    if (is_news)
      log::warn("a test of GPU {} {}: {}", gpu.index, outcome.verdict == Verdict::skipped ? "was put off" : "failed",
                outcome.cause);
  }
  if (findings.cuda.verdict == Verdict::passed && findings.share.verdict == Verdict::passed) {
    record.repeat_delay = Duration();
  } else {
    record.repeat_delay = std::clamp(record.repeat_delay * 2, kMinRepeatDelay,
                                     record.failure.empty() ? kMaxDelayInService : kMaxDelayOutOfService);
    record.repeat_at = os::Steady::now() + record.repeat_delay;
  }
  on_done_(gpu, findings);
}

void SelfTests::make_due(const std::string& uuid, bool only_when_wanted) {
  Record& record = records_[uuid];
  record.only_when_wanted = only_when_wanted || (record.is_due && record.only_when_wanted);
  record.is_due = true;
}

void SelfTests::start_afresh() {
  for (auto& [uuid, record] : records_) {
    if (record.test) record.test->cancel();
    record = {.test = std::move(record.test)};
  }
}

const SelfTests::Record& SelfTests::record_of(const std::string& uuid) const {
  static const Record none;
  const auto record = records_.find(uuid);
  return record == records_.end() ? none : record->second;
}

bool SelfTests::is_running(const std::string& uuid) const {
  const Record& record = record_of(uuid);
  return record.test && !record.test->is_done();
}

bool SelfTests::has_processes() const {
  return std::ranges::any_of(records_,
                             [](const auto& each) { return each.second.test && each.second.test->has_process(); });
}

std::vector<int> SelfTests::pids(const std::string& uuid) const {
  const Record& record = record_of(uuid);
  return record.test && record.test->has_process() ? record.test->pids() : std::vector<int>();
}

std::optional<GpuOutage> SelfTests::outage(const std::string& uuid) const {
  const Record& record = record_of(uuid);
  if (!record.failure.empty()) return GpuOutage{"it failed its self-test: " + record.failure};
  if (is_running(uuid) && !record.is_repeat) return GpuOutage{"its self-test", true};
  if (record.test && record.test->is_done() && record.test->has_process())
    return GpuOutage{"the process of its self-test is stuck in the driver"};
  return std::nullopt;
}

std::string SelfTests::why_whole_only(const std::string& uuid) const {
  const std::string& failure = record_of(uuid).share_failure;
  return failure.empty() ? "" : "it failed the test of a share: " + failure;
}

}  // namespace inspan::agent
