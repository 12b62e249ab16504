// The packing score: how much GPU a placement is expected to waste, judged by the jobs that have arrived so far.
//
// A node's waste, in thousandths of a GPU, has three parts: remainders of shared GPUs that no coming share is likely to
// fill, free GPUs that are too few for the larger jobs, and GPUs that lack the CPU or memory to be used. A placement
// costs what it adds to that, and more on a model that other jobs insist on.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "core/scheduler/placement/node_index.h"
#include "core/scheduler/queue/demand.h"

namespace inspan::scheduler {

class Mix {
 public:
  // It learns again each time the arrivals have doubled, and later lets the older ones fade.
  void observe(const Demand& demand, const Books& books);

  // Of taking so many thousandths from a GPU that has `free`.
  double cost_on_gpu(int free, int taken) const;

  // Of taking whole GPUs from a node that has `free` of them.
  double cost_on_node(int free, int taken) const;

  double scarcity(int shelf, MilliGpus gpus) const;

  // All of it.
  double cost(const Node& node, const Use& use) const;

 private:
  struct Tables {
    std::array<float, 1001> lost{};   // by a GPU's free thousandths: what is expected to stay free for good
    std::array<float, 1001> unfit{};  // and what it counts for being too small for some jobs meanwhile
    std::array<float, kMostGpusOnNode + 1> too_few{};  // by a node's free whole GPUs
    std::vector<double> pressure;                      // by shelf
    double gpu_per_core = 0;                           // thousandths for each millicore; 0 while no job has said
    double gpu_per_byte = 0;
  };

  void learn(const Books& books);
  void learn_remainders(Tables& tables) const;
  void learn_pressure(Tables& tables, const Books& books) const;
  double stranded(const Node& node, double usable, Millicores cpus, Bytes memory) const;

  double jobs_ = 0;
  std::map<int, double> shares_;         // jobs, by thousandths
  std::map<int, double> wholes_;         // jobs, by GPUs
  std::map<KindMask, double> confined_;  // thousandths asked for, by the kinds that would do
  double gpus_ = 0;
  std::pair<double, double> cpus_;  // of GPU jobs that named an amount: that, and their GPUs
  std::pair<double, double> memory_;
  std::int64_t arrivals_ = 0;
  std::int64_t learns_at_ = 1;
  std::shared_ptr<const Tables> tables_ = std::make_shared<const Tables>();
};

}  // namespace inspan::scheduler
