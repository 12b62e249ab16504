// Finds a node for one job, in a time that hardly grows with the cluster.
//
// The node index keeps nodes in buckets by their free GPUs, so most of the packing score is the same throughout a
// bucket. Buckets are tried cheapest first. The rest of the score depends on free CPU, by which a bucket is ordered, so
// each bucket's two ends are sampled.
#include <algorithm>

#include "core/scheduler/placement/probe.h"

namespace inspan::scheduler {
namespace {

constexpr int kEnough = 24;
constexpr double kSlack = 400;  // A node can score this much below its bucket's cost, by having stranded GPUs to use.

struct Lead {
  double cost = 0;
  int order = 0;
  const Shelf::Bucket* nodes = nullptr;
  GpuMask suited = 0;

  friend bool operator<(const Lead& a, const Lead& b) {
    return std::pair(a.cost, a.order) > std::pair(b.cost, b.order);
  }
};

using Leads = boost::container::small_vector<Lead, 256>;

void add_leads(const Job& job, const Mix& mix, const Shelf& shelf, int index, GpuMask suited, Leads& leads) {
  const int count = job.part.least_gpus();
  const Millicores cpus = job.part.least().cpus;
  const auto add = [&](const Shelf::Bucket& nodes, double packed, int free) {
    if (nodes.empty() || std::max(nodes.rbegin()->first, {}) < cpus) return;
    const double keeping = cost_of_keeping(*shelf.kind, false, count > 0);
    leads.push_back({keeping + (job.demand.spread ? -free : packed), static_cast<int>(leads.size()), &nodes, suited});
  };
  int each = 1000;
  if (const Share* share = job.part.share()) {
    for (const GpuMask model : shelf.kind->models) {
      const Gpu& gpu = shelf.kind->hardware().gpus[std::countr_zero(model)];
      if ((model & suited) != 0) each = std::min(each, thousandths(share_of(*share, gpu, 0).memory, gpu.memory));
    }
  }
  const double scarcity = mix.scarcity(index, MilliGpus{each} * count);
  if (job.part.share() != nullptr) {
    for (auto bucket = shelf.by_remainder.lower_bound(each); bucket != shelf.by_remainder.end(); ++bucket) {
      add(bucket->second, scarcity + mix.cost_on_gpu(bucket->first, each), bucket->first);
    }
  }
  for (int whole = count; whole < std::ssize(shelf.by_whole_gpus); ++whole) {
    add(shelf.by_whole_gpus[whole], scarcity + count * mix.cost_on_gpu(1000, each) + mix.cost_on_node(whole, count),
        count == 0 ? 0 : 1000 * whole);
  }
}

struct Search {
  const Prober& prober;
  const Job& job;
  const Access& access;
  Load least = job.part.least();
  std::optional<Spot> best;
  GpuMask best_suited = 0;
  int tried = 0;
  const Node* fenced_off = nullptr;

  // Returns whether the node is like an empty one that has already failed, as one does that is wholly owed to a
  // guarantee. Such a node speaks for the other empty nodes of its kind and rack.
  bool is_like_fenced_off(const Node& node) const {
    return fenced_off != nullptr && node.tenants.empty() && node.shelf == fenced_off->shelf &&
           node.memory <= fenced_off->memory && node.rack == fenced_off->rack;
  }

  bool try_node(NodeId id, GpuMask suited) {
    const Node& node = prober.books.node(id);
    if (std::max(node.free.memory, {}) < least.memory || is_like_fenced_off(node)) return false;
    // Which GPUs the job gets matters to the score only for a share, or where the GPUs are linked.
    const bool choosy = job.part.share() != nullptr || (least.gpus > kWholeGpu && !node.kind->distances.empty());
    std::optional<Spot> spot =
        prober.probe({job.demand, job.part, {}, choosy ? job.mix : nullptr}, node, suited, access);
    if (!spot) {
      const bool plain =
          !job.demand.is_choosy() && node.others == OtherPods() && !node.kind->is_pod() && node.tenants.empty() &&
          node.bound.empty() && node.withheld.empty() && !node.hardware->price &&
          std::ranges::count(access.barred, id) == 0 && !refusal_of(job.demand, node) &&
          std::ranges::none_of(access.holds, [id](const Hold* hold) { return hold->places.contains(id); });
      if (plain) fenced_off = &node;
      return false;
    }
    ++tried;
    if (!best || spot->score < best->score) {
      best = std::move(spot);
      best_suited = suited;
    }
    return true;
  }

  void follow(const Lead& lead) {
    auto low = least.cpus.value > 0 ? lead.nodes->lower_bound({least.cpus, 0}) : lead.nodes->begin();
    auto high = lead.nodes->end();
    for (bool found = false; low != high && !found; ++low) found = try_node(low->second, lead.suited);
    for (bool found = false; low != high && !found; --high) found = try_node(std::prev(high)->second, lead.suited);
  }
};

}  // namespace

std::optional<Spot> search(const Prober& prober, const Demand& demand, const Access& access) {
  const Books& books = prober.books;
  const Job job{demand, demand.parts.front(), {}, &prober.mix};
  Leads leads;
  for (int index = 0; index < std::ssize(books.shelves()); ++index) {
    if (!access.allows(books, index)) continue;
    const Shelf& shelf = books.shelves()[index];
    if (const auto suited = suited_gpus(demand, job.part, *shelf.kind))
      add_leads(job, prober.mix, shelf, index, *suited, leads);
  }
  std::make_heap(leads.begin(), leads.end());
  Search search{prober, job, access};
  for (auto end = leads.end(); end != leads.begin(); std::pop_heap(leads.begin(), end--)) {
    if (search.best && (search.tried >= kEnough || leads.front().cost > search.best->score + kSlack)) break;
    search.follow(leads.front());
  }
  if (!search.best || job.part.share() != nullptr || search.best->use.devices.empty()) return std::move(search.best);
  return prober.probe(job, books.node(search.best->node), search.best_suited, access);
}

}  // namespace inspan::scheduler
