#include "kube/pod_reconciler.h"

#include <algorithm>
#include <utility>

namespace inspan::kube {
namespace {

using namespace std::chrono_literals;
using enum api::PodPhase;

constexpr Duration kRepeatAfter = 3s;
constexpr Duration kBindTimeout = 1min;

// A deleted pod is remembered for this long, because kube-scheduler may yet ask about it.
constexpr Duration kRememberedFor = 5min;

// These limits make a report to the server fit in one request.
constexpr std::size_t kMaxReportedPods = 1000;
constexpr std::size_t kMaxNodeNames = 10'000;

constexpr std::size_t kMaxRequestsAhead = 100;

bool has_place(const api::PodState& state) {
  return state.phase == placed || state.phase == prepared;
}

}  // namespace

bool is_placed_among(const api::PodState& state, const std::vector<std::string>& nodes) {
  return has_place(state) && std::ranges::count(nodes, state.node) > 0;
}

void PodReconciler::on_pods(std::vector<PodInfo> all, Time began, Time now) {
  for (PodInfo& pod : all) on_pod(std::move(pod), false, now);
  for (auto& [uid, pod] : pods_) {
    if (pod.info && pod.seen_at < began && !pod.gone_at) pod.gone_at = now;
  }
  has_pods_ = true;
}

void PodReconciler::on_pod(PodInfo pod, bool gone, Time now) {
  PodRecord& known = pods_[pod.uid];
  if (gone || pod.ending.has_value() != (known.info && known.info->ending)) known.next_action_at = {};
  if (gone) known.gone_at = now;
  if (!known.info && !pod.equivalence_key.empty() && pod.scheduler == scheduler_)
    untried_[pod.equivalence_key].push_back(pod.uid);
  known.info = std::move(pod);
  known.seen_at = now;
}

void PodReconciler::on_quotas(std::map<std::pair<std::string, std::string>, GpuQuota> all) {
  quotas_ = std::move(all);
}

void PodReconciler::on_changes(api::PodChanges changes, Time now) {
  if (changes.whole) {
    used_.clear();
    for (auto& [uid, pod] : pods_) std::tie(pod.state, pod.counted) = std::pair(std::nullopt, Amounts());
  }
  if (changes.nodes) {
    nodes_ = std::move(*changes.nodes);
    gpu_sizes_.clear();
    for (const auto& [name, node] : nodes_) gpu_sizes_.insert(node.gpus.begin(), node.gpus.end());
  }
  for (api::PodState& state : changes.pods) on_state(std::move(state), now);
  has_states_ = true;
}

void PodReconciler::count(PodRecord& pod, const std::string& name_space, Amounts amounts) {
  Amounts& sum = used_[name_space];
  sum = {sum.memory + amounts.memory - pod.counted.memory, sum.compute + amounts.compute - pod.counted.compute};
  pod.counted = amounts;
}

void PodReconciler::on_state(api::PodState state, Time now) {
  PodRecord& pod = pods_[state.uid];
  if (pod.state && state.version < pod.state->version) return;
  if (!pod.state || state.attempt != pod.state->attempt) std::tie(pod.placed_at, pod.is_sent) = std::pair(now, false);
  if (pod.state && pod.state->phase != state.phase) pod.next_action_at = {};
  Amounts granted;
  for (const api::PodDevice& device : state.devices)
    granted = {granted.memory + device.memory, granted.compute + device.compute};
  // A pod that waits in the queue keeps counting for the amounts that it was admitted with.
  if (state.phase != waiting || pod.held) count(pod, state.project, granted);
  pod.state = std::move(state);
}

bool PodReconciler::asks_for_gpus(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found == pods_.end() || !found->second.info || found->second.info->asks_for_gpus;
}

const api::PodState* PodReconciler::state_of(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found == pods_.end() || !found->second.state ? nullptr : &*found->second.state;
}

// Returns the amounts that a pod counts for, or fails if they exceed a ResourceQuota. Memory that is asked for as a
// part of a GPU is counted on the largest GPU that the quota leaves room for, and the request is changed to keep the
// pod off the larger GPUs.
Result<PodReconciler::Amounts> PodReconciler::within_quota(const PodRecord& pod, api::PodRequest& pod_request) const {
  const GpuRequest& request = *pod_request.resources.gpu;
  const int gpus = *request.count.min;
  const Share share = request.share.value_or(Share{.compute = kWholeGpu, .memory_part = kWholeGpu});
  const Amounts all = used_.contains(pod_request.project) ? used_.at(pod_request.project) : Amounts();
  const Amounts others{all.memory - pod.counted.memory, all.compute - pod.counted.compute};
  const auto memory_on = [&](Bytes gpu) {
    return share.memory.value_or(gpu * share.memory_part.value_or(kWholeGpu).value / 1000) * gpus;
  };
  const MilliGpus compute = share.compute.value_or(MilliGpus()) * gpus;
  std::set<Bytes> sizes = gpu_sizes_.empty() ? std::set{Bytes()} : gpu_sizes_;
  for (auto each = quotas_->lower_bound({pod_request.project, ""});
       each != quotas_->end() && each->first.first == pod_request.project; ++each) {
    const auto& [key, quota] = *each;
    const auto exceeded = [&name = key.second](const char* what, std::int64_t needs, std::int64_t used,
                                               std::int64_t limit) {
      return fail(ErrorKind::unfit,
                  "ResourceQuota {} limits {} to {}, of which {} is in use or queued, and it needs {}", name, what,
                  limit, used, needs);
    };
    if (quota.compute && compute.value > 0 && others.compute + compute > quota.compute)
      return exceeded(kGpuCores, compute.value / 10, others.compute.value / 10, quota.compute->value / 10);
    const Bytes least = memory_on(*sizes.begin());
    std::erase_if(sizes,
                  [&, limit = quota.memory](Bytes gpu) { return limit && others.memory + memory_on(gpu) > limit; });
    if (sizes.empty())
      return exceeded(kGpuMemory, least.value / kMegabyte.value, others.memory.value / kMegabyte.value,
                      quota.memory->value / kMegabyte.value);
  }
  if (sizes.size() < gpu_sizes_.size()) pod_request.pod.wishes.largest_gpu = *sizes.rbegin();
  return Amounts{memory_on(*sizes.rbegin()), compute};
}

Result<api::PodRequest> PodReconciler::pod_request(PodInfo pod, std::vector<std::string> nodes, Time now) {
  INSPAN_TRY(asked, Result<api::PodRequest>(pod.pod_request));
  PodRecord& known = pods_[pod.uid];
  if (known.gone_at) return fail(ErrorKind::not_found, "it has been deleted");
  if (!known.info) on_pod(std::move(pod), false, now);
  known.next_action_at = now + kRepeatAfter;
  known.was_requested = true;
  if (known.state && is_placed_among(*known.state, nodes)) {
    asked.nodes = std::move(nodes);
    return std::move(asked);
  }
  const Result<Amounts> amounts = within_quota(known, asked);
  known.held = known.over_quota = !amounts;
  if (!amounts) asked.pod.hold = amounts.error().message;
  if (amounts) asked.nodes = std::move(nodes);
  count(known, asked.project, amounts.value_or(Amounts()));
  return std::move(asked);
}

bool PodReconciler::is_untried(const std::string& uid) const {
  const auto found = pods_.find(uid);
  if (found == pods_.end()) return false;
  const PodRecord& pod = found->second;
  return pod.info && !pod.was_requested && !pod.state && !pod.gone_at && !pod.info->equivalence_key.empty() &&
         !pod.info->is_deleting && pod.info->unschedulable.empty();
}

std::vector<api::PodRequest> PodReconciler::requests_ahead(const std::string& uid,
                                                           const std::vector<std::string>& nodes, Time now) {
  std::vector<api::PodRequest> pod_requests;
  const PodRecord& asked = pods_[uid];
  const auto alike = asked.info && !asked.is_behind ? untried_.find(asked.info->equivalence_key) : untried_.end();
  if (alike == untried_.end()) return pod_requests;
  const std::size_t most = std::min(kMaxRequestsAhead, kMaxNodeNames / (nodes.size() + 1));
  for (std::deque<std::string>& queue = alike->second; !queue.empty() && pod_requests.size() < most;
       queue.pop_front()) {
    if (!is_untried(queue.front())) continue;
    PodRecord& next = pods_.at(queue.front());
    if (next.info->equivalence_key != alike->first) continue;
    next.is_behind = !pod_requests.empty();
    if (Result<api::PodRequest> made = pod_request(*next.info, nodes, now)) pod_requests.push_back(std::move(*made));
  }
  return pod_requests;
}

void PodReconciler::on_unanswered(const std::string& uid) {
  if (PodRecord& pod = pods_[uid]; pod.info && !pod.state) count(pod, pod.info->name_space, {});
}

void PodReconciler::on_node_chosen(const std::string& uid) {
  pods_[uid].is_sent = true;
}

bool PodReconciler::reconcile_unbound(PodRecord& pod, Actions& actions, Time now) {
  const PodInfo& info = *pod.info;
  if (info.scheduler != scheduler_ || !info.pod_request || info.is_deleting) return false;
  const auto hold = [&](const std::string& reason) {
    actions.news.held.emplace_back(*info.pod_request).pod.hold = reason;
    pod.held = true;
    pod.over_quota = false;
    return true;
  };
  const auto wake = [&] {
    actions.to_wake.push_back({info.name_space, info.name, info.uid});
    return true;
  };
  // kube-scheduler's last try at the pod may have been while inspan was unavailable.
  if (info.unschedulable.find("inspan: ") != std::string::npos &&
      (!pod.state ||
       (pod.state->phase == waiting && !pod.held && pod.counted.memory.value == 0 && !gpu_sizes_.empty())))
    return wake();
  if (!pod.state)
    return !info.unschedulable.empty() && hold("kube-scheduler has no node for it: " + info.unschedulable);
  if (has_place(*pod.state) && now - pod.placed_at > kBindTimeout)
    return hold("kube-scheduler did not bind it" + (info.unschedulable.empty() ? "" : ": " + info.unschedulable));
  if (has_place(*pod.state)) return !pod.is_sent && !info.unschedulable.empty() && wake();
  api::PodRequest pod_request = *info.pod_request;
  return pod.over_quota && within_quota(pod, pod_request) && wake();
}

// Adds the action that one pod needs, and returns whether it needed one.
bool PodReconciler::reconcile_pod(const std::string& uid, PodRecord& pod, Actions& actions, Time now) {
  const bool is_live = pod.state && pod.state->live;
  if (!pod.info || pod.gone_at || pod.info->ending) {
    if (!is_live) return false;
    const api::PodExit deleted{pod.state->project, uid, Status::terminated, {}, "its pod was deleted"};
    actions.news.ended.push_back(pod.info ? pod.info->ending.value_or(deleted) : deleted);
    return true;
  }
  const PodInfo& info = *pod.info;
  const bool is_bound = !info.node.empty();
  pod.must_be_deleted |=
      pod.state && (pod.state->phase == stopped || (pod.state->phase == leaving && info.node == pod.state->node));
  if (pod.must_be_deleted) {
    if (!info.is_deleting) actions.to_delete.push_back({info.name_space, info.name, uid});
    return !info.is_deleting;
  }
  if (!info.asks_for_gpus || (pod.state && !is_live)) return false;
  if (!is_bound) return reconcile_unbound(pod, actions, now);
  if (is_live && pod.state->node == info.node) return false;
  if (nodes_.contains(info.node) && !info.pod_request->devices.empty() && (!is_live || pod.state->phase == waiting)) {
    actions.news.found.push_back(*info.pod_request);
  } else if (is_live) {
    actions.news.ended.push_back(
        {info.name_space, uid, Status::failed, {}, "another scheduler bound it to " + info.node});
  } else {
    return false;
  }
  return true;
}

PodReconciler::Actions PodReconciler::actions(Time now) {
  Actions actions;
  if (!is_ready()) return actions;
  std::map<std::string, OtherPods> others;
  std::set<std::string> with_unreported_pods;
  for (auto next = pods_.begin(); next != pods_.end();) {
    auto& [uid, pod] = *next;
    const api::PodUpdates& news = actions.news;
    const bool has_room = news.ended.size() + news.found.size() + news.held.size() < kMaxReportedPods;
    if (has_room && now >= pod.next_action_at && reconcile_pod(uid, pod, actions, now))
      pod.next_action_at = now + kRepeatAfter;
    const bool is_live = pod.state && pod.state->live;
    if (pod.info && !pod.gone_at && !pod.info->ending && !is_live && nodes_.contains(pod.info->node)) {
      const PodInfo& info = *pod.info;
      OtherPods& sum = others[info.node];
      sum = {sum.cpus + info.requests.cpus, sum.memory + info.requests.memory};
      if (!pod.state && info.asks_for_gpus && !info.pod_request->devices.empty())
        with_unreported_pods.insert(info.node);
    }
    const bool is_over =
        !pod.info || (pod.gone_at && (!pod.info->asks_for_gpus || now - *pod.gone_at > kRememberedFor));
    if (pod.gone_at && !is_live) count(pod, pod.info->name_space, {});
    next = is_over && !is_live ? pods_.erase(next) : std::next(next);
  }
  for (auto& [equivalence_key, queue] : untried_)
    std::erase_if(queue, [this](const std::string& uid) { return !is_untried(uid); });
  std::erase_if(untried_, [](const auto& entry) { return entry.second.empty(); });
  // A new node takes work once its other pods have been counted, so that count waits until the server knows all the
  // node's GPU pods.
  for (const auto& [name, node] : nodes_) {
    if (!with_unreported_pods.contains(name) && node.others != others[name]) actions.news.nodes[name] = others[name];
  }
  return actions;
}

}  // namespace inspan::kube
