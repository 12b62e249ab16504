#include "agent/disk/full_disk_history.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/os/system.h"
#include "core/policy/disk_policy.h"

namespace inspan::agent {
namespace {

// A program that cannot write may take this long to give up and exit.
constexpr Duration kMaxFailureDelay = std::chrono::seconds(30);
constexpr Duration kNoticedWithin = std::chrono::seconds(3);

}  // namespace

void FullDiskHistory::on_full(const NodeDisk& disk, Bytes lost) {
  const Time now = os::now();
  if (std::chrono::abs(now - full_at_) >= kMaxFailureDelay) {
    full_since_ = now;
    has_run_out_ = false;
  }
  disk_ = disk;
  lost_ = lost;
  full_at_ = now;
  has_run_out_ |= policy::has_run_out(disk);
}

void FullDiskHistory::on_measured(const AttemptKey& key, Involvement involvement) {
  const Time now = os::now();
  if (now - pruned_at_ >= kMaxFailureDelay || now < pruned_at_) {
    std::erase_if(observations_, [&](const auto& each) { return now - each.second.at >= kMaxFailureDelay; });
    pruned_at_ = now;
  }
  Observation& observation = observations_[key];
  observation = {now, observation.fills_it || involvement == Involvement::filler};
}

void FullDiskHistory::amend_exit_status(const AttemptKey& key, Progress& progress) const {
  ExitStatus& ending = *progress.ending;
  if (ending.kind != ExitKind::exited || ending.exit_code == 0 || !disk_ || full_at_ < progress.started_at ||
      ending.at >= full_at_ + kMaxFailureDelay || ending.at < full_since_ - kNoticedWithin)
    return;
  if (ending.detail.empty()) ending.detail = fmt::format("exited with code {}", ending.exit_code.value_or(-1));
  const auto own = observations_.find(key);
  if (own != observations_.end() && own->second.fills_it) {
    ending.detail += fmt::format(" after it had filled its node's disk at {}", disk_->path);
    return;
  }
  ending.detail += fmt::format(" while its node's disk at {} was full", disk_->path);
  // A job that failed for a reason of its own must not run twice unless its owner asked for that.
  if (!ending.found_no_space) return;
  const bool is_anothers_doing = std::ranges::any_of(observations_, [&](const auto& each) {
    return each.second.fills_it && ending.at - each.second.at < kMaxFailureDelay;
  });
  // On a disk that has only been nearly full, a failure is more likely the job's own.
  if (!is_anothers_doing && !has_run_out_) return;
  if (is_anothers_doing || own != observations_.end() ||
      ending.written.value_or(Bytes()) * 2 <= std::max(lost_, kMegabyte)) {
    ending.kind = ExitKind::disk_full;
  } else {
    ending.detail += fmt::format("; it is not run again, since it had itself written {}", to_text(*ending.written));
  }
}

}  // namespace inspan::agent
