// The node index: what each node has, what is allocated on it, and buckets for finding room quickly.
//
// Every pool has one. In a project's virtual cluster, the nodes are the project's cells.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/pod.h"
#include "core/scheduler/guarantees/supply.h"
#include "core/scheduler/ids.h"
#include "core/scheduler/placement/node_kind.h"

namespace inspan::scheduler {

// A set of node classes, with a bit for each. Past 64 classes some share a bit, so a mask may name more than it should.
using KindMask = std::uint64_t;
inline constexpr KindMask kAnyKind = ~KindMask{0};

constexpr KindMask kind_bit(NodeClassId node_class) {
  return KindMask{1} << (node_class.value() % 64);
}

enum class Health : std::uint8_t {
  ready,
  not_ready,     // The node takes no work just now, but is expected back.
  unschedulable  // The node is lost, draining or unhealthy, so guarantees do not count on it.
};

// The state of a run. scheduler.h describes the transitions.
enum class Phase : std::uint8_t {
  waiting,
  nominated,  // The run is placed, and waits for other runs to leave.
  running,
  leaving  // The run is evicted. Its room may already be allocated to a nominated run.
};

// What one job holds on its node.
struct Allocation {
  RunId run;
  int job = 0;
  Use use;
  boost::container::small_vector<int, 2> ports;
  OwnerId owner;
  int priority = 0;
  bool preemptible = false;
  bool in_cell = false;  // The job is in a bound cell, so its project's pool charges it and decides on its eviction.
  Phase phase = Phase::running;
  std::int64_t weight = 0;  // The Load::weight of the whole run, which is what an eviction loses.
  std::int64_t charge = 0;  // The Load::weight of this job, which its owner's fair share is charged.
  Time since;
  Time ends = Time::max();  // When the run reaches its max_duration.

  // These two functions tell the two kinds of opportunistic work apart. A job in a cell is neither.
  bool is_non_preemptible() const { return !in_cell && !preemptible; }
  bool is_evictable() const { return !in_cell && preemptible; }
};

// Memory of one GPU that cannot be granted: all of a GPU that is set aside, or what foreign processes hold.
struct Withheld {
  int position = 0;
  Bytes memory;
  bool slight = false;  // A slight amount, such as a desktop's, is kept from shares but lets the GPU be granted whole.
  std::string cause;

  friend bool operator==(const Withheld&, const Withheld&) = default;
};

// Why a node cannot run jobs. A cause is empty where there is none.
struct Faults {
  std::string of_node;        // This only explains the node's `Health`.
  std::string of_containers;  // This keeps jobs that need a container engine off the node.

  friend bool operator==(const Faults&, const Faults&) = default;
};

// A node as the scheduler sees it. Only the NodeIndex changes one that is in a pool.
struct Node {
  NodeId id;
  NodeClassId node_class;  // The id is not set once the node is removed.
  Health health = Health::not_ready;
  const NodeKind* kind = nullptr;  // The node's class owns the kind.
  Bytes memory;                    // The exact amount, which the kind has rounded down.
  GpuMask whole = 0;               // The GPUs that are wholly free.
  Room free;
  std::vector<Allocation> allocations;
  std::vector<int> bound;  // The blocks that cells are bound to.
  // The room that a cell could still be bound to: what neither bound cells nor non-preemptible work have. It is kept
  // only where there are guarantees.
  Room bindable;
  CellCounts free_cells{};  // The cells that `bindable` holds. There are none while the node is not ready.
  std::string name;
  std::string rack;
  std::shared_ptr<const Hardware> hardware;
  std::int64_t last_release = 0;   // The index's count of releases when a job last left this node.
  std::vector<Withheld> withheld;  // `free` excludes these amounts, but for the slight ones.
  OtherPods others;                // `free` excludes what Kubernetes' other pods have too.
  Faults faults;

  bool ready() const { return health == Health::ready; }
  // Returns the free room. A shared GPU counts by the smaller of what is left of its memory and of its time.
  Load available() const;
  const Allocation* allocation(RunId run) const;
  bool has_port(int port) const;
  Use withheld_use() const;
  Bytes slightly_withheld(int position) const;
};

// All the nodes of one NodeKind, which can stand in for each other.
struct NodeClass {
  using Bucket = std::set<std::pair<Millicores, NodeId>>;  // A bucket has ready nodes, ordered by their free cores.

  std::shared_ptr<const NodeKind> kind;
  std::set<NodeId> nodes;
  // The buckets by the number of wholly free GPUs.
  std::vector<Bucket> by_whole_gpus;
  std::map<int, Bucket> by_remainder;  // The buckets by the free thousandths of the memory of a partly taken GPU.

  bool guaranteed = false;  // Some project has cells of this kind. Only then are the fields below kept up.
  CellSupply supply;
  CellDebt debt;
  std::vector<std::set<NodeId>> nodes_with_free_cells;  // By level, the nodes that have a free cell of that level.
};

// The nodes of one pool, grouped into node classes. A removed node's id is reused, but a class's id never changes.
class NodeIndex {
 public:
  // Adds the node, not ready, or changes what it is. Its allocations stay, on those of their GPUs that it still has.
  // The node must have no bound cell if its kind or rack changes. Nothing is withheld there afterwards.
  NodeId set_node(const std::string& name, const Machine& machine, const std::string& rack);
  void remove(NodeId id);
  void set_health(NodeId id, Health health);
  void set_withheld(NodeId id, std::vector<Withheld> withheld, OtherPods others);
  void set_faults(NodeId id, Faults faults);

  void allocate(NodeId id, Allocation allocation);
  Allocation release(NodeId id, RunId run);
  void set_use(NodeId id, RunId run, Use use);

  // Changes an allocation. The change may touch anything but its `use`.
  template <class Change>
  void amend(NodeId id, RunId run, Change change) {
    change(*find_allocation(nodes_[id], run));
    update_supply(nodes_[id]);
  }

  void bind(NodeId id, int block);
  void unbind(NodeId id, int block);
  void set_guaranteed(NodeClassId node_class, bool guaranteed);
  // Returns the class's debt for the caller to change, and marks the class as changed.
  CellDebt& mutable_debt(NodeClassId node_class);

  std::optional<NodeId> find(const std::string& name) const;
  std::optional<NodeClassId> find_node_class(const std::string& key) const;
  const Node& node(NodeId id) const { return nodes_[id]; }
  const std::map<std::string, NodeId>& by_name() const { return by_name_; }
  const IdVector<NodeClassId, NodeClass>& node_classes() const { return node_classes_; }

  // Records that some work may have gained room on the node. `take_freed` returns all such nodes since its last call.
  void mark_freed(NodeId id) { freed_.push_back(id); }
  // Does the same for every node of the class that could be kept free for a guarantee.
  void mark_spare(NodeClassId node_class);
  bool has_freed_capacity() const { return !freed_.empty() || !spare_before_.empty(); }
  std::vector<NodeId> take_freed();

  // Returns the node classes whose supply or debt of cells has changed since the last call.
  std::set<NodeClassId> take_changed_classes();

 private:
  static Allocation* find_allocation(Node& node, RunId run);
  NodeClassId node_class_for(const Machine& machine);
  void update_buckets(Node& node, bool present);
  void update_supply(Node& node);
  void set_free_cells(Node& node, const CellCounts& free_cells);
  void mark_supply_changed(NodeClassId node_class);
  void remove_from_class(Node& node);

  IdVector<NodeId, Node> nodes_;
  std::vector<NodeId> unused_ids_;
  std::map<std::string, NodeId> by_name_;
  IdVector<NodeClassId, NodeClass> node_classes_;
  std::map<std::string, NodeClassId> by_key_;
  std::vector<NodeId> freed_;
  std::map<NodeClassId, CellCounts>
      spare_before_;  // For each class that has changed, the cells that it had spare before.
  std::set<NodeClassId> changed_classes_;
  std::int64_t releases_ = 0;
};

}  // namespace inspan::scheduler
