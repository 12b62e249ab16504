// Guaranteed cells, and the hardware that they are bound to while in use. The design is HiveD's (Zhao et al., OSDI
// 2020).
//
// A project is guaranteed cells, such as two nodes or four linked GPUs, and not just a number of GPUs. Its cells form a
// virtual cluster, which is a pool of its own. Each node of that pool is a member: one node's worth of a cell.
//
// A member is in one of three states:
// - Owed: it is not bound, and the cluster keeps non-preemptible work off enough hardware to bind it (fence.h).
// - Bound: it has a block of a real node, from its first job to its last (cell_binding.h). It is also bound while empty
//   if other work obstructs it, so that no more moves in (shortfall.h).
// - Short: it is neither, since the hardware is lacking. It then takes no work.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/scheduler/guarantees/cell_allotment.h"
#include "core/scheduler/pool.h"

namespace inspan::scheduler {

struct MemberId {
  CellId cell;
  int member = 0;

  friend auto operator<=>(const MemberId&, const MemberId&) = default;
};

// One node's worth of a cell.
struct CellMember {
  NodeId virtual_id;  // The member's node in its project's pool.
  // The real node that the member is bound to, and the block of that node's topology.
  std::optional<NodeId> host;
  int block = 0;
  bool owed = false;  // The member is not bound, and the hardware is there for it.

  friend bool operator==(const CellMember&, const CellMember&) = default;
};

struct Cell {
  CellRecord record;
  ProjectId project_id;
  NodeClassId node_class;  // The node class is not set while the cluster has never had a node of the cell's kind.
  // The level in the topology, which gives the number of GPUs in each member.
  int level = 0;
  std::vector<CellMember> members;
  std::string rack;  // The rack of a rack cell, once any of its members is bound.

  int owed() const;
  bool is_bound() const;
};

// One project's cells, as a cluster of their own.
struct VirtualCluster {
  Pool pool;
  std::map<NodeId, MemberId> members;
};

// All projects' cells. The Scheduler owns them, and the functions keep the cluster's debt of cells in step.
struct Cells {
  std::map<CellId, Cell> all;
  std::map<ProjectId, VirtualCluster> virtual_clusters;
  std::map<NodeClassId, std::set<CellId>> by_node_class;
  std::set<NodeClassId>
      degraded;  // The node classes with a cell that is short, obstructed, or on a node that is not ready.
  std::set<MemberId> blocked_members;  // The members that admitted a run which then found no room on the hardware.

  CellMember& member(MemberId id) { return all.at(id.cell).members[id.member]; }
  const CellMember& member(MemberId id) const { return all.at(id.cell).members[id.member]; }
  const Node& virtual_node(MemberId id) const;

  void add(Pool& cluster, ProjectId project_id, const CellRecord& record);
  void remove(Pool& cluster, CellId cell);  // The cell must have no allocations.

  void bind(Pool& cluster, MemberId id, NodeId host, int block);
  void unbind(Pool& cluster, MemberId id);
  void set_owed(Pool& cluster, MemberId id, bool owed);

  // Returns whether all that is owed could still be bound once the member is bound to that block.
  bool may_bind(const Pool& cluster, MemberId id, const Node& host, int block) const;

  std::vector<MemberId> hosted_on(const Node& host) const;
  // Makes the blocked members try their runs again. With a `host`, it skips those that are bound to other nodes.
  void wake_blocked_members(std::optional<NodeId> host);
};

}  // namespace inspan::scheduler
