// The ledger: what each node has, who has what of it, and an index for finding room.
//
// The cluster has one. So has each project with guarantees, in which the nodes are its cells.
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
#include "core/scheduler/placement/node_kind.h"

namespace inspan::scheduler {

using NodeId = int;

// A bit for each kind of node. Past 64 kinds some share a bit, so that a mask may name more than it should.
using KindMask = std::uint64_t;
inline constexpr KindMask kAnyKind = ~KindMask{0};

constexpr KindMask kind_bit(int shelf) {
  return KindMask{1} << (shelf % 64);
}

enum class Health : std::uint8_t {
  open,
  paused,  // takes no work just now, but is expected back
  gone     // lost or draining
};

enum class Phase : std::uint8_t {
  waiting,
  claimed,  // placed, and waiting for runs to leave
  running,
  leaving  // evicted; its room may have been claimed already
};

// One job on its node.
struct Tenant {
  RunId run = 0;
  int job = 0;
  Use use;
  boost::container::small_vector<int, 2> ports;
  int owner = 0;  // in Teams
  int priority = 0;
  bool preemptible = false;
  bool seated = false;  // in a bound cell, which answers for it
  Phase phase = Phase::running;
  std::int64_t weight = 0;  // of its whole run
  std::int64_t charge = 0;  // its own, as its owner's recent use counts it
  Time since;
  Time ends = Time::max();  // by its max_duration

  bool is_firm() const { return !seated && !preemptible; }
  bool is_borrower() const { return !seated && preemptible; }
};

// Memory of one GPU that cannot be granted: all of one that is set aside, or what outsiders hold.
struct Withheld {
  int position = 0;
  Bytes memory;
  bool slight = false;  // as a desktop's, which is kept from shares but lets the GPU be granted whole
  std::string cause;

  friend bool operator==(const Withheld&, const Withheld&) = default;
};

// Why a node cannot run jobs. A cause is empty where there is none.
struct Faults {
  std::string of_node;        // This only explains the node's `Health`.
  std::string of_containers;  // This keeps jobs that need a container engine off the node.

  friend bool operator==(const Faults&, const Faults&) = default;
};

struct Node {
  NodeId id = 0;
  int shelf = -1;  // none once it is removed
  Health health = Health::paused;
  const Kind* kind = nullptr;  // its shelf keeps it
  Bytes memory;                // exactly
  GpuMask whole = 0;           // of `free`
  Room free;
  std::vector<Tenant> tenants;
  std::vector<int> bound;  // the blocks that cells are bound to
  Room firm;               // what neither those cells nor firm tenants have; kept only where there are guarantees
  Counts offer{};          // the cells that this holds, while the node is open
  std::string name;
  std::string rack;
  std::shared_ptr<const Hardware> hardware;
  std::int64_t last_release = 0;   // counts the releases of all nodes
  std::vector<Withheld> withheld;  // `free` has none of it, but for what is slight
  OtherPods others;                // nor of that
  Faults faults;

  bool open() const { return health == Health::open; }
  Load available() const;  // of a shared GPU, the smaller of what is left of its memory and its time
  const Tenant* tenant(RunId run) const;
  bool has_port(int port) const;
  Use withheld_use() const;
  Bytes slightly_withheld(int position) const;
};

// The nodes of one kind.
struct Shelf {
  using Bucket = std::set<std::pair<Millicores, NodeId>>;  // open nodes, by free cores

  std::shared_ptr<const Kind> kind;
  std::set<NodeId> nodes;
  std::vector<Bucket> by_whole_gpus;
  std::map<int, Bucket> by_remainder;  // the free thousandths of the memory of a GPU that is partly taken

  bool guaranteed = false;  // some project has cells of this kind; only then is the rest kept
  Stock stock;
  Debt debt;
  std::vector<std::set<NodeId>> offering;  // by level
};

class Books {
 public:
  // Adds the node, paused, or changes what it is. Tenants stay, on those of their GPUs that it still has; it must have
  // no bound cell if its kind or rack changes. Nothing is withheld there afterwards.
  NodeId set_node(const std::string& name, const Machine& machine, const std::string& rack);
  void remove(NodeId id);
  void set_health(NodeId id, Health health);
  void set_withheld(NodeId id, std::vector<Withheld> withheld, OtherPods others);
  void set_faults(NodeId id, Faults faults);

  void book(NodeId id, Tenant tenant);
  Tenant release(NodeId id, RunId run);
  void set_use(NodeId id, RunId run, Use use);

  // For a change to anything but its use.
  template <class Change>
  void amend(NodeId id, RunId run, Change change) {
    change(*find_tenant(nodes_[id], run));
    restock(nodes_[id]);
  }

  void bind(NodeId id, int block);
  void unbind(NodeId id, int block);
  void set_guaranteed(int shelf, bool guaranteed);
  Debt& debt_of(int shelf);

  std::optional<NodeId> find(const std::string& name) const;
  std::optional<int> find_shelf(const std::string& key) const;
  const Node& node(NodeId id) const { return nodes_[id]; }
  const std::map<std::string, NodeId>& by_name() const { return by_name_; }
  const std::vector<Shelf>& shelves() const { return shelves_; }

  // The nodes on which some work may have gained room since the last call.
  void mark_freed(NodeId id) { freed_.push_back(id); }
  void mark_spare(int shelf);  // every node of it that could be held back for a guarantee
  bool has_news() const { return !freed_.empty() || !unbalanced_.empty(); }
  std::vector<NodeId> take_freed();

  // The shelves whose stock or debt has changed since the last call.
  std::set<int> take_restocked();

 private:
  static Tenant* find_tenant(Node& node, RunId run);
  int shelf_for(const Machine& machine);
  void index(Node& node, bool present);
  void restock(Node& node);
  void set_offer(Node& node, const Counts& offer);
  void touch(int shelf);
  void take_off_shelf(Node& node);

  std::vector<Node> nodes_;
  std::vector<NodeId> unused_ids_;
  std::map<std::string, NodeId> by_name_;
  std::vector<Shelf> shelves_;
  std::map<std::string, int> by_key_;
  std::vector<NodeId> freed_;
  std::map<int, Counts> unbalanced_;  // shelves that have changed, and what they had spare before
  std::set<int> restocked_;
  std::int64_t releases_ = 0;
};

}  // namespace inspan::scheduler
