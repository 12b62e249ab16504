// The packing score: how much GPU a placement is expected to lose to fragmentation, judged by the jobs that have
// arrived so far.
//
// A node's waste, in thousandths of a GPU, has three parts: remainders of shared GPUs that no coming share is likely to
// fill, free GPUs that are too few for the larger jobs, and GPUs that lack the CPU or memory to be used. A placement
// costs what it adds to that waste, and more on a model that other jobs insist on.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "core/scheduler/placement/node_index.h"
#include "core/scheduler/queue/demand.h"

namespace inspan::scheduler {

// Statistics of the jobs that have arrived in one pool, and the tables of costs that are learnt from them.
class WorkloadMix {
 public:
  // Counts an arriving run. The tables are learnt again each time that the arrivals have doubled, and later at a fixed
  // interval, at which the older arrivals fade.
  void observe(const Demand& demand, const NodeIndex& node_index);

  // Returns the cost of taking so many thousandths from a GPU that has `free`.
  double cost_on_gpu(int free, int taken) const;

  // Returns the cost of taking whole GPUs from a node that has `free` of them.
  double cost_on_node(int free, int taken) const;

  // Returns the cost of taking GPUs of a class that other jobs insist on.
  double scarcity(NodeClassId node_class, MilliGpus gpus) const;

  // Returns the whole cost of a placement.
  double cost(const Node& node, const Use& use) const;

 private:
  struct Tables {
    std::array<float, 1001> lost{};   // By a GPU's free thousandths, how many are expected to stay free for good.
    std::array<float, 1001> unfit{};  // By the same, the cost of being too small for some jobs meanwhile.
    std::array<float, kMaxGpusPerNode + 1> too_few{};  // By a node's free whole GPUs, the cost of their being too few.
    IdVector<NodeClassId, double> pressure;            // By node class, the cost for each thousandth of a GPU.
    // The thousandths of a GPU that a millicore supports, or 0 while no job has named an amount.
    double gpu_per_core = 0;
    double gpu_per_byte = 0;
  };

  void learn(const NodeIndex& node_index);
  void learn_remainders(Tables& tables) const;
  void learn_pressure(Tables& tables, const NodeIndex& node_index) const;
  double stranded(const Node& node, double usable, Millicores cpus, Bytes memory) const;

  double jobs_ = 0;
  std::map<int, double> shares_;         // The number of jobs with shares, by their thousandths.
  std::map<int, double> wholes_;         // The number of jobs with whole GPUs, by how many they take.
  std::map<KindMask, double> confined_;  // The thousandths asked for, by the kinds of node that would do.
  double gpus_ = 0;
  // For the GPU jobs that named an amount, the sum of those amounts and the sum of their GPUs.
  std::pair<double, double> cpus_;
  std::pair<double, double> memory_;
  std::int64_t arrivals_ = 0;
  std::int64_t learns_at_ = 1;
  std::shared_ptr<const Tables> tables_ = std::make_shared<const Tables>();
};

}  // namespace inspan::scheduler
