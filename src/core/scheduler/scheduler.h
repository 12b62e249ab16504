// The scheduler: it is told of nodes, projects and runs, and decides who starts where and who must leave. The server,
// its plans and explanations, and `inspan simulate` all use this one class. It is a value, and a copy is a sandbox.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/types/result.h"
#include "core/model/terms.h"
#include "core/scheduler/guarantees/cells.h"
#include "core/scheduler/queue/projects.h"
#include "core/scheduler/queue/scheduling_pass.h"

namespace inspan::scheduler {

struct Decision {
  enum class Kind : std::uint8_t {
    start,    // in `placements`
    claim,    // it has those, and starts once the runs evicted for it have been released
    unclaim,  // it has lost them again, and is back in the queue
    evict,    // it must leave, for `other`
    reseat    // its `job` carries on in `seat`, or without one as open work
  };

  Kind kind = Kind::start;
  RunId run = 0;
  std::vector<Placement> placements;
  RunId other = 0;
  int job = 0;
  std::optional<Seat> seat;
};

// A run that waits or has room.
struct Stay {
  struct Job {
    std::optional<NodeId> node;  // absent once it is released
    std::optional<MemberId> member;
    Load load;
  };

  std::shared_ptr<const Request> request;
  int owner = 0;
  Phase phase = Phase::waiting;
  bool in_cells = false;  // waits for its project's cells too
  std::vector<Job> jobs;
  std::vector<Placement> claimed;
  Load load;
  Time ends = Time::max();
};

class Scheduler {
 public:
  // A new node is paused. One that is removed must have no running jobs.
  void set_node(const std::string& name, const Hardware& hardware, const std::string& fleet, Time now);
  void set_health(const std::string& name, Health health, Time now);
  void set_faults(const std::string& name, Faults faults, Time now);
  // After each set_node too.
  void set_withheld(const std::string& name, std::vector<Withheld> withheld, OtherPods others, Time now);
  void remove_node(const std::string& name, Time now);

  // Fails, and changes nothing, if the hardware cannot honour the guarantees.
  Result<> check_projects(std::span<const ProjectTerms> projects) const;
  Result<> set_projects(std::span<const ProjectTerms> projects, Time now);

  void enqueue(Request request);

  // Of a run that has not started. Safe to repeat.
  void withdraw(RunId run, Time now);

  // Its max_duration counts from here.
  void on_started(RunId run, Time at);
  void release(RunId run, int job, Time now);

  // After its node has said what it has: the job gets back any GPU of its grant that had gone missing there.
  void regrant(RunId run, int job, const Grant& grant);

  // Books for the job a port that nothing on its node has: the first from a place that `seed` picks.
  std::optional<int> add_port(RunId run, int job, std::uint64_t seed);

  // What follows from all it has been told, one decision at a time. The caller may tell it more in between.
  std::optional<Decision> next(Time now);

  // An event wakes only the runs that it is likely to help. Where guarantees and holds interlock it can miss one, so a
  // minute later the whole queue is looked at again, by the first call of `next` from this time on.
  std::optional<Time> review_at() const { return review_at_; }

  // In this order, after the nodes. A job that has ended has no placement.
  void restore_project(const ProjectRecord& record);
  void restore_run(Request request, const std::vector<std::optional<Placement>>& jobs, Phase phase, Time since,
                   Time now);
  void restore_use(const RecentUse& use);

  // What has changed of those since the last call.
  std::vector<ProjectRecord> take_projects();
  std::vector<RecentUse> take_uses();

  const Pool& cluster() const { return cluster_; }
  const Books& books() const { return cluster_.books; }
  const Cells& cells() const { return cells_; }
  const Teams& teams() const { return teams_; }
  const std::map<RunId, Stay>& stays() const { return stays_; }
  const ProjectTerms* terms_of(const std::string& project) const;

  // The project's cells, if the run may use them. One without GPUs leaves them alone where other nodes can take it.
  const Pool* cells_for(const Request& request) const;

 private:
  bool review(Time now);

  // In placing.cpp.
  void queue_for_cells(Stay& stay);
  void queue(Stay& stay);
  void unqueue(Stay& stay);
  bool admit_guaranteed(int team, Time now);
  void widen(const Stay& stay, Spot& spot) const;
  bool admit_open(Time now);
  void admit(Stay& stay, const Spots& spots, std::vector<Placement> placements, Time now);
  void book(Stay& stay, int job, NodeId host, Use use, const Placement& placement, Time since, Time now);
  void book_in_cell(Stay& stay, Tenant tenant, const Seat& seat, Time now);
  void hold(Stay& stay, Time since);
  void release_job(Stay& stay, int job, Time now);
  void unseat(Stay& stay, int job, Time now);
  void evict(Stay& stay, RunId other, Time now);
  void drop_claim(Stay& stay, Time now);
  void unclaim(Stay& stay, Time now);
  bool is_clear(const Stay& stay) const;
  void start(Stay& stay);
  void set_phase(Stay& stay, Phase phase);
  void wake_limited(int team);

  // In guarantees.cpp.
  Allotment allotment() const;
  void install(const Allotment& cells, Time now);
  void vacate(MemberId id, Time now);
  void disturb(NodeId node, bool keeps_cells, Time now);
  void keep_guarantees(Time now);
  bool restore_seat(const Stay& stay, const Node& host, const Placement& placement);

  // In adoption.cpp.
  void adopt_running(const std::vector<std::int64_t>& new_cells, Time now);

  Pool cluster_;
  Cells cells_;
  Teams teams_;
  std::map<RunId, Stay> stays_;
  std::set<RunId> claims_;
  std::deque<Decision> decisions_;
  std::set<int> changed_teams_;
  bool nodes_changed_ = false;
  bool claims_due_ = false;
  bool stirred_ = false;  // since the last review was planned
  std::optional<Time> review_at_;
};

}  // namespace inspan::scheduler
