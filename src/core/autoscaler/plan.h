// Which machines to rent, and which of those that are there or coming are needed.
//
// A copy of the scheduler is given the machines that are booting. Machines are chosen for the runs that then still
// wait, and are given to it too. One on which it starts nothing is not rented, so queue, limits and guarantees have no
// second model here.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/autoscaler/cover.h"
#include "core/scheduler/scheduler.h"

namespace inspan::autoscaler {

struct Coming {
  std::string node;
  std::string fleet;
  Hardware hardware;
};

struct VolumePlace {
  Site site;
  std::string holder;  // the node that has it, if any
};

// A fleet rents nothing for these runs until an administrator resumes it.
struct Suspension {
  std::string user;  // Empty means everyone.
  RunId run = 0;     // 0 means all of that user's.
  std::string reason;

  bool covers(const scheduler::Request& request) const {
    return user.empty() || (user == request.user && (run == 0 || run == request.place));
  }
};

struct Situation {
  scheduler::Scheduler sandbox;
  std::vector<Coming> coming;
  std::vector<std::string> expected;           // nodes that have only just gone silent
  std::map<std::string, int> room;             // by fleet: how many more nodes it may have
  std::map<std::string, std::string> payers;   // by rented node: the project that it was rented for
  std::map<RunId, int> followers;              // of an array's waiting element: how many more could run with it
  std::map<std::string, VolumePlace> volumes;  // those that are ready
  std::optional<RunId> watched;
  std::map<std::string, std::vector<Suspension>> suspensions;  // by fleet
};

struct Launch {
  std::string fleet;
  Lease lease;
  std::string project;
  std::optional<Duration> idle_duration;
  std::vector<RunId> runs;
  std::optional<Microdollars> max_price;  // as in Rental
};

struct Plan {
  std::vector<Launch> launches;
  std::set<std::string> needed;             // nodes on which a waiting run is to start
  std::map<RunId, std::string> awaited;     // one of those that is coming
  std::map<RunId, std::string> hindrances;  // why nothing is rented for a run that a fleet could hold
  std::vector<RunId> stuck;                 // waiting runs for which nothing is coming
  std::set<std::string> in_the_way;         // nodes whose place in their fleet, or whose volume, another needs
  std::set<std::string> to_drain;           // busy nodes whose places a gang needs
  std::vector<Placement> watched;           // where that run would start
  bool unfinished = false;                  // there was too much for one pass
};

Plan plan(Situation situation, const Market& market, Time now);

}  // namespace inspan::autoscaler
