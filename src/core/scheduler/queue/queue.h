// The queue of a pool: the runs that wait for room, and the order in which they get it.
//
// Waiting runs with the same owner (one user in one project), priority and demand (what they ask for) form an
// equivalence class, or "class" for short. If the first run of a class does not fit, none of its runs does. So a
// scheduling pass (scheduling_pass.h) tries only that run, and only when something has changed that could help it.
//
// States of a class (pool.cpp and scheduling_pass.cpp change them), with the nearest queue of kube-scheduler in
// brackets:
// - Woken (active): a newly queued run is its first, or the nodes or its quotas have changed, so the next pass tries
//   it. It stays woken while its runs fit, and then goes to one of the states below.
// - Parked (unschedulable): it did not fit. It is tried again when a node that could hold it gains room. A class is
//   parked when it is in no other state. If a quota may be why it did not fit (`near_quota`), the end of any job of its
//   project wakes it too.
// - Over quota (gated): it waits for a quota of its project or user. Free room does not wake it, but free quota does.
// - Infeasible: it would not fit even in the empty pool. It is skipped until the nodes, guarantees or quotas change.
//
// Invariants:
// - One class: every waiting run is in exactly one class, and a class ends with its last run. Its id is then reused.
// - Head: a class's `head` is a copy of the first of its `entries`.
// - One owner queue: every class is in exactly one owner queue, unless it is over quota, when it is in none.
// - Lower bound: a shape group's `need` is no more than that of any of its classes.
//
// The order is by priority, then by fair share, then by age, much as in Slurm; `SortKey` defines it. Fair share changes
// all the time, so the queue is not kept sorted. Instead classes are grouped, so that a pass can rule out many at once:
//
//   Queue
//     ShapeGroup            demands that differ only in cores, memory, time and nodes to avoid, such as "8 H100s"
//       OwnerQueue          one owner, at one priority
//         EquivalenceClass  one exact demand, such as "8 H100s and 64 cores"
//           QueueEntry      one run
#pragma once

#include <map>
#include <set>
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

  // Decays `past` up to `now`, and adds what the owner has held since `at`.
  void advance(Time now);

  // Returns the usage with an hour more of what is held now, so that a run counts from the moment it starts.
  double value_at(Time now) const;
  // Returns the usage that holding `weight` for that hour adds.
  static double look_ahead_charge(std::int64_t weight);
};

// One waiting run. Entries are ordered by age.
struct QueueEntry {
  // See Request::order_id.
  RunId order_id;
  RunId run;
  std::int64_t arrival = 0;  // When the run was queued, on the queue's logical clock (Queue::events_).

  friend bool operator<(const QueueEntry& a, const QueueEntry& b) {
    return std::pair(a.order_id, a.run) < std::pair(b.order_id, b.run);
  }
};

// One owner's fair-share record in one queue.
struct FairShareAccount {
  OwnerId owner;
  DecayedUsage usage;
  // The number of the owner's classes that are waiting.
  int class_count = 0;
  std::int64_t waiting_since = 0;  // When the owner last went from no waiting runs to some, on the logical clock.
  // When a run of the owner was last admitted, on the logical clock.
  std::int64_t last_start = 0;
};

// The least that any job of a run needs of its node. Comparing it with free room is a quick test that rules runs out.
struct Need {
  bool preemptible = false;
  // The kinds of node that suit the run.
  KindMask kinds = kAnyKind;
  int whole_gpus = 0;
  // The least part of one GPU's time, which is all of it for a job that takes whole GPUs.
  MilliGpus share;
  Millicores cpus;
  Bytes memory;
  Duration time = Duration::max();  // The longest that the run can stay: its max_duration and stop_duration.

  // Returns the latest time at which the run is gone, if it starts now.
  Time gone_by(Time now) const { return time == Duration::max() ? Time::max() : now + time; }
};

// The waiting runs that have the same owner, priority and demand. They fit in the same places, so if the first does not
// fit, none does.
struct EquivalenceClass {
  // This is false in a slot that no class uses.
  bool live = false;
  bool woken = false;              // The class is to be tried, whether or not any node has gained room.
  bool feasibility_known = false;  // `need.kinds` and `infeasible` are up to date.
  bool infeasible = false;         // The class would not fit even if everything were free.
  bool over_quota = false;         // The class waits for a quota of its project or user.
  bool near_quota = false;         // The class did not fit, and a quota might be the cause.
  bool heals = false;              // The class is that of one run, which heals.
  AccountId account;
  OwnerId owner;
  int priority = 0;
  QueueEntry head;  // The first run, which is the only one that a pass tries.
  // The Pool::capacity_epoch at which the class last failed to fit. A parked class is tried at most once in an epoch.
  std::int64_t tried_epoch = -1;
  Need need;
  // The least that one run takes over all its nodes, which is what quotas are tested against.
  Load least;
  DemandPtr demand;
  // The key of the class's shape group.
  DemandPtr shape;
  std::set<QueueEntry> entries;
};

using EquivalenceClasses = IdVector<EqClassId, EquivalenceClass>;

// The classes of one shape group that have the same owner and priority. Usage cannot change their order, so they are
// kept sorted.
struct OwnerQueue {
  std::set<std::pair<QueueEntry, EqClassId>> eq_classes;  // Each class's head and id, the oldest first.
  std::int64_t tried_epoch = -1;  // The Pool::capacity_epoch at which all these classes were last tried.

  EqClassId first() const { return eq_classes.begin()->second; }
};

// The classes whose demands have the same shape. A shape is a demand without its amounts of cores, memory and time, and
// without the nodes that it bars or avoids. If the shape does not fit, no class of the group does.
struct ShapeGroup {
  Need need;  // The least of each amount that any of the group's classes has had.
  // The owner queues, by owner and priority. Classes that are over quota are left out.
  std::map<std::pair<OwnerId, int>, OwnerQueue> owner_queues;
  int class_count = 0;
};

// The waiting runs of one pool, and the fair-share accounts of their owners. The pool owns it.
class Queue {
 public:
  // Both functions return the id of the run's class. After `remove`, that class has ended if the run was its last.
  EqClassId add(const Request& request, OwnerId owner);
  EqClassId remove(const Request& request, OwnerId owner);
  std::optional<EqClassId> class_of(const Request& request, OwnerId owner) const;

  void set_over_quota(EqClassId eq_class, bool over_quota);
  // Records that a run of the class has been admitted; see Ranking::is_senior.
  void note_start(EqClassId eq_class) { accounts_[eq_classes_[eq_class].account].last_start = ++events_; }
  // Adds `weight` to what the owner holds now. A negative weight records a release.
  void charge(OwnerId owner, std::int64_t weight, Time now);
  // Sets the owner's usage from its stored record.
  void restore(OwnerId owner, double past, Time at);
  // Returns the accounts that have been charged since the last call, for the caller to store.
  std::vector<FairShareAccount> take_charged();

  std::size_t size() const { return size_; }
  std::size_t class_count() const { return by_key_.size(); }
  EquivalenceClasses& eq_classes() { return eq_classes_; }
  const EquivalenceClasses& eq_classes() const { return eq_classes_; }
  using ShapeGroups = std::map<DemandPtr, ShapeGroup, ByDemand>;
  ShapeGroups& shape_groups() { return shape_groups_; }
  const ShapeGroups& shape_groups() const { return shape_groups_; }
  const IdVector<AccountId, FairShareAccount>& accounts() const { return accounts_; }

 private:
  // What the runs of one class have in common.
  struct ClassKey {
    OwnerId owner;
    int priority = 0;
    DemandPtr demand;

    bool operator<(const ClassKey& other) const;
  };

  AccountId account_for(OwnerId owner);
  void join_shape_group(EquivalenceClass& eq_class);
  void leave_owner_queue(EqClassId class_id);
  void enter_owner_queue(EqClassId class_id);

  // The classes, by id. Slots that are not `live` are listed in `free_slots_`.
  EquivalenceClasses eq_classes_;
  std::vector<EqClassId> free_slots_;
  std::map<ClassKey, EqClassId> by_key_;
  ShapeGroups shape_groups_;
  IdVector<AccountId, FairShareAccount> accounts_;
  std::map<OwnerId, AccountId> by_owner_;
  std::set<AccountId> charged_;  // The accounts that `take_charged` has yet to return.
  std::size_t size_ = 0;
  // The count of runs queued and admitted, which serves as a logical clock.
  std::int64_t events_ = 0;
};

// A run's position in the queue. The fields are compared in turn, and the run with the lower key goes first.
struct SortKey {
  bool is_ordinary = true;  // A run that heals goes before all others.
  // The run's priority up to its project's max_priority. It is negated, so that the highest priority goes first.
  int negated_capped_priority = 0;
  double project_usage = 0;  // The recent usage of the run's project, which is the sum of its owners' usage.
  double owner_usage = 0;    // The recent usage of the run's owner; see DecayedUsage.
  // Among owners with equal usage, the one that has had runs waiting for the longest goes first.
  std::int64_t owner_waiting_since = 0;
  // The run's priority in full, negated. Owners never tie on the field above, so it orders only one owner's runs.
  int negated_priority = 0;
  RunId order_id;  // The older run goes first; see Request::order_id.
  RunId run;       // The children of one array share an `order_id`, and go in the order in which they were made.

  friend auto operator<=>(const SortKey&, const SortKey&) = default;
};

// The order of a queue at one moment. It takes a snapshot of usage and quotas, so a new one is made after each
// admission.
class Ranking {
 public:
  Ranking(const Queue& queue, const ProjectTable& projects, Time now);

  // Returns the position of the class's first run.
  SortKey key(const EquivalenceClass& eq_class) const { return key(eq_class, eq_class.head); }

  bool is_ahead(const EquivalenceClass& a, const EquivalenceClass& b) const { return key(a) < key(b); }
  // Returns whether `a` has the higher priority, which lets it evict the preemptible runs of `b`.
  bool outranks(const EquivalenceClass& a, const EquivalenceClass& b) const {
    return projects.outranks(a.owner, a.priority, b.owner, b.priority);
  }

  // Returns whether `a` has been waiting, with none of its owner's runs started, since before `b` came. Such a class
  // may get a backfill reservation against `b` even though it is behind, so that fair share cannot starve a large run.
  bool is_senior(const EquivalenceClass& a, const EquivalenceClass& b) const;

  // Returns what the quotas of the class's owner leave, or nothing if the owner has none.
  const std::optional<Load>& headroom(const EquivalenceClass& eq_class) const {
    return snapshots_[eq_class.account].headroom;
  }

  // Returns the runs in the order in which they would start if each fitted in its turn, with infeasible runs at the
  // end. The list stops after `most` runs, or at `last`. The next run of each class in `first` goes before all others.
  std::vector<RunId> projected_order(const std::vector<EqClassId>& first, std::size_t most,
                                     std::optional<RunId> last) const;

  const ProjectTable& projects;
  const Time now;

 private:
  struct AccountSnapshot {
    double owner_usage = 0;
    ProjectId project_id;
    int max_priority = 0;  // The project's limit.
    std::int64_t waiting_since = 0;
    std::optional<Load> headroom;
  };

  SortKey key(const EquivalenceClass& eq_class, const QueueEntry& queue_entry) const {
    const AccountSnapshot& snapshot = snapshots_[eq_class.account];
    return {.is_ordinary = !eq_class.heals,
            .negated_capped_priority = -std::min(eq_class.priority, snapshot.max_priority),
            .project_usage = project_usage_[snapshot.project_id],
            .owner_usage = snapshot.owner_usage,
            .owner_waiting_since = snapshot.waiting_since,
            .negated_priority = -eq_class.priority,
            .order_id = queue_entry.order_id,
            .run = queue_entry.run};
  }

  const Queue& queue_;
  IdVector<AccountId, AccountSnapshot> snapshots_;
  IdVector<ProjectId, double> project_usage_;
};

}  // namespace inspan::scheduler
