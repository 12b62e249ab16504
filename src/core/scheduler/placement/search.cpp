// Finds a node for one job, in a time that hardly grows with the cluster.
//
// The node index keeps nodes in buckets by their free GPUs, so most of the packing score is the same throughout a
// bucket. Buckets are tried cheapest first. The rest of the score depends on free CPU, by which a bucket is ordered, so
// each bucket's two ends are sampled.
#include <algorithm>

#include "core/scheduler/placement/node_prober.h"

namespace inspan::scheduler {
namespace {

constexpr int kEnoughFittingNodes = 24;
constexpr double kSlack = 400;  // A node can score this much below its bucket's cost, by having stranded GPUs to use.

struct RankedBucket {
  double cost = 0;
  int order = 0;
  const NodeClass::Bucket* nodes = nullptr;
  GpuMask suited = 0;

  friend bool operator<(const RankedBucket& a, const RankedBucket& b) {
    return std::pair(a.cost, a.order) > std::pair(b.cost, b.order);
  }
};

using RankedBuckets = boost::container::small_vector<RankedBucket, 256>;

void add_buckets(const JobToFit& job, const WorkloadMix& mix, const NodeClass& node_class, NodeClassId class_id,
                 GpuMask suited, RankedBuckets& buckets) {
  const int count = job.part.least_gpus();
  const Millicores cpus = job.part.least().cpus;
  const auto add = [&](const NodeClass::Bucket& nodes, double packed, int free) {
    if (nodes.empty() || std::max(nodes.rbegin()->first, {}) < cpus) return;
    const double preference = node_preference_cost(*node_class.kind, false, count > 0);
    buckets.push_back(
        {preference + (job.demand.spread ? -free : packed), static_cast<int>(buckets.size()), &nodes, suited});
  };
  int each = 1000;
  if (const Share* share = job.part.share()) {
    for (const GpuMask model : node_class.kind->models) {
      const Gpu& gpu = node_class.kind->hardware().gpus[std::countr_zero(model)];
      if ((model & suited) != 0) each = std::min(each, thousandths(share_of(*share, gpu, 0).memory, gpu.memory));
    }
  }
  const double scarcity = mix.scarcity(class_id, MilliGpus{each} * count);
  if (job.part.share() != nullptr) {
    for (auto bucket = node_class.by_remainder.lower_bound(each); bucket != node_class.by_remainder.end(); ++bucket) {
      add(bucket->second, scarcity + mix.cost_on_gpu(bucket->first, each), bucket->first);
    }
  }
  for (int whole = count; whole < std::ssize(node_class.by_whole_gpus); ++whole) {
    add(node_class.by_whole_gpus[whole],
        scarcity + count * mix.cost_on_gpu(1000, each) + mix.cost_on_node(whole, count), count == 0 ? 0 : 1000 * whole);
  }
}

struct NodeSearch {
  const NodeProber& prober;
  const JobToFit& job;
  const NodeAccess& access;
  Load least = job.part.least();
  std::optional<NodeFit> best;
  GpuMask best_suited = 0;
  int tried = 0;
  const Node* fenced_off = nullptr;

  // Returns whether the node is like an empty one that has already failed, as one does that is wholly owed to a
  // guarantee. Such a node speaks for the other empty nodes of its kind and rack.
  bool is_like_fenced_off(const Node& node) const {
    return fenced_off != nullptr && node.allocations.empty() && node.node_class == fenced_off->node_class &&
           node.memory <= fenced_off->memory && node.rack == fenced_off->rack;
  }

  bool try_node(NodeId id, GpuMask suited) {
    const Node& node = prober.node_index.node(id);
    if (std::max(node.free.memory, {}) < least.memory || is_like_fenced_off(node)) return false;
    // Which GPUs the job gets matters to the score only for a share, or where the GPUs are linked.
    const bool choosy = job.part.share() != nullptr || (least.gpus > kWholeGpu && !node.kind->distances.empty());
    std::optional<NodeFit> node_fit =
        prober.probe({job.demand, job.part, {}, choosy ? job.mix : nullptr}, node, suited, access);
    if (!node_fit) {
      const bool plain =
          !job.demand.is_node_specific() && node.others == OtherPods() && !node.kind->is_pod() &&
          node.allocations.empty() && node.bound.empty() && node.withheld.empty() && !node.hardware->price &&
          std::ranges::count(access.barred, id) == 0 && !refusal_of(job.demand, node) &&
          std::ranges::none_of(access.reservations,
                               [id](const Reservation* reservation) { return reservation->places.contains(id); });
      if (plain) fenced_off = &node;
      return false;
    }
    ++tried;
    if (!best || node_fit->score < best->score) {
      best = std::move(node_fit);
      best_suited = suited;
    }
    return true;
  }

  void sample_bucket(const RankedBucket& ranked) {
    auto low = least.cpus.value > 0 ? ranked.nodes->lower_bound({least.cpus, NodeId()}) : ranked.nodes->begin();
    auto high = ranked.nodes->end();
    for (bool found = false; low != high && !found; ++low) found = try_node(low->second, ranked.suited);
    for (bool found = false; low != high && !found; --high) found = try_node(std::prev(high)->second, ranked.suited);
  }
};

}  // namespace

std::optional<NodeFit> search(const NodeProber& prober, const Demand& demand, const NodeAccess& access) {
  const NodeIndex& node_index = prober.node_index;
  const JobToFit job{demand, demand.parts.front(), {}, &prober.mix};
  RankedBuckets buckets;
  for (const NodeClassId class_id : node_index.node_classes().ids()) {
    if (!access.allows(node_index, class_id)) continue;
    const NodeClass& node_class = node_index.node_classes()[class_id];
    if (const auto suited = suited_gpus(demand, job.part, *node_class.kind))
      add_buckets(job, prober.mix, node_class, class_id, *suited, buckets);
  }
  std::make_heap(buckets.begin(), buckets.end());
  NodeSearch search{prober, job, access};
  for (auto end = buckets.end(); end != buckets.begin(); std::pop_heap(buckets.begin(), end--)) {
    if (search.best && (search.tried >= kEnoughFittingNodes || buckets.front().cost > search.best->score + kSlack))
      break;
    search.sample_bucket(buckets.front());
  }
  if (!search.best || job.part.share() != nullptr || search.best->use.devices.empty()) return std::move(search.best);
  return prober.probe(job, node_index.node(search.best->node), search.best_suited, access);
}

}  // namespace inspan::scheduler
