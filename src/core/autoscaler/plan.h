// The autoscaler's plan: which machines to rent, and which of those that are there or booting are needed.
//
// A copy of the scheduler is given the machines that are booting. More machines are chosen for the runs that then still
// wait, and are given to the copy too. A machine on which the copy starts nothing is not rented. So the autoscaler
// needs no second model of the queue, quotas and guarantees.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/autoscaler/cover.h"
#include "core/scheduler/scheduler.h"

namespace inspan::autoscaler {

struct BootingNode {
  std::string node;
  std::string fleet;
  Hardware hardware;
};

struct VolumePlace {
  Site site;
  std::string holder;  // The node that has the volume, if any.
};

// The runs for which a fleet rents nothing until an administrator resumes it.
struct Suspension {
  std::string user;  // Empty means everyone.
  RunId run;         // 0 means all of that user's runs.
  std::string reason;

  bool covers(const scheduler::Request& request) const {
    return user.empty() || (user == request.user && (!run.is_set() || run == request.order_id));
  }
};

// A copy of all that a plan depends on, but for the market.
struct PlanInput {
  scheduler::Scheduler sandbox;
  std::vector<BootingNode> booting_nodes;
  // The nodes that are not ready but count as ready, such as those that have only just gone silent.
  std::vector<std::string> expected;
  std::map<std::string, int> room;            // How many more nodes each fleet may have.
  std::map<std::string, std::string> payers;  // The project that each rented node was rented for.
  // For an array's waiting child run, how many more children could run with it.
  std::map<RunId, int> upcoming_children;
  std::map<std::string, VolumePlace> volumes;  // The volumes that are ready.
  // The run whose placements the plan is to report.
  std::optional<RunId> previewed;
  std::map<std::string, std::vector<Suspension>> suspensions;  // The suspensions of each fleet.
};

// One machine to rent.
struct Launch {
  std::string fleet;
  InstanceSpec instance_spec;
  std::string project;
  std::optional<Duration> idle_duration;
  std::vector<RunId> runs;
  std::optional<Microdollars> max_price;  // The highest price to accept, as in Instance.
};

struct Plan {
  std::vector<Launch> launches;
  std::set<std::string> needed;          // The nodes on which a waiting run is to start.
  std::map<RunId, std::string> awaited;  // For each run that is to start on booting nodes, one of those nodes.
  // The reason, for each run that a fleet could hold but that nothing is rented for.
  std::map<RunId, std::string> why_not_rented;
  std::vector<RunId> stuck;          // The waiting runs for which no machine is coming.
  std::set<std::string> in_the_way;  // The nodes whose place in their fleet, or whose volume, another machine needs.
  std::set<std::string> to_drain;    // The busy nodes whose places in their fleet a gang needs.
  std::vector<Placement> previewed;  // Where the input's `previewed` run would start.
  bool unfinished = false;           // There was too much for one plan, so another should follow.
};

Plan plan(PlanInput plan_input, const Market& market, Time now);

}  // namespace inspan::autoscaler
