#include "core/control/recovery/hangs.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text/text.h"
#include "core/control/journal.h"
#include "core/control/runs/attempts.h"

namespace inspan::control {
namespace {

// A supervisor gives py-spy ten seconds.
constexpr Duration kInspectionTimeout = std::chrono::seconds(15);
constexpr std::size_t kMaxRanksNamed = 4;

struct Rank {
  const Attempt* job = nullptr;
  const RankStack* stack = nullptr;
};
using Ranks = std::vector<Rank>;

// Returns the ranks that differ: those outside a collective while all others wait in one, or else those that are not
// where most are.
Ranks odd_ranks(const Ranks& all) {
  Ranks odd;
  std::ranges::copy_if(all, std::back_inserter(odd), [](const Rank& rank) { return !rank.stack->is_in_collective; });
  const bool all_have_frames = std::ranges::all_of(all, [](const Rank& rank) { return rank.stack->has_frames; });
  if (all_have_frames && !odd.empty() && odd.size() * 2 <= all.size()) return odd;
  odd.clear();
  std::map<std::string, std::size_t> counts;
  for (const Rank& rank : all) ++counts[rank.stack->signature];
  const auto usual = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  if (usual->second * 2 <= all.size()) return odd;
  std::ranges::copy_if(all, std::back_inserter(odd),
                       [&](const Rank& rank) { return rank.stack->signature != usual->first; });
  return odd;
}

std::string label_of(const Rank& rank) {
  const std::string job = fmt::format("job {} on {}", rank.job->key.job, rank.job->node);
  return rank.stack->rank ? fmt::format("rank {} ({})", *rank.stack->rank, job) : job;
}

bool awaits_stacks(const State& state, const Attempt& job) {
  return job.live() && !job.progress.exit && !job.progress.stacks && state.nodes.at(job.node).record.supports_recovery;
}

}  // namespace

HangDiagnosis diagnose_hang(const std::vector<Attempt>& jobs) {
  Ranks all;
  for (const Attempt& job : jobs) {
    if (!job.progress.stacks) continue;
    for (const RankStack& stack : *job.progress.stacks) all.push_back({&job, &stack});
  }
  if (all.empty()) return {{}, jobs.size() > 1 ? "inspan cannot tell which rank hung, since it got no stacks" : ""};
  const bool has_frames = std::ranges::any_of(all, [](const Rank& rank) { return rank.stack->has_frames; });
  if (all.size() == 1 && jobs.size() == 1) return {{}, has_frames ? "it was in " + printable(all[0].stack->place) : ""};
  const Ranks odd = odd_ranks(all);
  if (odd.empty()) {
    return {{},
            has_frames ? "inspan cannot tell which rank hung, since none stands out; the logs end with their stacks"
                       : "inspan cannot tell which rank hung; with py-spy installed it would compare their stacks"};
  }
  std::vector<std::string> names;
  for (const Rank& rank : odd) {
    if (names.size() < kMaxRanksNamed) names.push_back(label_of(rank));
  }
  if (odd.size() > kMaxRanksNamed) names.push_back(fmt::format("{} more", odd.size() - kMaxRanksNamed));
  const auto usual = std::ranges::find_if(
      all, [&](const Rank& rank) { return std::ranges::count(odd, rank.stack, &Rank::stack) == 0; });
  return {odd.front().job->key.job,
          fmt::format("{} {} from the rest: {} in {}, and the rest in {}", listed(names),
                      odd.size() == 1 ? "differs" : "differ", odd.size() == 1 ? "it was" : "the first was",
                      printable(odd.front().stack->place), printable(usual->stack->place))};
}

void inspect_hang(State& state, Run& run, const std::string& reason, Time now) {
  if (run.inspection) return;
  run.inspection = {reason, now + kInspectionTimeout};
  state.recovery_timers.emplace(run.inspection->until, run.id());
  for (const Attempt& job : run.jobs) {
    if (awaits_stacks(state, job)) journal_of(state).inspections[job.node].push_back(job.key);
  }
  review_hang(state, run, now);
}

void review_hang(State& state, Run& run, Time now) {
  if (!run.inspection) return;
  const bool is_running = run.state.status == Status::running;
  const auto is_awaited = [&](const Attempt& job) { return awaits_stacks(state, job); };
  if (is_running && now < run.inspection->until && std::ranges::any_of(run.jobs, is_awaited)) return;
  std::string reason = std::exchange(run.inspection, std::nullopt)->reason;
  if (!is_running) return;
  const HangDiagnosis diagnosis = diagnose_hang(run.jobs);
  if (!diagnosis.text.empty()) reason += "; " + diagnosis.text;
  log_event(state, run, "run.stopping", reason, now);
  run.state.verdict =
      Outcome{.status = Status::failed, .reason = reason, .setback = RetryCause::error, .suspect = diagnosis.job};
  interrupt(state, run, reason, RetryCause::error, now);
}

}  // namespace inspan::control
