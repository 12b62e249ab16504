// The queue of a pool: the runs that wait for room, and the order in which they get it.
//
// The order is by priority and then by fair share, much as in Slurm. `Ranking` compares, in turn:
//   1. the run's priority, up to its project's max_priority;
//   2. the project's recent usage, least first;
//   3. the user's recent usage, least first, and then the user who has waited longest;
//   4. the run's priority in full, which therefore orders only that user's own runs;
//   5. the run's age.
// Usage changes all the time, so the queue is not kept sorted. Instead runs are grouped, so that a scheduling pass
// (scheduling_pass.h) can rule out many at once:
//
//   Queue
//     ShapeGroup            demands that differ only in cores, memory and time, such as "8 H100s"
//       OwnerQueue          one owner (a user in one project), at one priority
//         EquivalenceClass  one exact demand, such as "8 H100s and 64 cores"; only its first run is ever tried
//           QueueEntry      one run
//
// States of an equivalence class:
// - Woken: it has a new first run, or its nodes or quotas have changed. The next pass tries it.
// - Parked: it did not fit, and is tried again when a node that could hold it gains room. No flag marks this state.
// - Near quota: it is parked, and a quota may be the cause, so a release in its project wakes it too.
// - Over quota: it waits for a quota of its project or user. Free room does not wake it.
// - Infeasible: it would not fit in the empty pool, so it is skipped until the nodes, guarantees or quotas change.
//
// Invariants:
// - One class: every waiting run is in exactly one class, and a class ends with its last run. Its id is then reused.
// - Head: a class's `head` is a copy of the first of its `entries`.
// - One owner queue: every class is in exactly one owner queue, unless it is over quota, when it is in none.
// - Lower bound: a shape group's `need` is no more than that of any of its classes.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "core/scheduler/placement/node_index.h"
#include "core/scheduler/queue/demand.h"
#include "core/scheduler/queue/projects.h"

namespace inspan::scheduler {

// An owner's recent GPU time, with exponential decay. Its half-life is one day.
struct DecayedUsage {
  double past = 0;  // The usage up to `at`, in thousandths of a GPU times milliseconds.
  Time at;
  // What the owner holds now, as Load::weight counts it.
  std::int64_t rate = 0;

  void advance(Time now);

  // Returns the usage with an hour more of what is held now, so that a run counts from the moment it starts.
  double value_at(Time now) const;
  static double look_ahead_charge(std::int64_t weight);
};

// One waiting run. Entries are ordered by age.
struct QueueEntry {
  // See Request::order_id.
  RunId order_id = 0;
  RunId run = 0;
  std::int64_t arrival = 0;  // When the run was queued, by the queue's count of events.

  friend bool operator<(const QueueEntry& a, const QueueEntry& b) {
    return std::pair(a.order_id, a.run) < std::pair(b.order_id, b.run);
  }
};

// One owner's fair-share record in one queue.
struct FairShareAccount {
  int owner = 0;
  DecayedUsage usage;
  // The number of the owner's classes that are waiting.
  int class_count = 0;
  std::int64_t waiting_since = 0;  // When the owner last went from no waiting runs to some, by the count of events.
  // When a run of the owner was last admitted, by the same count.
  std::int64_t last_start = 0;
};

// The least that any job of a run needs of its node. Comparing it with free room is a quick test that rules runs out.
struct Need {
  bool preemptible = false;
  // The kinds of node that suit the run.
  KindMask kinds = kAnyKind;
  int whole_gpus = 0;
  // The part of one GPU's time.
  MilliGpus share;
  Millicores cpus;
  Bytes memory;
  Duration time = Duration::max();  // The longest that the run can stay: its max_duration and stop_duration.

  Time gone_by(Time now) const { return time == Duration::max() ? Time::max() : now + time; }
};

// The waiting runs that have the same owner, priority and demand. They fit in the same places, so if the first does not
// fit, none does.
struct EquivalenceClass {
  // This is false in a slot that no class uses.
  bool live = false;
  bool woken = false;       // The class is to be tried, whether or not any node has gained room.
  bool known = false;       // `need.kinds` and `infeasible` are up to date.
  bool infeasible = false;  // The class would not fit even if everything were free.
  bool over_quota = false;  // The class waits for a quota of its project or user.
  bool near_quota = false;  // The class did not fit, and a quota might be the cause.
  // The owner's index in Queue::accounts.
  int account = 0;
  int owner = 0;
  int priority = 0;
  QueueEntry head;
  std::int64_t tried_epoch = -1;  // The Pool::capacity_epoch at which the class last failed to fit.
  Need need;
  // The least that one run takes over all its nodes, which is what quotas are tested against.
  Load least;
  DemandPtr demand;
  // The key of the class's shape group.
  DemandPtr shape;
  std::set<QueueEntry> entries;
};

// The classes of one shape group that have the same owner and priority. Usage cannot change their order, so they are
// kept sorted.
struct OwnerQueue {
  std::set<std::pair<QueueEntry, int>> eq_classes;  // Each class's head and id, the oldest first.
  std::int64_t tried_epoch = -1;  // The Pool::capacity_epoch at which all these classes were last tried.

  int first() const { return eq_classes.begin()->second; }
};

// The classes whose demands have the same shape. A shape is a demand without its amounts of cores, memory and time, and
// without the nodes that it bars or avoids. If the shape does not fit, no class of the group does.
struct ShapeGroup {
  Need need;  // The least of each amount that any of the group's classes has had.
  std::map<std::pair<int, int>, OwnerQueue>
      owner_queues;  // By owner and priority. Classes that are over quota are left out.
  int class_count = 0;
};

// The waiting runs of one pool, and the fair-share accounts of their owners. The pool owns it.
class Queue {
 public:
  // Both functions return the id of the run's class. After `remove`, that class has ended if the run was its last.
  int add(const Request& request, int owner);
  int remove(const Request& request, int owner);
  std::optional<int> class_of(const Request& request, int owner) const;

  void set_over_quota(int eq_class, bool over_quota);
  void note_start(int eq_class) { accounts_[eq_classes_[eq_class].account].last_start = ++events_; }
  // Adds `weight` to what the owner holds now. A negative weight records a release.
  void charge(int owner, std::int64_t weight, Time now);
  void restore(int owner, double past, Time at);
  // Returns the accounts that have been charged since the last call, for the caller to store.
  std::vector<FairShareAccount> take_charged();

  std::size_t size() const { return size_; }
  std::size_t class_count() const { return by_key_.size(); }
  std::vector<EquivalenceClass>& eq_classes() { return eq_classes_; }
  const std::vector<EquivalenceClass>& eq_classes() const { return eq_classes_; }
  using ShapeGroups = std::map<DemandPtr, ShapeGroup, ByDemand>;
  ShapeGroups& shape_groups() { return shape_groups_; }
  const ShapeGroups& shape_groups() const { return shape_groups_; }
  const std::vector<FairShareAccount>& accounts() const { return accounts_; }

 private:
  using ClassKey = std::tuple<int, int, DemandPtr>;  // A class's owner, priority and demand.
  struct ByKey {
    bool operator()(const ClassKey& a, const ClassKey& b) const;
  };

  int account_for(int owner);
  void join_shape_group(EquivalenceClass& eq_class);
  void leave_owner_queue(int index);
  void enter_owner_queue(int index);

  // The classes, by id. Slots that are not `live` are listed in `free_slots_`.
  std::vector<EquivalenceClass> eq_classes_;
  std::vector<int> free_slots_;
  std::map<ClassKey, int, ByKey> by_key_;
  ShapeGroups shape_groups_;
  std::vector<FairShareAccount> accounts_;
  // The index of each owner's account.
  std::map<int, int> by_owner_;
  std::set<int> charged_;
  std::size_t size_ = 0;
  // The count of runs queued and admitted, which serves as a logical clock.
  std::int64_t events_ = 0;
};

// The order of a queue at one moment. It takes a snapshot of usage and quotas, so a new one is made after each
// admission.
class Ranking {
 public:
  Ranking(const Queue& queue, const ProjectTable& projects, Time now);

  // A class's position in the order at the top of this file. The lower key goes first. Its parts are the negated capped
  // priority, the project's usage, the owner's usage, the owner's `waiting_since`, the negated priority, and the first
  // run's `order_id` and id.
  using SortKey = std::tuple<int, double, double, std::int64_t, int, RunId, RunId>;
  SortKey key(const EquivalenceClass& eq_class) const { return key(eq_class, eq_class.head); }

  bool is_ahead(const EquivalenceClass& a, const EquivalenceClass& b) const { return key(a) < key(b); }
  // Returns whether `a` has the higher priority, which lets it evict the preemptible runs of `b`.
  bool outranks(const EquivalenceClass& a, const EquivalenceClass& b) const {
    return projects.outranks(a.owner, a.priority, b.owner, b.priority);
  }

  // Returns whether `a` has been waiting, with none of its owner's runs started, since before `b` came.
  bool is_senior(const EquivalenceClass& a, const EquivalenceClass& b) const;

  // Returns what the quotas of the class's owner leave, or nothing if the owner has none.
  const std::optional<Load>& headroom(const EquivalenceClass& eq_class) const {
    return snapshots_[eq_class.account].headroom;
  }

  // Returns the runs in the order in which they would start if each fitted in its turn, with infeasible runs at the
  // end. The list stops after `most` runs, or at `last`. The next run of each class in `first` goes before all others.
  std::vector<RunId> projected_order(const std::vector<int>& first, std::size_t most, std::optional<RunId> last) const;

  const ProjectTable& projects;
  const Time now;

 private:
  struct AccountSnapshot {
    double owner_usage = 0;
    int project_id = 0;
    // The project's max_priority.
    int max_rank = 0;
    std::int64_t waiting_since = 0;
    std::optional<Load> headroom;
  };

  SortKey key(const EquivalenceClass& eq_class, const QueueEntry& queue_entry) const {
    const AccountSnapshot& snapshot = snapshots_[eq_class.account];
    return {-std::min(eq_class.priority, snapshot.max_rank),
            project_usage_[snapshot.project_id],
            snapshot.owner_usage,
            snapshot.waiting_since,
            -eq_class.priority,
            queue_entry.order_id,
            queue_entry.run};
  }

  const Queue& queue_;
  std::vector<AccountSnapshot> snapshots_;  // The snapshots, in the order of Queue::accounts.
  std::vector<double> project_usage_;
};

}  // namespace inspan::scheduler
