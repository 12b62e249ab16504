#include "core/control/recovery/history.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/control/recovery/snapshots.h"

namespace inspan::control {
namespace {

// The story is stored with every change to the run, so it is kept short. The store has each job's every attempt.
constexpr std::size_t kMaxAttemptsInHistory = 20;
constexpr std::size_t kMaxReasonLength = 500;

std::string shortened(const std::string& reason) {
  std::size_t length = std::min(reason.size(), kMaxReasonLength);
  // The cut must not fall within a character of UTF-8.
  while (length > 0 && (static_cast<unsigned char>(reason[length]) & 0xC0) == 0x80) --length;
  return reason.substr(0, length);
}

// Returns the time for which the attempt did work that the run has kept: up to the last change of the files that it
// saved. A run that saves nothing through inspan is taken at its word when it stops for its time limit.
Duration useful_time(const Run& run, const Outcome& verdict, const AttemptSummary& attempt) {
  if (verdict.status == Status::done) return attempt.length();
  if (!run.spec().saves_files()) return verdict.setback == RetryCause::timeout ? attempt.length() : Duration();
  const std::vector<SavedState>& saved = run.state.recovery->saved;
  Duration useful{};
  for (const Snapshot& snapshot : saved.empty() ? std::vector<Snapshot>() : saved.front().jobs) {
    if (snapshot.attempt == attempt.attempt && attempt.started_at)
      useful = std::max(useful, snapshot.changed_at - *attempt.started_at);
  }
  return std::min(useful, attempt.length());
}

}  // namespace

void add_to_history(Run& run, const Outcome& verdict) {
  Recovery& recovery = recovery_of(run);
  AttemptSummary summary{.attempt = run.jobs.front().key.number,
                         .nodes = static_cast<int>(run.jobs.size()),
                         .started_at = Time(),
                         .cause = verdict.setback,
                         .job = verdict.status == Status::done ? std::nullopt : verdict.failed_job(),
                         .reason = shortened(verdict.reason)};
  for (const Attempt& job : run.jobs) {
    const std::optional<Time>& started = job.progress.started_at;
    summary.started_at = summary.started_at && started ? std::max(summary.started_at, started) : std::nullopt;
    summary.ended_at = std::max(summary.ended_at, job.progress.ending->at);
  }
  summary.useful = useful_time(run, verdict, summary);
  recovery.running += summary.length();
  recovery.useful += summary.useful;
  if (recovery.history.size() == kMaxAttemptsInHistory) recovery.history.erase(recovery.history.begin());
  recovery.history.push_back(std::move(summary));
  // The notice dates the saved files by the story, so it must come after this attempt's entry.
  recovery.history.back().handed_on = shortened(resumption_notice(run));
}

}  // namespace inspan::control
