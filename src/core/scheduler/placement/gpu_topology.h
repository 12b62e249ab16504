// The cell tree of one node, which is HiveD's hierarchy of cells. The GPUs are put in an order in which each cell is a
// contiguous range.
//
// The sizes of cells are those of the node's groups of linked GPUs, doublings between them, and the whole node. All
// cells of one size are alike, so it is enough to count them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

// A number of cells for each level. No node of up to 64 GPUs has more levels than this.
using CellCounts = std::array<int, 12>;

// A subtree of the cell tree: the real GPUs that a cell of its level can be bound to. HiveD calls it a physical cell.
// It has nothing to do with a fleet's `blocks`.
struct GpuBlock {
  GpuMask gpus = 0;
  int first = 0;  // The index of the block's first GPU in GpuTopology::order.
  int level = 0;
  int end = 0;  // The index in GpuTopology::blocks just past the blocks inside this one.
};

struct GpuTopology {
  // A division of the GPUs into groups of equal size, each joined by links at least as good as `link`.
  struct Group {
    int size = 0;
    LinkKind link = LinkKind::system;
  };

  // The GPUs' positions. A node with several models lists only the model with the most memory in all.
  std::vector<int> order;
  std::vector<Group> groups;
  std::vector<int> sizes;         // The number of GPUs in a cell of each level. Level 0 has one.
  std::vector<CellCounts> parts;  // By level, the smaller cells that one cell splits into.
  std::vector<GpuBlock> blocks;   // The tree in pre-order: each block comes before those inside it.

  static GpuTopology of(const Hardware& hardware, GpuMask gpus);

  int top() const { return static_cast<int>(sizes.size()) - 1; }
  std::optional<int> level_of(int size) const;

  // Returns the link between the GPUs at two indices of `order`.
  LinkKind link(int a, int b) const;

  // Visits the index of each largest block that lies wholly in `free`.
  template <class Visit>
  void each_free(GpuMask free, Visit visit) const {
    for (int at = 0; at < std::ssize(blocks);) {
      const bool is_free = (blocks[at].gpus & ~free) == 0;
      if (is_free) visit(at);
      at = is_free ? blocks[at].end : at + 1;
    }
  }

  // Counts those blocks, and splits them so that they have at most `most` GPUs in all. The largest are kept first.
  CellCounts count_free(GpuMask free, int most) const;
};

// Returns, for each of `gpus`, the lowest of them that it reaches by links of that kind or better.
std::vector<int> connected_components(const Hardware& hardware, GpuMask gpus, LinkKind worst);

}  // namespace inspan::scheduler
