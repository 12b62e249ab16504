// Chooses the cheapest machines that hold a set of single jobs. This is bin packing with priced bins, solved greedily.
//
// A job is valued at the price of its cheapest machine. Each step takes the dearest job that is left, fills each of
// that job's choices with other jobs, and buys the choice with the most value for its price. Once few jobs are left, a
// step instead plays each choice out to the end, since the best buy can leave an awkward remainder.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/autoscaler/market.h"

namespace inspan::autoscaler {

// The waiting jobs that have one demand and one project.
struct JobType {
  scheduler::Demand demand;  // The demand has been through `offer_demand`.
  std::string project;
  int count = 0;
  Choices choices;  // The choices, the cheapest first. There is at least one.

  Microdollars alone() const { return choices.front()->offer.price; }
};

// How much more may be rented.
struct Allowance {
  std::map<std::string, int> nodes;          // The number of nodes, by fleet.
  std::map<std::string, Microdollars> cost;  // The hourly cost, for each project that has a limit on it.

  bool covers(const Choice& choice, const std::string& project, int count = 1) const;
  void spend(const Choice& choice, const std::string& project, int count = 1);
};

// One machine to rent, and the jobs that it is meant for.
struct Purchase {
  ChoicePtr choice;
  std::size_t anchor = 0;                         // The index of the job type that the machine was chosen for.
  std::vector<std::pair<std::size_t, int>> jobs;  // Each job type's index, and how many of its jobs the machine holds.
  // The parts of the price that fall on projects with a cost limit, other than the anchor's.
  std::map<std::string, Microdollars> parts;
};

// Returns at most `most` machines. The job types must be in queue order, which decides when the allowance is too small
// for all.
std::vector<Purchase> cover(const std::vector<JobType>& job_types, Allowance allowance, std::size_t most);

}  // namespace inspan::autoscaler
