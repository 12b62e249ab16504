// What nodes that can stand in for each other have in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/scheduler/placement/gpu_topology.h"

namespace inspan::scheduler {

// A node, or one node's worth of a project's cell.
struct Machine {
  Hardware hardware;
  std::string fleet;
  bool partial = false;  // a cell smaller than a node, which another of the project's may be bound beside
};

std::string site_of(const std::string& fleet, const Offer& offer);

struct Kind {
  std::string key;
  Machine machine;                      // with its memory rounded down, since no two machines report quite the same
  std::vector<GpuMask> models;          // the smallest first
  std::vector<GpuMask> link_groups;     // joined by NVLink or, on a node that has none, by one PCIe switch
  std::vector<std::uint8_t> distances;  // for each pair of GPUs; empty if nothing is known of their links
  Ladder ladder;
  std::string site;  // of rented machines: their fleet and zone

  static std::string key_of(const Machine& machine);
  static Kind of(const Machine& machine);

  const Hardware& hardware() const { return machine.hardware; }
  bool is_pod() const { return hardware().lease && hardware().lease->image; }
  bool is_rented() const { return !site.empty(); }

  // The worst between any two of them: from 0, for the most NVLinks, to 100.
  int width(GpuMask gpus) const;

  // The best-connected of `usable`; among equals, those that leave the largest cells of `whole` intact.
  GpuMask closest(GpuMask usable, int count, GpuMask whole) const;

  // A cell's part of the node: its GPUs, and their proportion of CPU and memory.
  Use cell_at(int block) const;
  Machine cell_of(int level) const;

  // The cells that a room holds.
  Counts cells_in(const Room& room) const;
};

}  // namespace inspan::scheduler
