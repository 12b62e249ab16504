#include "core/scheduler/placement/packing_score.h"

#include <algorithm>
#include <cmath>

#include "core/scheduler/placement/fit.h"

namespace inspan::scheduler {
namespace {

constexpr std::int64_t kArrivalsPerHalving = 8192;  // After this many arrivals, the older ones count half.

// None of these constants describes a workload, which is all learnt. The results change little over a wide range of
// each.
constexpr double kArrivalsPerRemainder =
    50;  // A remainder is taken to be offered to this many arrivals before the cluster is full.
constexpr double kUnfitWeight = 0.03;
constexpr double kRemainderBonus = 10;  // A whole GPU suits any job, so a remainder is used first.
constexpr double kTooFewWeight = 0.02;
constexpr double kUsableResourceRatio =
    0.88;  // A GPU is usable with this much of the usual CPU and memory, since some jobs need less.
constexpr double kScarcityWeight = 0.3;

// These weights break ties in favour of the fullest node.
constexpr double kPerFreeThousandth = 1e-5;
constexpr double kPerFreeMillicore = 1e-9;

}  // namespace

void WorkloadMix::observe(const Demand& demand, const NodeIndex& node_index) {
  for (const DemandPart& part : demand.parts) {
    jobs_ += part.nodes;
    if (part.least_gpus() == 0) continue;
    KindMask kinds = 0;
    std::int64_t each = kWholeGpu.value;
    for (const NodeClassId node_class : node_index.node_classes().ids()) {
      const NodeKind& kind = *node_index.node_classes()[node_class].kind;
      const GpuMask suited = suited_gpus(demand, part, kind).value_or(0);
      if (suited == 0) continue;
      if (kinds == 0 && part.share() != nullptr)
        each = share_of(*part.share(), kind.hardware().gpus[std::countr_zero(suited)], 0).part.value;
      kinds |= kind_bit(node_class);
    }
    if (kinds == 0) continue;
    if (each < kWholeGpu.value) {
      shares_[static_cast<int>(each)] += part.nodes;
    } else {
      wholes_[part.least_gpus()] += part.nodes;
    }
    const auto gpus = static_cast<double>(each * part.least_gpus() * part.nodes);
    gpus_ += gpus;
    confined_[kinds] += gpus;
    const auto add = [&](std::pair<double, double>& sums, std::int64_t amount) {
      if (amount > 0) sums = {sums.first + static_cast<double>(amount) * part.nodes, sums.second + gpus};
    };
    add(cpus_, part.least().cpus.value);
    add(memory_, part.least().memory.value);
  }
  if (++arrivals_ < learns_at_) return;
  learns_at_ += std::min(learns_at_, kArrivalsPerHalving);
  learn(node_index);
  if (arrivals_ < kArrivalsPerHalving) return;
  const auto fade = [](auto& counts) {
    for (auto& [key, count] : counts) count /= 2;
    std::erase_if(counts, [](const auto& entry) { return entry.second < 0.01; });
  };
  fade(shares_);
  fade(wholes_);
  fade(confined_);
  for (double* sum : {&jobs_, &gpus_, &cpus_.first, &cpus_.second, &memory_.first, &memory_.second}) *sum /= 2;
}

// A remainder is filled by the share that leaves the least waste, among those that turn up in time.
void WorkloadMix::learn_remainders(Tables& tables) const {
  double wanting_more = 0;
  for (const auto& [size, count] : shares_) wanting_more += count;
  for (const auto& [size, count] : wholes_) wanting_more += count;
  std::vector<std::pair<int, double>> fitting;  // sizes, and how likely each is to turn up
  std::vector<std::pair<float, double>> outcomes;
  auto next = shares_.begin();
  for (int free = 1; free < 1000; ++free) {
    for (; next != shares_.end() && next->first <= free; ++next) {
      fitting.emplace_back(next->first, 1 - std::exp(-kArrivalsPerRemainder * next->second / jobs_));
      wanting_more -= next->second;
    }
    outcomes.clear();
    for (const auto& [size, chance] : fitting) outcomes.emplace_back(tables.lost[free - size], chance);
    std::ranges::sort(outcomes);
    double lost = 0;
    double none_yet = 1;
    for (const auto& [waste, chance] : outcomes) {
      lost += none_yet * chance * waste;
      none_yet *= 1 - chance;
    }
    tables.lost[free] = static_cast<float>(lost + none_yet * free);
    tables.unfit[free] = static_cast<float>(kUnfitWeight * free * wanting_more / jobs_ + kRemainderBonus);
  }
}

// Each set of kinds that jobs are confined to adds its part of the demand, divided by its part of the GPUs.
void WorkloadMix::learn_pressure(Tables& tables, const NodeIndex& node_index) const {
  const auto gpus_on = [&](KindMask kinds) {
    double gpus = 0;
    for (const NodeClassId node_class : node_index.node_classes().ids()) {
      const NodeClass& own = node_index.node_classes()[node_class];
      if ((kinds & kind_bit(node_class)) != 0)
        gpus += static_cast<double>(own.nodes.size() * own.kind->hardware().gpus.size());
    }
    return gpus;
  };
  const double all = gpus_on(kAnyKind);
  tables.pressure.resize(node_index.node_classes().size());
  for (const auto& [kinds, asked] : confined_) {
    const double there = gpus_on(kinds);
    if (there <= 0 || there >= all) continue;
    for (const NodeClassId node_class : tables.pressure.ids()) {
      if ((kinds & kind_bit(node_class)) != 0)
        tables.pressure[node_class] += kScarcityWeight * (asked / gpus_) / (there / all);
    }
  }
}

void WorkloadMix::learn(const NodeIndex& node_index) {
  auto tables = std::make_shared<Tables>();
  if (!shares_.empty()) learn_remainders(*tables);
  learn_pressure(*tables, node_index);
  for (int free = 1; free < std::ssize(tables->too_few); ++free) {
    for (const auto& [size, count] : wholes_) {
      tables->too_few[free] += static_cast<float>(kTooFewWeight * 1000 * (free % size) * count / jobs_);
    }
  }
  if (cpus_.first > 0) tables->gpu_per_core = cpus_.second / (kUsableResourceRatio * cpus_.first);
  if (memory_.first > 0) tables->gpu_per_byte = memory_.second / (kUsableResourceRatio * memory_.first);
  tables_ = std::move(tables);
}

double WorkloadMix::cost_on_gpu(int free, int taken) const {
  const int left = std::max(free - taken, 0);
  return tables_->lost[left] + tables_->unfit[left] - tables_->lost[free] - tables_->unfit[free] +
         kPerFreeThousandth * left;
}

double WorkloadMix::cost_on_node(int free, int taken) const {
  return tables_->too_few[free - taken] - tables_->too_few[free] + kPerFreeThousandth * 1000 * (free - taken);
}

double WorkloadMix::scarcity(NodeClassId node_class, MilliGpus gpus) const {
  return tables_->pressure.contains(node_class) ? tables_->pressure[node_class] * static_cast<double>(gpus.value) : 0;
}

// Returns how much of the `usable` GPU lacks the cores or memory to be used. Until jobs have named amounts, they are
// taken to need their GPUs' proportion of the node.
double WorkloadMix::stranded(const Node& node, double usable, Millicores cpus, Bytes memory) const {
  const Hardware& has = node.kind->hardware();
  const auto supports = [&](double learnt, std::int64_t free, std::int64_t total) {
    const double own =
        1000 * static_cast<double>(has.gpus.size()) / (kUsableResourceRatio * static_cast<double>(total));
    return (learnt > 0 ? learnt : own) * static_cast<double>(free);
  };
  return std::max({0.0, usable - supports(tables_->gpu_per_core, cpus.value, has.cpus.value),
                   usable - supports(tables_->gpu_per_byte, memory.value, has.memory.value)});
}

double WorkloadMix::cost(const Node& node, const Use& use) const {
  const std::vector<Gpu>& gpus = node.kind->hardware().gpus;
  const auto worth = [&](int free) { return free - static_cast<double>(tables_->lost[free]); };
  const auto free_on = [&](int at) { return thousandths(node.free.devices[at].memory, gpus[at].memory); };
  double usable = 0;
  for (int at = 0; at < std::ssize(gpus); ++at) usable += worth(free_on(at));
  double sum = cost_on_node(std::popcount(node.whole), std::popcount(node.whole & use.gpus())) +
               kPerFreeMillicore * static_cast<double>(node.free.cpus.value) -
               stranded(node, usable, node.free.cpus, node.free.memory);
  for (const DeviceUse& device : use.devices) {
    const int free = free_on(device.position);
    const int taken = std::min(thousandths(device.memory, gpus[device.position].memory), free);
    sum += cost_on_gpu(free, taken) + scarcity(node.node_class, device.part);
    usable += worth(free - taken) - worth(free);
  }
  return sum + stranded(node, usable, node.free.cpus - use.cpus, node.free.memory - use.memory);
}

}  // namespace inspan::scheduler
