// A kind of node: what nodes that can stand in for each other have in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/scheduler/placement/gpu_topology.h"

namespace inspan::scheduler {

// The description of a node, or of one node's worth of a project's cell.
struct Machine {
  Hardware hardware;
  std::string fleet;
  // This is a cell smaller than a node, so another of the project's cells may be bound beside it.
  bool partial = false;
};

// Returns the name of the fleet and zone in which rented machines can reach each other.
std::string site_of(const std::string& fleet, const Offer& offer);

// A kind never changes, so copies of the scheduler share it. Nodes with the same `key` are of one kind.
struct NodeKind {
  std::string key;
  Machine machine;              // The memory is rounded down here, since no two machines report quite the same.
  std::vector<GpuMask> models;  // The GPUs of each model, the smallest model first.
  // The groups of GPUs that are joined by NVLink or, on a node that has none, by one PCIe switch.
  std::vector<GpuMask> link_groups;
  // The distance of each pair of GPUs. It is empty if nothing is known of their links.
  std::vector<std::uint8_t> distances;
  GpuTopology topology;
  std::string site;  // The fleet and zone of rented machines. It is empty for other nodes.

  static std::string key_of(const Machine& machine);
  static NodeKind of(const Machine& machine);

  const Hardware& hardware() const { return machine.hardware; }
  bool is_pod() const { return hardware().lease && hardware().lease->image; }
  bool is_rented() const { return !site.empty(); }

  // Returns the worst distance between any two of the GPUs: from 0, for the most NVLinks, to 100.
  int max_distance(GpuMask gpus) const;

  // Returns the best-connected `count` GPUs of `usable`. Among equals, it takes those that leave the largest cells of
  // `whole` intact.
  GpuMask closest(GpuMask usable, int count, GpuMask whole) const;

  // Returns a cell's part of the node: its GPUs, and their proportion of CPU and memory.
  Use cell_at(int block) const;
  // Describes a cell of that level as a node, for a project's virtual cluster.
  Machine cell_of(int level) const;

  // Counts the cells that fit in the room.
  CellCounts cells_in(const Room& room) const;
};

}  // namespace inspan::scheduler
