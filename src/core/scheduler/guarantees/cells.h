// Guaranteed cells, and the hardware that they are bound to while in use.
//
// Each project's cells are a pool of their own, in which a member is one node's worth of a cell. The cluster's books
// owe every member that is not bound, and keep firm work off what that takes.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/scheduler/guarantees/cell_allotment.h"
#include "core/scheduler/pool.h"

namespace inspan::scheduler {

struct MemberId {
  std::int64_t cell = 0;
  int member = 0;

  friend auto operator<=>(const MemberId&, const MemberId&) = default;
};

struct Member {
  NodeId self = -1;  // in its project's pool
  std::optional<NodeId> host;
  int block = 0;
  bool owed = false;  // unbound, and the hardware is there for it

  friend bool operator==(const Member&, const Member&) = default;
};

struct Cell {
  CellRecord record;
  int team = 0;
  int shelf = -1;  // none while the cluster has never had a node of its kind
  int level = 0;
  std::vector<Member> members;
  std::string rack;  // of a rack cell that is partly bound

  int owed() const;
  bool is_bound() const;
};

struct Estate {
  Pool pool;
  std::map<NodeId, MemberId> members;
};

struct Cells {
  std::map<std::int64_t, Cell> all;
  std::map<int, Estate> estates;  // by team
  std::map<int, std::set<std::int64_t>> by_shelf;
  std::set<int> ailing;         // shelves with a cell that is short, obstructed or on a node that is not open
  std::set<MemberId> troubled;  // where a run was admitted and then found no room on the hardware

  Member& member(MemberId id) { return all.at(id.cell).members[id.member]; }
  const Member& member(MemberId id) const { return all.at(id.cell).members[id.member]; }
  const Node& own_node(MemberId id) const;

  void add(Pool& cluster, int team, const CellRecord& record);
  void remove(Pool& cluster, std::int64_t cell);  // which has no tenants

  void bind(Pool& cluster, MemberId id, NodeId host, int block);
  void unbind(Pool& cluster, MemberId id);
  void set_owed(Pool& cluster, MemberId id, bool owed);

  // Whether all that is owed could still be bound once the member is there.
  bool may_bind(const Pool& cluster, MemberId id, const Node& host, int block) const;

  std::vector<MemberId> hosted_on(const Node& host) const;
  void wake_troubled(std::optional<NodeId> host);
};

}  // namespace inspan::scheduler
