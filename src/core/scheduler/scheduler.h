// The scheduler is told about nodes, projects and runs, and decides which runs start where and which are evicted. A run
// is a gang of jobs, one on each of its nodes: Slurm would call it a job, and Kubernetes a pod group.
//
// States of a run (`Phase`):
// - Waiting: the run is queued and has no nodes. When it is admitted, it becomes running if its room is free, and
//   nominated if other runs must leave first.
// - Nominated: the run has its nodes, as a pod has a nominated node in Kubernetes, but other runs have yet to leave
//   them. It becomes running when they have left, or waiting if it loses a node.
// - Running: the caller has been told to start the run.
// - Leaving: the run has been evicted. Once its jobs are released, the caller may enqueue it again.
// The scheduler forgets a run when the run is withdrawn, or when its last job is released.
//
// A run is admitted in one of two ways. A project may be guaranteed cells, which are shapes of hardware such as a whole
// node or four linked GPUs (guarantees/cells.h). They form a virtual cluster with a queue of its own, and a run that is
// admitted there is guaranteed. A cell is bound to real hardware only while it is in use. A run that the cluster's own
// queue admits is opportunistic, and may borrow the hardware of idle cells only if it is preemptible.
//
// Invariants:
// - Gang admission: all the jobs of a run get their nodes at once, or none does. They are released one at a time.
// - Two queues: a waiting run is in the cluster's queue, and also in its project's queue if the project's cells could
//   hold it. Admission by either queue removes it from both.
// - Two allocations: a guaranteed job has one allocation in its cell and one on the real node.
// - No early start: a nominated run may overlap the runs that are leaving, but starts only once its room is free.
// - Consent: only a preemptible run is evicted.
// - Holds: what is held for a healing run, or as a spare, goes to no other opportunistic run that is not allowed there.
//   A hold never keeps a guaranteed run from the hardware that it is owed. Healing runs that all lack nodes
//   never keep each other waiting. See holds.cpp.
// - Safety of guarantees: an opportunistic run that is not preemptible goes only where it leaves enough hardware, in
//   the right shapes, to bind all the idle cells at once.
//
// The caller reports what has happened (`set_node`, `enqueue`, `release` and so on), and then calls `next` and carries
// out each Decision until there is none. The server, its plans and explanations, and `inspan simulate` all do so. To
// follow a run, read `next`, then queue/scheduling_pass.h, placement/place.h and run_lifecycle.cpp.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/types/result.h"
#include "core/model/project_policy.h"
#include "core/scheduler/guarantees/cells.h"
#include "core/scheduler/queue/projects.h"
#include "core/scheduler/queue/scheduling_pass.h"

namespace inspan::scheduler {

// Something that the scheduler has decided about one run, and that the caller must carry out.
struct Decision {
  enum class Kind : std::uint8_t {
    start,              // The run starts in `placements`.
    nominate,           // The run has `placements`, and starts once the runs evicted for it have been released.
    cancel_nomination,  // The run has lost its nomination, and is back in the queue.
    evict,              // The run must leave, to make room for `preemptor`.
    rebind              // The run's `job` carries on under `binding`, or without one as opportunistic work.
  };

  Kind kind = Kind::start;
  RunId run;
  std::vector<Placement> placements;  // For `start` and `nominate`, the node and grant of each job.
  RunId preemptor;                    // For `evict`.
  int job = 0;                        // For `rebind`, as is `binding`.
  std::optional<CellBinding> binding;
};

// The scheduler's record of a run that waits or has nodes.
struct RunEntry {
  struct Job {
    std::optional<NodeId> node;  // The node is absent once the job is released.
    // If the job is guaranteed, its cell and which of the cell's nodes it is on.
    std::optional<MemberId> member;
    Load load;  // What the job counts for in quotas and fair share.
  };

  std::shared_ptr<const Request> request;
  OwnerId owner;  // The run's user within its project.
  Phase phase = Phase::waiting;
  bool waits_for_cells = false;  // The run is in its project's queue as well as the cluster's.
  std::vector<Job> jobs;
  // The placements of a nominated run, which are handed over when it starts.
  std::vector<Placement> nominated;
  Load load;  // The sum of the jobs' loads when the run was admitted.
  // When the run reaches its max_duration.
  Time ends = Time::max();
};

// The scheduler is a plain value with no clock, I/O or lock, so only one thread may change it. A copy is a sandbox, in
// which plans and forecasts are tried out.
class Scheduler {
 public:
  // Adds a node, which is not ready at first, or updates one.
  void set_node(const std::string& name, const Hardware& hardware, const std::string& fleet, Time now);
  void set_health(const std::string& name, Health health, Time now);
  void set_faults(const std::string& name, Faults faults, Time now);
  // Sets what cannot be granted on a node: GPU memory that is set aside or that foreign processes hold, and what
  // Kubernetes has given to pods that inspan does not schedule. Call it after each set_node too, which clears both.
  void set_withheld(const std::string& name, std::vector<Withheld> withheld, OtherPods others, Time now);
  // Removes a node, which must have no running jobs.
  void remove_node(const std::string& name, Time now);

  // These two functions check and apply projects' guarantees and quotas. Both fail, and change nothing, if the hardware
  // cannot honour the guarantees.
  Result<> check_projects(std::span<const ProjectPolicy> projects) const;
  Result<> set_projects(std::span<const ProjectPolicy> projects, Time now);

  // Adds a waiting run. It does nothing if the run is known already.
  void enqueue(Request request);

  // Forgets a run that has not started. Repeating the call is safe.
  void withdraw(RunId run, Time now);

  // Holds for a healing run the places that its jobs have or had, in place of its last hold. A place without a node is
  // held only in the project's cells and quotas. The hold ends with `drop_hold`, or when the run is admitted.
  void hold(const Request& request, const std::vector<Placement>& places);
  void drop_hold(RunId run);
  bool is_held(const std::string& node) const;
  // Returns the nodes, or the cells, that are held as the run's spares.
  std::vector<std::string> spares_of(RunId run) const;

  // Records when the run really started. Its max_duration counts from then.
  void on_started(RunId run, Time at);
  // Frees the room of a job that has ended.
  void release(RunId run, int job, Time now);

  // Gives the job back any GPU of its grant that had gone missing on its node. Call it after the node has reported its
  // hardware.
  void regrant(RunId run, int job, const Grant& grant);

  // Allocates the job a port that nothing on its node has. The search begins at a port that `seed` picks.
  std::optional<int> add_port(RunId run, int job, std::uint64_t seed);

  // Returns the next decision that follows from all that the scheduler has been told, or nothing when none is left. The
  // caller may tell it more between calls.
  std::optional<Decision> next(Time now);

  // Returns when `next` should be called even if nothing happens. An event wakes only the runs that it is likely to
  // help, and can miss one where guarantees and backfill reservations interact. So a minute later `next` tries the
  // whole queue again, much as kube-scheduler flushes its unschedulable pods.
  std::optional<Time> review_at() const { return review_at_; }

  // These functions restore stored state. Call them in this order, after setting the nodes. A job that has ended has no
  // placement.
  void restore_project(const ProjectRecord& record);
  void restore_run(Request request, const std::vector<std::optional<Placement>>& jobs, Phase phase, Time since,
                   Time now);
  void restore_usage(const RecentUse& use);

  // These functions return the records that have changed since their last call, for the caller to store.
  std::vector<ProjectRecord> take_changed_projects();
  std::vector<RecentUse> take_changed_usage();

  const Pool& cluster() const { return cluster_; }
  const NodeIndex& node_index() const { return cluster_.node_index; }
  const Cells& cells() const { return cells_; }
  const ProjectTable& projects() const { return projects_; }
  const std::map<RunId, RunEntry>& runs() const { return runs_; }
  const ProjectPolicy* policy_of(const std::string& project) const;

  // Returns the pool of the project's cells, or null if the run may not use them. A run without GPUs leaves the cells
  // alone where nodes without GPUs could take it.
  const Pool* cells_for(const Request& request) const;

 private:
  bool review(Time now);

  // These functions are in run_lifecycle.cpp.
  void queue_for_cells(RunEntry& run_entry);
  void add_to_queues(RunEntry& run_entry);
  void remove_from_queues(RunEntry& run_entry);
  bool admit_guaranteed(ProjectId project_id, Time now);
  void take_spare_gpus(const RunEntry& run_entry, NodeFit& node_fit) const;
  bool admit_opportunistic(Time now);
  void admit(RunEntry& run_entry, const NodeFits& node_fits, std::vector<Placement> placements, Time now);
  void allocate(RunEntry& run_entry, int job, NodeId host, Use use, const Placement& placement, Time since, Time now);
  void allocate_in_cell(RunEntry& run_entry, Allocation allocation, const CellBinding& binding, Time now);
  void count_against_quota(RunEntry& run_entry, Time since);
  void release_job(RunEntry& run_entry, int job, Time now);
  void remove_from_cell(RunEntry& run_entry, int job, Time now);
  void evict(RunEntry& run_entry, RunId preemptor, Time now);
  void drop_nomination(RunEntry& run_entry, Time now);
  void cancel_nomination(RunEntry& run_entry, Time now);
  bool can_start(const RunEntry& run_entry) const;
  void start(RunEntry& run_entry);
  void set_phase(RunEntry& run_entry, Phase phase);
  void wake_quota_waiters(ProjectId project_id);

  // These functions are in holds.cpp.
  void count_hold(RunId run, bool is_spare, OwnerId owner, const Load& load);
  void drop_spares(RunId run);
  void review_spares();
  bool add_spare(Pool& pool, const RunEntry& run_entry);
  bool break_hold_deadlock(Time now);

  // These functions are in guarantees/guarantees.cpp.
  Allotment allotment() const;
  void apply_allotment(const Allotment& cells, Time now);
  void vacate_member(MemberId id, Time now);
  void cancel_plans_on(NodeId node, bool keeps_cells, Time now);
  void reconcile_guarantees(Time now);
  bool restore_binding(const RunEntry& run_entry, const Node& host, const Placement& placement);

  // This function is in guarantees/adoption.cpp.
  void adopt_running(const std::vector<CellId>& new_cells, Time now);

  Pool cluster_;
  Cells cells_;
  ProjectTable projects_;
  std::map<RunId, RunEntry> runs_;
  std::set<RunId> nominated_runs_;
  std::set<RunId> runs_with_spares_;
  // What each hold counts for in its owner's quotas, with the same keys as Pool::holds.
  std::map<std::pair<RunId, bool>, std::pair<OwnerId, Load>> held_quota_;
  bool check_spares_ = false;  // Some run may now get a spare, or no longer need its spares.
  // The decisions that `next` has yet to return.
  std::deque<Decision> decisions_;
  std::set<ProjectId> changed_projects_;
  bool nodes_changed_ = false;      // `next` must work out again which cells and runs the nodes can hold.
  bool check_nominations_ = false;  // Some nominated run may now be able to start.
  bool dirty_ = false;              // Something has happened since the last review was planned.
  std::optional<Time> review_at_;
};

}  // namespace inspan::scheduler
