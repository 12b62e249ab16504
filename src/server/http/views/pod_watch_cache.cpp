#include "server/http/views/pod_watch_cache.h"

#include "core/control/runs/outcome.h"

namespace inspan::server {
namespace {

constexpr std::size_t kMaxEndedPods = 10'000;

api::PodState state_of(std::string project, std::string uid, const RunState& state) {
  using enum api::PodPhase;
  api::PodState pod{std::move(project), std::move(uid), state.version, waiting, !is_final(state.status)};
  pod.reason = state.reason;
  if (!pod.live) pod.phase = state.status == Status::terminated ? stopped : ended;
  if (state.verdict) pod.phase = control::is_blameless(*state.verdict) ? leaving : stopped;
  return pod;
}

}  // namespace

api::PodState pod_state_of(const Run& run) {
  api::PodState pod = state_of(run.submission->project, run.submission->origin.pod->uid, run.state);
  if (run.jobs.empty() || !run.jobs.front().live()) return pod;
  const Attempt& job = run.jobs.front();
  const bool is_ready = job.progress.started_at || !job.progress.preparing.empty();
  if (!run.state.verdict) pod.phase = is_ready ? api::PodPhase::prepared : api::PodPhase::placed;
  pod.attempt = job.key.number;
  pod.node = job.node;
  for (const DeviceGrant& device : job.grant.devices)
    pod.devices.push_back({device.uuid, device.memory, device.compute});
  return pod;
}

void PodWatchCache::start(const control::State& state) {
  for (const auto& [name, node] : state.nodes) put_node(node.record);
  for (const auto& [id, run] : state.runs) {
    if (!run.submission->origin.pod) continue;
    runs_[id] = {run.submission->project, run.submission->origin.pod->uid};
    put(pod_state_of(run));
  }
}

bool PodWatchCache::on_committed(const control::State& state, const Changes& changes) {
  const std::int64_t before = revision_;
  for (const auto& submission : changes.submissions) {
    if (submission->origin.pod) runs_[submission->id] = {submission->project, submission->origin.pod->uid};
  }
  for (const auto& [id, changed] : changes.runs) {
    const auto known = runs_.find(id);
    if (known == runs_.end()) continue;
    put(is_final(changed.status) ? state_of(known->second.first, known->second.second, changed)
                                 : pod_state_of(state.runs.at(id)));
    if (is_final(changed.status)) runs_.erase(known);
  }
  for (const std::string& name : changes.removed_nodes) put_node({.name = name});
  for (const Node& node : changes.nodes) put_node(node);
  return revision_ != before;
}

void PodWatchCache::put_node(const Node& node) {
  const std::scoped_lock lock(mutex_);
  if (node.hardware.pods == PodMode::none) {
    if (nodes_.erase(node.name) > 0) nodes_revision_ = ++revision_;
    return;
  }
  api::PodNode fresh{node.other_pods};
  for (const Gpu& gpu : node.hardware.gpus) fresh.gpus.push_back(gpu.memory);
  if (nodes_.contains(node.name) && nodes_.at(node.name) == fresh) return;
  nodes_[node.name] = std::move(fresh);
  nodes_revision_ = ++revision_;
}

void PodWatchCache::put(api::PodState pod) {
  const std::scoped_lock lock(mutex_);
  by_revision_.erase(std::exchange(revisions_[pod.uid], ++revision_));
  if (!pod.live) ended_.push_back(revision_);
  by_revision_[revision_] = std::move(pod);
  for (; ended_.size() > kMaxEndedPods; ended_.pop_front()) {
    compacted_until_ = ended_.front();
    if (const auto old = by_revision_.extract(compacted_until_)) revisions_.erase(old.mapped().uid);
  }
}

std::optional<api::PodState> PodWatchCache::find(const std::string& uid) const {
  const std::scoped_lock lock(mutex_);
  return revisions_.contains(uid) ? std::optional(by_revision_.at(revisions_.at(uid))) : std::nullopt;
}

api::PodChanges PodWatchCache::since(std::optional<std::int64_t> after) const {
  const std::scoped_lock lock(mutex_);
  api::PodChanges found{{.after = revision_}, !after || *after < compacted_until_};
  for (auto each = by_revision_.upper_bound(found.whole ? 0 : *after); each != by_revision_.end(); ++each) {
    if (each->second.live || !found.whole) found.pods.push_back(each->second);
  }
  if (found.whole || nodes_revision_ > *after) found.nodes = nodes_;
  return found;
}

}  // namespace inspan::server
