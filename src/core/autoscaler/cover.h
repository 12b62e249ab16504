// Chooses the cheapest machines that hold a set of single jobs.
//
// A job is valued at the price of its cheapest machine. Each step takes the dearest job that is left, fills each of its
// choices with others, and buys the one with the most value for its price. Once few jobs are left, it instead plays
// each choice out to the end, since the best buy can leave an awkward remainder.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/autoscaler/market.h"

namespace inspan::autoscaler {

// Jobs that are alike.
struct Want {
  scheduler::Demand demand;  // bare
  std::string project;
  int count = 0;
  Choices choices;  // the cheapest first; at least one

  Microdollars alone() const { return choices.front()->offer.price; }
};

struct Allowance {
  std::map<std::string, int> nodes;          // by fleet
  std::map<std::string, Microdollars> cost;  // by project, for those with a limit

  bool covers(const Choice& choice, const std::string& project, int count = 1) const;
  void spend(const Choice& choice, const std::string& project, int count = 1);
};

struct Purchase {
  ChoicePtr choice;
  std::size_t anchor = 0;                         // the want that it was chosen for
  std::vector<std::pair<std::size_t, int>> jobs;  // how many of which
  std::map<std::string, Microdollars> parts;      // of its price, that fall on limited projects other than the anchor's
};

// The wants are in the order of the queue, which decides when the allowance is too small for all.
std::vector<Purchase> cover(const std::vector<Want>& wants, Allowance allowance, std::size_t most);

}  // namespace inspan::autoscaler
