#include "core/scheduler/placement/fit.h"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>

#include "base/text/text.h"
#include "core/model/isolation.h"
#include "core/scheduler/placement/packing_score.h"

namespace inspan::scheduler {
namespace {

// With less memory than this left, a GPU job waits, since it would start only to be killed.
constexpr Bytes kMinGpuJobMemory = kMegabyte * 64;

using Chosen = tl::expected<GpuMask, Shortage>;

tl::unexpected<Shortage> lacking(UnfitReason reason, std::int64_t needed = 0, std::int64_t free = 0) {
  return tl::unexpected(Shortage{reason, needed, free});
}

bool accepts(const GpuRequest& request, const Gpu& gpu) {
  // A process can use only one MIG instance.
  if (gpu.mig && (request.count.min > 1 || request.total_memory)) return false;
  return (!request.vendor || request.vendor == gpu.vendor) &&
         (request.names.empty() || contains_ignore_case(request.names, gpu.name)) &&
         (!request.memory || request.memory->contains(nominal_memory(gpu))) &&
         (!request.compute_capability || gpu.compute_capability >= request.compute_capability);
}

GpuMask first_of(GpuMask gpus, int count) {
  GpuMask rest = gpus;
  while (count-- > 0) rest &= rest - 1;
  return gpus & ~rest;
}

// Chooses a job's GPUs on one node.
struct GpuChooser {
  const JobToFit& job;
  const GpuRequest& request;
  const Node& node;
  const Room& room;
  Range<int> count;
  const NodeKind& kind = *node.kind;
  GpuMask whole = room.whole_gpus(kind.hardware());

  bool spread = job.demand.pod ? job.demand.pod->spread_gpus : job.demand.spread;

  int least() const { return count.min.value_or(0); }
  const Gpu& gpu(int position) const { return kind.hardware().gpus[position]; }

  // Takes the fewest GPUs that give the count and the total memory, from the models in the given order.
  template <class Models>
  Chosen from_models(const Models& models, GpuMask usable) const {
    GpuMask offered = 0;
    for (const GpuMask model : models) offered |= model & usable;
    if (std::popcount(offered) < least()) return lacking(UnfitReason::gpus, least(), std::popcount(offered));
    const Range<Bytes> wanted = request.total_memory.value_or(Range<Bytes>{});
    GpuMask chosen = 0;
    Bytes total;
    int taken = 0;
    for (const GpuMask model : models) {
      const Bytes each = request.total_memory ? nominal_memory(gpu(std::countr_zero(model))) : Bytes{};
      int own = 0;
      for (; own < std::popcount(model & usable); ++own, ++taken, total += each) {
        if (taken >= least() && (taken == count.max || total >= wanted.min.value_or(Bytes{}))) break;
      }
      chosen |= job.mix == nullptr ? first_of(model & usable, own) : kind.closest(model & usable, own, whole);
    }
    if (!wanted.contains(total)) return lacking(UnfitReason::gpu_total_memory, 0, total.value);
    return chosen;
  }

  // Takes GPUs of one model if it can, and of the smallest model that will do. Otherwise it mixes models, from the
  // smallest up, or from the largest down if total_memory asks for more.
  Chosen whole_gpus(GpuMask suited) const {
    const GpuMask usable = suited & whole;
    for (std::size_t model = 0; kind.models.size() > 1 && model < kind.models.size(); ++model) {
      if (const Chosen alike = from_models(std::array{kind.models[model]}, usable)) return alike;
    }
    const Chosen mixed = from_models(kind.models, usable);
    if (mixed || kind.models.size() < 2 || !request.total_memory) return mixed;
    return from_models(std::vector(kind.models.rbegin(), kind.models.rend()), usable);
  }

  Chosen shares(GpuMask suited) const {
    boost::container::small_vector<std::pair<double, int>, 8> roomy;
    Shortage nearest{UnfitReason::share_memory, 0, -1};
    each_gpu(suited, [&](int position) {
      const DeviceUse share = share_of(*request.share, gpu(position), position);
      DeviceRoom free = room.devices[position];
      // A fraction is allocated in full, and granted as that part of what a desktop leaves.
      if (request.share->memory) free.memory -= node.slightly_withheld(position);
      if (share.memory <= free.memory && share.compute <= free.compute) {
        const int left = thousandths(free.memory, gpu(position).memory);
        double cost = spread ? -left : left;
        if (job.mix != nullptr && !spread)
          cost = job.mix->cost_on_gpu(left, thousandths(share.memory, gpu(position).memory));
        roomy.emplace_back(cost, position);
        return;
      }
      const Shortage own =
          share.memory > free.memory
              ? Shortage{UnfitReason::share_memory, share.memory.value, std::max(free.memory, {}).value}
              : Shortage{UnfitReason::share_compute, share.compute.value, std::max(free.compute, {}).value};
      if (std::pair(own.reason, own.free) > std::pair(nearest.reason, nearest.free)) nearest = own;
    });
    if (roomy.empty() && suited != 0) return tl::unexpected(nearest);
    if (std::ssize(roomy) < least()) return lacking(UnfitReason::gpus, least(), std::ssize(roomy));
    std::partial_sort(roomy.begin(), roomy.begin() + least(), roomy.end());
    GpuMask chosen = 0;
    for (int at = 0; at < least(); ++at) chosen |= bit(roomy[at].second);
    // Of the GPUs that nobody has, the share takes the one that breaks up the fewest large cells.
    if (job.mix == nullptr || kind.models.size() > 1 || spread) return chosen;
    return (chosen & ~whole) | kind.closest(suited & whole, std::popcount(chosen & whole), whole);
  }

  Chosen among(GpuMask suited) const { return request.share ? shares(suited) : whole_gpus(suited); }

  Chosen choose(GpuMask suited) const {
    if (least() > 1) each_gpu(suited, [&](int position) { suited &= gpu(position).mig ? ~bit(position) : suited; });
    const Chosen anywhere = among(suited);
    if (!anywhere || job.demand.within != Locality::link || std::popcount(*anywhere) < 2) return anywhere;
    Chosen best = lacking(UnfitReason::link, std::popcount(*anywhere), 0);
    int tightest = INT32_MAX;
    for (const GpuMask group : kind.link_groups) {
      const int free = std::popcount(group & suited & whole);
      if (const Chosen linked = among(group & suited); linked && free < tightest) {
        best = linked;
        tightest = free;
      } else if (!best) {
        best.error().free = std::max<std::int64_t>(best.error().free, free);
      }
    }
    return best;
  }
};

// A node's CPU or its memory. The rules for reserving them are the same.
template <class Amount>
struct NodeAmount {
  UnfitReason reason;
  Amount total;
  Amount free;
  Amount cpu_job_default;
  Amount least_for_gpu_job;
};

template <class Amount>
tl::expected<Amount, Shortage> reserve(const Range<Amount>& asked, const NodeAmount<Amount>& node_amount,
                                       const Node& node, const Use& use) {
  const Amount free = std::max(node_amount.free, {});
  Amount wanted;
  Amount needed;
  if (asked.min) {
    wanted = needed = *asked.min;
  } else if (use.devices.empty()) {
    wanted = needed = std::min({node_amount.cpu_job_default, node_amount.total, asked.max.value_or(node_amount.total)});
  } else {
    const Amount proportion =
        proportion_for(sizing_gpus(use, node), node, node_amount.total, node_amount.cpu_job_default);
    wanted = std::min(proportion, asked.max.value_or(proportion));
    needed = std::min(wanted, node_amount.least_for_gpu_job);
  }
  if (needed > free) return lacking(node_amount.reason, needed.value, free.value);
  return std::min(wanted, free);
}

tl::expected<Use, Shortage> fit_exactly(const JobToFit& job, const Resources& resources, const Node& node,
                                        const Room& room, GpuMask suited) {
  const Hardware& has = node.kind->hardware();
  Use use;
  if (const auto& request = resources.gpu) {
    const Range<int> count = job.gpu_count ? Range<int>{job.gpu_count, job.gpu_count} : request->count;
    const Chosen gpus = GpuChooser{job, *request, node, room, count}.choose(suited);
    if (!gpus) return tl::unexpected(gpus.error());
    each_gpu(*gpus, [&](int at) {
      use.devices.push_back(request->share ? share_of(*request->share, has.gpus[at], at)
                                           : DeviceUse{at, has.gpus[at].memory, kWholeGpu, kWholeGpu});
    });
  }
  const auto cores = reserve(resources.cpu ? resources.cpu->count : Range<Millicores>{},
                             {UnfitReason::cpus, has.cpus, room.cpus, kDefaultCpus, {}}, node, use);
  if (!cores) return tl::unexpected(cores.error());
  const auto bytes =
      reserve(resources.memory.value_or(Range<Bytes>{}),
              {UnfitReason::memory, node.memory, room.memory, kDefaultMemory, kMinGpuJobMemory}, node, use);
  if (!bytes) return tl::unexpected(bytes.error());
  use.cpus = *cores;
  use.memory = *bytes;
  return use;
}

// Fits the job in the fewest equal parts of the node (its fleet's `blocks`) that hold what the job would otherwise get.
// A share becomes whole GPUs.
tl::expected<Use, Shortage> fit_in_blocks(const JobToFit& job, const Node& node, const Room& room, GpuMask suited) {
  Resources resources = job.part.resources;
  auto exact = fit_exactly(job, resources, node, room, suited);
  if (!exact) return exact;
  const Hardware& has = node.kind->hardware();
  const std::int64_t blocks = *has.blocks;
  Range<Millicores>& cpus = (resources.cpu ? *resources.cpu : resources.cpu.emplace()).count;
  Range<Bytes>& memory = resources.memory ? *resources.memory : resources.memory.emplace();
  const auto needs = [blocks](std::int64_t amount, std::int64_t total) {
    const std::int64_t block = std::max<std::int64_t>(total / blocks, 1);
    return std::min((amount + block - 1) / block, blocks);
  };
  const std::int64_t taken = std::max({std::int64_t{1}, needs(cpus.min.value_or(Millicores{}).value, has.cpus.value),
                                       needs(memory.min.value_or(Bytes{}).value, node.memory.value),
                                       needs(std::ssize(exact->devices), std::ssize(has.gpus))});
  const auto round_up = [&](auto& range, auto total) {
    range.min = taken == blocks ? total : std::max(total / blocks * taken, range.min.value_or(decltype(total){}));
  };
  round_up(cpus, has.cpus);
  round_up(memory, node.memory);
  const int gpus = exact->devices.empty() ? 0 : static_cast<int>(std::ssize(has.gpus) * taken / blocks);
  if (resources.gpu) {
    if (resources.gpu->total_memory) resources.gpu->total_memory->max.reset();
    resources.gpu->share.reset();
  }
  return fit_exactly({job.demand, job.part, gpus, job.mix}, resources, node, room, suited);
}

// Checks what differs between rented machines of one kind.
bool instance_suits(const JobToFit& job, const Node& node) {
  const Demand& demand = job.demand;
  if (!node.kind->is_rented()) return demand.volumes.empty();
  const InstanceSpec& instance = *node.hardware->lease;
  const std::optional<Range<Bytes>>& disk = job.part.resources.disk;
  const auto is_here = [&](const std::string& volume) { return std::ranges::count(instance.volumes, volume) > 0; };
  // Beside other jobs, this job costs nothing for as long as they last, which makes a dearer machine worth the risk.
  const int leeway = node.allocations.empty() ? 1 : 2;
  return instance.offer.price <= demand.sourcing.max_price.value_or(instance.offer.price) &&
         instance.worth <= demand.worth.value_or(instance.worth) * leeway &&
         (!instance.single_job || node.allocations.empty()) &&
         (!instance.image || instance.image == demand.pod_image) &&
         (!disk || !instance.offer.machine.disk || disk->min <= instance.offer.machine.disk) &&
         std::ranges::all_of(demand.volumes, is_here);
}

bool is_allowed(const PodConstraints& constraints, const Gpu& gpu) {
  const auto is_type = [&](const std::string& part) {
    return boost::icontains(gpu.product, part, std::locale::classic());
  };
  return (constraints.types.empty() || std::ranges::any_of(constraints.types, is_type)) &&
         std::ranges::none_of(constraints.not_types, is_type) &&
         (constraints.uuids.empty() || contains_ignore_case(constraints.uuids, gpu.uuid)) &&
         !contains_ignore_case(constraints.not_uuids, gpu.uuid) &&
         gpu.memory <= constraints.largest_gpu.value_or(gpu.memory);
}

tl::expected<Use, Shortage> fit_among(const JobToFit& job, const Node& node, const Room& room, GpuMask suited) {
  return node.kind->hardware().blocks ? fit_in_blocks(job, node, room, suited)
                                      : fit_exactly(job, job.part.resources, node, room, suited);
}

tl::expected<Use, Shortage> fit_constrained(const JobToFit& job, const Node& node, const Room& room, GpuMask suited) {
  const PodConstraints& constraints = *job.demand.pod;
  if (std::ranges::binary_search(constraints.barred, node.name)) return lacking(UnfitReason::barred);
  std::map<std::optional<int>, GpuMask> groups;
  each_gpu(suited, [&](int position) {
    const Gpu& gpu = node.hardware->gpus[position];
    if (is_allowed(constraints, gpu)) groups[constraints.one_numa_node ? gpu.numa_node : std::nullopt] |= bit(position);
  });
  const GpuMask usable = constraints.alone ? room.whole_gpus(*node.hardware) : suited;
  tl::expected<Use, Shortage> use = lacking(UnfitReason::pod_constraints);
  for (auto group = groups.begin(); !use && group != groups.end(); ++group)
    use = fit_among(job, node, room, group->second & usable);
  return use;
}

}  // namespace

MilliGpus sizing_gpus(const Use& use, const Node& node) {
  MilliGpus sum;
  for (const DeviceUse& device : use.devices) {
    sum.value += std::max(thousandths(device.memory, node.kind->hardware().gpus[device.position].memory), 1);
  }
  return sum;
}

DeviceUse share_of(const Share& share, const Gpu& gpu, int position) {
  const MilliGpus compute = share.compute.value_or(MilliGpus{});
  if (const auto& part = share.memory_part)
    return {position, std::max(gpu.memory * part->value / 1000, Bytes{1}), compute, std::max(compute, *part)};
  if (!share.memory) return {position, std::max(gpu.memory * compute.value / 1000, Bytes{1}), compute, compute};
  const Bytes counted = std::min(*share.memory, gpu.memory);
  const MilliGpus of_memory{(counted.value * 1000 + gpu.memory.value - 1) / gpu.memory.value};
  return {position, *share.memory, compute, std::max(compute, of_memory)};
}

tl::expected<GpuMask, Shortage> suited_gpus(const Demand& demand, const DemandPart& part, const NodeKind& kind) {
  const Hardware& has = kind.hardware();
  if (!demand.fleets.empty() && std::ranges::count(demand.fleets, kind.machine.fleet) == 0)
    return lacking(UnfitReason::fleet);
  if (!demand.sourcing.allows(has.lease ? &has.lease->offer : nullptr)) return lacking(UnfitReason::sourcing);
  if (!demand.parts.empty() && has.pods == (demand.pod ? PodMode::none : PodMode::only))
    return lacking(UnfitReason::pods);
  if (demand.needs_root && !takes_ordinary_users(has)) return lacking(UnfitReason::root);
  if (demand.needs_engine && !has.container_engine) return lacking(UnfitReason::engine);
  const Resources& asked = part.resources;
  if (asked.cpu && asked.cpu->arch && asked.cpu->arch != has.arch) return lacking(UnfitReason::architecture);
  GpuMask suited = 0;
  for (const GpuMask model : kind.models) {
    if (asked.gpu && accepts(*asked.gpu, has.gpus[std::countr_zero(model)])) suited |= model;
  }
  if (asked.gpu && asked.gpu->share)
    each_gpu(suited, [&](int position) { suited &= has.gpus[position].can_be_shared() ? suited : ~bit(position); });
  const bool needs_gpus =
      part.least_gpus() > 0 || (asked.gpu && asked.gpu->total_memory && asked.gpu->total_memory->min);
  if (suited == 0 && needs_gpus) return lacking(UnfitReason::gpu_kind);
  if (kind.machine.partial && demand.is_gang()) return lacking(UnfitReason::whole_node);
  return suited;
}

std::optional<UnfitReason> refusal_of(const Demand& demand, const Node& node) {
  if (std::ranges::find(demand.barred, node.name) != demand.barred.end()) return UnfitReason::failed_there;
  if (demand.needs_engine && !node.faults.of_containers.empty()) return UnfitReason::engine_down;
  return std::nullopt;
}

tl::expected<Use, Shortage> fit(const JobToFit& job, const Node& node, const Room& room, GpuMask suited) {
  if (!instance_suits(job, node)) return lacking(UnfitReason::instance);
  if (const std::optional<UnfitReason> refusal = refusal_of(job.demand, node)) return lacking(*refusal);
  auto use =
      job.demand.is_node_specific() ? fit_constrained(job, node, room, suited) : fit_among(job, node, room, suited);
  if (use && node.hardware->price) use->cost = prorated_price(*node.hardware, use->load().gpus, use->cpus, use->memory);
  return use;
}

std::optional<int> busy_port(const DemandPart& part, const Node& node) {
  const auto busy = std::ranges::find_if(part.ports, [&](int port) { return node.has_port(port); });
  return busy == part.ports.end() ? std::nullopt : std::optional(*busy);
}

}  // namespace inspan::scheduler
