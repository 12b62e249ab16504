#include "kube/census.h"

#include <algorithm>
#include <utility>

namespace inspan::kube {
namespace {

using namespace std::chrono_literals;
using enum api::PodPhase;

constexpr Duration kRepeatAfter = 3s;
constexpr Duration kBoundWithin = 1min;

// A deleted pod is remembered for this long, because kube-scheduler may yet ask about it.
constexpr Duration kRememberedFor = 5min;

// These limits make a report to the server fit in one request.
constexpr std::size_t kMostAtOnce = 1000;
constexpr std::size_t kMostNodesNamed = 10'000;

constexpr std::size_t kMostAhead = 100;

bool has_place(const api::PodState& state) {
  return state.phase == placed || state.phase == prepared;
}

}  // namespace

bool is_placed_among(const api::PodState& state, const std::vector<std::string>& nodes) {
  return has_place(state) && std::ranges::count(nodes, state.node) > 0;
}

void Census::on_pods(std::vector<Facts> all, Time began, Time now) {
  for (Facts& pod : all) on_pod(std::move(pod), false, now);
  for (auto& [uid, pod] : pods_) {
    if (pod.facts && pod.seen_at < began && !pod.gone_at) pod.gone_at = now;
  }
  has_pods_ = true;
}

void Census::on_pod(Facts pod, bool gone, Time now) {
  Known& known = pods_[pod.uid];
  if (gone || pod.ending.has_value() != (known.facts && known.facts->ending)) known.next_chore = {};
  if (gone) known.gone_at = now;
  if (!known.facts && !pod.likeness.empty() && pod.scheduler == scheduler_) arrivals_[pod.likeness].push_back(pod.uid);
  known.facts = std::move(pod);
  known.seen_at = now;
}

void Census::on_quotas(std::map<std::pair<std::string, std::string>, Quota> all) {
  quotas_ = std::move(all);
}

void Census::on_changes(api::PodChanges changes, Time now) {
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

void Census::count(Known& pod, const std::string& name_space, Amounts amounts) {
  Amounts& sum = used_[name_space];
  sum = {sum.memory + amounts.memory - pod.counted.memory, sum.compute + amounts.compute - pod.counted.compute};
  pod.counted = amounts;
}

void Census::on_state(api::PodState state, Time now) {
  Known& pod = pods_[state.uid];
  if (pod.state && state.version < pod.state->version) return;
  if (!pod.state || state.attempt != pod.state->attempt) std::tie(pod.placed_at, pod.is_sent) = std::pair(now, false);
  if (pod.state && pod.state->phase != state.phase) pod.next_chore = {};
  Amounts granted;
  for (const api::PodDevice& device : state.devices)
    granted = {granted.memory + device.memory, granted.compute + device.compute};
  // A pod that waits in the queue keeps counting for the amounts that it was admitted with.
  if (state.phase != waiting || pod.held) count(pod, state.project, granted);
  pod.state = std::move(state);
}

bool Census::asks_for_gpus(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found == pods_.end() || !found->second.facts || found->second.facts->asks_for_gpus;
}

const api::PodState* Census::state_of(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found == pods_.end() || !found->second.state ? nullptr : &*found->second.state;
}

// Returns the amounts that a pod counts for, or fails if they exceed a ResourceQuota. Memory that is asked for as a
// part of a GPU is counted on the largest GPU that the quota leaves room for, and the request is changed to keep the
// pod off the larger GPUs.
Result<Census::Amounts> Census::within_quota(const Known& pod, api::PodOffer& offer) const {
  const GpuRequest& request = *offer.resources.gpu;
  const int gpus = *request.count.min;
  const Share share = request.share.value_or(Share{.compute = kWholeGpu, .memory_part = kWholeGpu});
  const Amounts all = used_.contains(offer.project) ? used_.at(offer.project) : Amounts();
  const Amounts others{all.memory - pod.counted.memory, all.compute - pod.counted.compute};
  const auto memory_on = [&](Bytes gpu) {
    return share.memory.value_or(gpu * share.memory_part.value_or(kWholeGpu).value / 1000) * gpus;
  };
  const MilliGpus compute = share.compute.value_or(MilliGpus()) * gpus;
  std::set<Bytes> sizes = gpu_sizes_.empty() ? std::set{Bytes()} : gpu_sizes_;
  for (auto each = quotas_->lower_bound({offer.project, ""});
       each != quotas_->end() && each->first.first == offer.project; ++each) {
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
  if (sizes.size() < gpu_sizes_.size()) offer.pod.wishes.largest_gpu = *sizes.rbegin();
  return Amounts{memory_on(*sizes.rbegin()), compute};
}

Result<api::PodOffer> Census::offer(Facts pod, std::vector<std::string> nodes, Time now) {
  INSPAN_TRY(asked, Result<api::PodOffer>(pod.offer));
  Known& known = pods_[pod.uid];
  if (known.gone_at) return fail(ErrorKind::not_found, "it has been deleted");
  if (!known.facts) on_pod(std::move(pod), false, now);
  known.next_chore = now + kRepeatAfter;
  known.was_offered = true;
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

bool Census::is_untried(const std::string& uid) const {
  const auto found = pods_.find(uid);
  if (found == pods_.end()) return false;
  const Known& pod = found->second;
  return pod.facts && !pod.was_offered && !pod.state && !pod.gone_at && !pod.facts->likeness.empty() &&
         !pod.facts->is_deleting && pod.facts->unschedulable.empty();
}

std::vector<api::PodOffer> Census::offers_ahead(const std::string& uid, const std::vector<std::string>& nodes,
                                                Time now) {
  std::vector<api::PodOffer> offers;
  const Known& asked = pods_[uid];
  const auto alike = asked.facts && !asked.is_behind ? arrivals_.find(asked.facts->likeness) : arrivals_.end();
  if (alike == arrivals_.end()) return offers;
  const std::size_t most = std::min(kMostAhead, kMostNodesNamed / (nodes.size() + 1));
  for (std::deque<std::string>& queue = alike->second; !queue.empty() && offers.size() < most; queue.pop_front()) {
    if (!is_untried(queue.front())) continue;
    Known& next = pods_.at(queue.front());
    if (next.facts->likeness != alike->first) continue;
    next.is_behind = !offers.empty();
    if (Result<api::PodOffer> made = offer(*next.facts, nodes, now)) offers.push_back(std::move(*made));
  }
  return offers;
}

void Census::on_unanswered(const std::string& uid) {
  if (Known& pod = pods_[uid]; pod.facts && !pod.state) count(pod, pod.facts->name_space, {});
}

void Census::on_bound(const std::string& uid) {
  pods_[uid].is_sent = true;
}

bool Census::settle_unbound(Known& pod, Chores& chores, Time now) {
  const Facts& facts = *pod.facts;
  if (facts.scheduler != scheduler_ || !facts.offer || facts.is_deleting) return false;
  const auto hold = [&](const std::string& reason) {
    chores.news.held.emplace_back(*facts.offer).pod.hold = reason;
    pod.held = true;
    pod.over_quota = false;
    return true;
  };
  const auto wake = [&] {
    chores.to_wake.push_back({facts.name_space, facts.name, facts.uid});
    return true;
  };
  // kube-scheduler's last try at the pod may have been while inspan was unavailable.
  if (facts.unschedulable.find("inspan: ") != std::string::npos &&
      (!pod.state ||
       (pod.state->phase == waiting && !pod.held && pod.counted.memory.value == 0 && !gpu_sizes_.empty())))
    return wake();
  if (!pod.state)
    return !facts.unschedulable.empty() && hold("kube-scheduler has no node for it: " + facts.unschedulable);
  if (has_place(*pod.state) && now - pod.placed_at > kBoundWithin)
    return hold("kube-scheduler did not bind it" + (facts.unschedulable.empty() ? "" : ": " + facts.unschedulable));
  if (has_place(*pod.state)) return !pod.is_sent && !facts.unschedulable.empty() && wake();
  api::PodOffer offer = *facts.offer;
  return pod.over_quota && within_quota(pod, offer) && wake();
}

// Adds the action that one pod needs, and returns whether it needed one.
bool Census::settle(const std::string& uid, Known& pod, Chores& chores, Time now) {
  const bool is_live = pod.state && pod.state->live;
  if (!pod.facts || pod.gone_at || pod.facts->ending) {
    if (!is_live) return false;
    const api::PodEnding deleted{pod.state->project, uid, Status::terminated, {}, "its pod was deleted"};
    chores.news.ended.push_back(pod.facts ? pod.facts->ending.value_or(deleted) : deleted);
    return true;
  }
  const Facts& facts = *pod.facts;
  const bool is_bound = !facts.node.empty();
  pod.is_told_to_go |=
      pod.state && (pod.state->phase == stopped || (pod.state->phase == leaving && facts.node == pod.state->node));
  if (pod.is_told_to_go) {
    if (!facts.is_deleting) chores.to_delete.push_back({facts.name_space, facts.name, uid});
    return !facts.is_deleting;
  }
  if (!facts.asks_for_gpus || (pod.state && !is_live)) return false;
  if (!is_bound) return settle_unbound(pod, chores, now);
  if (is_live && pod.state->node == facts.node) return false;
  if (nodes_.contains(facts.node) && !facts.offer->devices.empty() && (!is_live || pod.state->phase == waiting)) {
    chores.news.found.push_back(*facts.offer);
  } else if (is_live) {
    chores.news.ended.push_back(
        {facts.name_space, uid, Status::failed, {}, "another scheduler bound it to " + facts.node});
  } else {
    return false;
  }
  return true;
}

Census::Chores Census::chores(Time now) {
  Chores chores;
  if (!is_ready()) return chores;
  std::map<std::string, OtherPods> others;
  std::set<std::string> unsettled;
  for (auto next = pods_.begin(); next != pods_.end();) {
    auto& [uid, pod] = *next;
    const api::PodNews& news = chores.news;
    const bool has_room = news.ended.size() + news.found.size() + news.held.size() < kMostAtOnce;
    if (has_room && now >= pod.next_chore && settle(uid, pod, chores, now)) pod.next_chore = now + kRepeatAfter;
    const bool is_live = pod.state && pod.state->live;
    if (pod.facts && !pod.gone_at && !pod.facts->ending && !is_live && nodes_.contains(pod.facts->node)) {
      const Facts& facts = *pod.facts;
      OtherPods& sum = others[facts.node];
      sum = {sum.cpus + facts.requests.cpus, sum.memory + facts.requests.memory};
      if (!pod.state && facts.asks_for_gpus && !facts.offer->devices.empty()) unsettled.insert(facts.node);
    }
    const bool is_over =
        !pod.facts || (pod.gone_at && (!pod.facts->asks_for_gpus || now - *pod.gone_at > kRememberedFor));
    if (pod.gone_at && !is_live) count(pod, pod.facts->name_space, {});
    next = is_over && !is_live ? pods_.erase(next) : std::next(next);
  }
  for (auto& [likeness, queue] : arrivals_)
    std::erase_if(queue, [this](const std::string& uid) { return !is_untried(uid); });
  std::erase_if(arrivals_, [](const auto& entry) { return entry.second.empty(); });
  // A new node takes work once its other pods have been counted, so that count waits until the server knows all the
  // node's GPU pods.
  for (const auto& [name, node] : nodes_) {
    if (!unsettled.contains(name) && node.others != others[name]) chores.news.nodes[name] = others[name];
  }
  return chores;
}

}  // namespace inspan::kube
