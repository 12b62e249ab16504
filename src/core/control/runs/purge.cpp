#include "core/control/runs/purge.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/control/journal.h"

namespace inspan::control {
namespace {

// Past this many purges, the oldest runs' folders are left to expire.
constexpr std::size_t kMaxPurgesOfNode = 100'000;
constexpr std::ptrdiff_t kMaxPurgesInOrder = 200;

void add_purge(State& state, NodeState& node, RunId run) {
  std::vector<RunId>& purges = node.record.purges;
  const auto place = std::ranges::lower_bound(purges, run);
  if (place != purges.end() && *place == run) return;
  purges.insert(place, run);
  if (purges.size() > kMaxPurgesOfNode) purges.erase(purges.begin());
  journal_of(state).nodes.insert(node.record.name);
  send_purges(state, node);
}

}  // namespace

void purge_work_folders(State& state, const Run& run, Time /*now*/) {
  // A run keeps only its latest attempts, so the earlier ones may have been on any node.
  if (!run.jobs.empty() && run.jobs.front().key.number > 1) {
    for (auto& [name, node] : state.nodes) add_purge(state, node, run.id());
    return;
  }
  for (const Attempt& attempt : run.jobs) {
    if (const auto node = state.nodes.find(attempt.node); node != state.nodes.end())
      add_purge(state, node->second, run.id());
  }
}

void send_purges(State& state, const NodeState& node) {
  const std::vector<RunId>& purges = node.record.purges;
  if (purges.empty() || !node.connected || !node.reports_health) return;
  journal_of(state).purges[node.record.name].assign(purges.begin(),
                                                    purges.begin() + std::min(std::ssize(purges), kMaxPurgesInOrder));
}

void on_purged(State& state, NodeState& node, const std::vector<RunId>& purged) {
  if (purged.empty()) return;
  const std::set<RunId> done(purged.begin(), purged.end());
  if (std::erase_if(node.record.purges, [&](RunId run) { return done.contains(run); }) == 0) return;
  journal_of(state).nodes.insert(node.record.name);
  send_purges(state, node);
}

void on_folders_removed(State& state, const NodeState& node, const std::vector<FolderRemoval>& removals, Time now) {
  for (const FolderRemoval& removal : removals) {
    log_event(state, node, "run.folder_removed",
              fmt::format("its working folder {} on {} ({}) was deleted, since {}", printable(removal.path),
                          node.record.name, to_text(std::max(removal.size, Bytes{})), printable(removal.cause)),
              now);
    if (removal.project.empty()) continue;
    Event& event = journal_of(state).events.back();
    event.project = printable(removal.project);
    event.run = printable(removal.run);
    if (removal.run_id.is_set() && removal.run_id < state.next_run) event.run_id = removal.run_id;
  }
}

}  // namespace inspan::control
