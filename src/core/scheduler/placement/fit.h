// Fits one job on one node: finds what the job would take there, or what the node lacks. Kubernetes calls this step
// filtering.
#pragma once

#include <cstdint>
#include <optional>

#include <tl/expected.hpp>

#include "core/scheduler/placement/node_index.h"
#include "core/scheduler/queue/demand.h"

namespace inspan::scheduler {

class WorkloadMix;

// A job without a GPU reserves these amounts when it names none.
inline constexpr Millicores kDefaultCpus = kCore;
inline constexpr Bytes kDefaultMemory = kMegabyte * 512;

// Why a job does not fit on a node. The reasons are in the order in which they are tested, so a later one is nearer to
// fitting.
enum class UnfitReason : std::uint8_t {
  fleet,
  // The run's OfferConstraints rule out the node.
  sourcing,
  // The node takes only pods, or takes none.
  pods,
  root,
  engine,
  architecture,
  gpu_kind,
  whole_node,
  // The rented machine does not suit the run, or the node lacks the run's volumes.
  instance,
  // The node is among the demand's `barred`.
  failed_there,
  engine_down,
  // These two are for pods: kube-scheduler has ruled out the node, or the pod's constraints rule out its GPUs.
  barred,
  pod_constraints,
  gpus,
  share_memory,
  share_compute,
  link,
  gpu_total_memory,
  cpus,
  memory,
  port
};

// A reason with its numbers. `needed` and `free` are in GPUs, thousandths, millicores or bytes, or a port, as `reason`
// says.
struct Shortage {
  UnfitReason reason = UnfitReason::gpus;
  std::int64_t needed = 0;
  std::int64_t free = 0;
};

struct JobToFit {
  const Demand& demand;
  const DemandPart& part;
  std::optional<int> gpu_count;      // Without a count, the job gets the fewest GPUs that satisfy it.
  const WorkloadMix* mix = nullptr;  // The mix chooses among GPUs. Without one, any that fit are taken.
};

// Returns the GPUs that the job accepts on a node of that kind, or the reason why it could never run on one.
tl::expected<GpuMask, Shortage> suited_gpus(const Demand& demand, const DemandPart& part, const NodeKind& kind);

// Returns what keeps the run off this very node, though others of its kind may take it.
std::optional<UnfitReason> refusal_of(const Demand& demand, const Node& node);

// Returns what the job would take of `room`, using only the `suited` GPUs. It does not check ports.
tl::expected<Use, Shortage> fit(const JobToFit& job, const Node& node, const Room& room, GpuMask suited);

// Returns a port that the job needs and that another job has on the node, if there is one.
std::optional<int> busy_port(const DemandPart& part, const Node& node);

// Returns what a share comes to on one GPU.
DeviceUse share_of(const Share& share, const Gpu& gpu, int position);

// Returns how much of a node is kept for jobs without a GPU. That is a tenth, but at least room for one such job and at
// most half.
template <class Amount>
Amount kept_for_cpu_jobs(Amount total, Amount cpu_job_default) {
  return std::min(std::max(total / 10, cpu_job_default), total / 2);
}

// Returns the GPUs by which a job's default cores and memory are sized. A share counts by its memory, so that the
// defaults of a node's jobs never add up to more than the node.
MilliGpus sizing_gpus(const Use& use, const Node& node);

// Returns a GPU job's default amount: its GPUs' proportion of what is not kept for jobs without a GPU.
template <class Amount>
Amount proportion_for(MilliGpus gpus, const Node& node, Amount total, Amount cpu_job_default) {
  const Amount rest = total - kept_for_cpu_jobs(total, cpu_job_default);
  const std::int64_t all = kWholeGpu.value * std::ssize(node.kind->hardware().gpus);
  return {rest.value / all * gpus.value + rest.value % all * gpus.value / all};
}

}  // namespace inspan::scheduler
