// What one job would take of one node, or what the node lacks.
#pragma once

#include <cstdint>
#include <optional>

#include <tl/expected.hpp>

#include "core/scheduler/placement/node_index.h"
#include "core/scheduler/queue/demand.h"

namespace inspan::scheduler {

class Mix;

// What a job without a GPU reserves when it names no amount.
inline constexpr Millicores kDefaultCpus = kCore;
inline constexpr Bytes kDefaultMemory = kMegabyte * 512;

// In the order in which they are tested, so a later kind is nearer to fitting.
enum class Lack : std::uint8_t {
  fleet,
  sourcing,
  pods,
  root,
  engine,
  architecture,
  gpu_kind,
  whole_node,
  lease,
  failed_there,
  engine_down,
  barred,
  wishes,
  gpus,
  share_memory,
  share_compute,
  link,
  gpu_total_memory,
  cpus,
  memory,
  port
};

// `needed` and `free` are in GPUs, thousandths, millicores or bytes, or a port, as `lack` says.
struct Shortage {
  Lack lack = Lack::gpus;
  std::int64_t needed = 0;
  std::int64_t free = 0;
};

struct Job {
  const Demand& demand;
  const Part& part;
  std::optional<int> gpu_count;  // absent: as few as satisfy it
  const Mix* mix = nullptr;      // chooses among GPUs; without one, any that fit are taken
};

// The GPUs of such a node that the job accepts, unless it could never run on one.
tl::expected<GpuMask, Shortage> suited_gpus(const Demand& demand, const Part& part, const Kind& kind);

// What keeps the run off this very node, though others of its kind may take it.
std::optional<Lack> refusal_of(const Demand& demand, const Node& node);

// Ports aside.
tl::expected<Use, Shortage> fit(const Job& job, const Node& node, const Room& room, GpuMask suited);

// One of the part's that another job has there.
std::optional<int> busy_port(const Part& part, const Node& node);

// What a share comes to on one GPU.
DeviceUse share_of(const Share& share, const Gpu& gpu, int position);

// Jobs without a GPU keep a tenth of a node: at least room for one, at most half.
template <class Amount>
Amount kept_for_plain_jobs(Amount total, Amount plain_default) {
  return std::min(std::max(total / 10, plain_default), total / 2);
}

// A share counts by its memory, so that the defaults of a node's jobs never add up to more than the node.
MilliGpus sizing_gpus(const Use& use, const Node& node);

// A GPU job's default: its GPUs' proportion of the rest.
template <class Amount>
Amount proportion_for(MilliGpus gpus, const Node& node, Amount total, Amount plain_default) {
  const Amount rest = total - kept_for_plain_jobs(total, plain_default);
  const std::int64_t all = kWholeGpu.value * std::ssize(node.kind->hardware().gpus);
  return {rest.value / all * gpus.value + rest.value % all * gpus.value / all};
}

}  // namespace inspan::scheduler
