// The cell tree of one node: its GPUs in an order in which each cell is a stretch of neighbours.
//
// The sizes of cells are those of the node's groups of linked GPUs, doublings between them, and the whole node. All
// cells of one size are alike, so that it is enough to count them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

// Cells by level. No node of up to 64 GPUs has more levels.
using Counts = std::array<int, 12>;

struct Block {
  GpuMask gpus = 0;
  int first = 0;  // in Ladder::order
  int level = 0;
  int end = 0;  // the index past the blocks inside it
};

struct Ladder {
  // Where the GPUs fall into groups of equal size that are joined at least so well.
  struct Group {
    int size = 0;
    LinkKind link = LinkKind::system;
  };

  std::vector<int> order;  // on a node with several models, only the GPUs of the one with the most memory in all
  std::vector<Group> groups;
  std::vector<int> sizes;     // by level, from 1 up
  std::vector<Counts> parts;  // by level: what one cell splits into
  std::vector<Block> blocks;  // each before those inside it

  static Ladder of(const Hardware& hardware, GpuMask gpus);

  int top() const { return static_cast<int>(sizes.size()) - 1; }
  std::optional<int> level_of(int size) const;

  // Between two places in `order`.
  LinkKind link(int a, int b) const;

  // The largest blocks that lie wholly in `free`, by index.
  template <class Visit>
  void each_free(GpuMask free, Visit visit) const {
    for (int at = 0; at < std::ssize(blocks);) {
      const bool is_free = (blocks[at].gpus & ~free) == 0;
      if (is_free) visit(at);
      at = is_free ? blocks[at].end : at + 1;
    }
  }

  // Those blocks counted, the largest first, and split to at most `most` GPUs in all.
  Counts count_free(GpuMask free, int most) const;
};

// For each of `gpus`, the lowest of them that it reaches by links of that kind or better.
std::vector<int> islands(const Hardware& hardware, GpuMask gpus, LinkKind worst);

}  // namespace inspan::scheduler
