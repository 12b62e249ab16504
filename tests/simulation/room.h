// Whether a run fits, worked out from the store alone and without the scheduler.
#pragma once

#include <map>
#include <set>
#include <string>

#include "simulation/store.h"

namespace inspan::simulation {

// A sum of grants.
struct Taken {
  Millicores cpus;
  Bytes memory;
  std::map<std::string, std::pair<Bytes, MilliGpus>> gpus;  // by UUID
  std::multiset<int> ports;

  void add(const Grant& grant);

  // What is not inspan's to grant there: GPUs that are set aside or that outsiders have, and other pods' requests.
  void withhold(const Node& node);

  bool within(const Hardware& hardware) const;

  // Whether any GPU that the node has is granted beyond its memory or its time.
  bool overbooks(const Hardware& hardware) const;
};

// By node, for every node.
std::map<std::string, Taken> live_grants(const Store& store);

// The ports of its node that a job asks for. A container that runs alone has a network of its own.
std::set<int> ports_asked(const RunSpec& spec, const Group& group);

// Whether the node is in one of the run's fleets, takes such runs, and has the engine and the volumes that it needs.
bool suits(const Node& node, const Submission& run);

// Whether it fits on the nodes named, beside what is taken from them. Where that is in doubt, the answer is no.
bool has_room(const Store& store, const std::map<std::string, Taken>& nodes, const Submission& run);

// Whether it would fit if every node were empty.
bool feasible(const Store& store, const Submission& run);

// Whether it would fit on machines of one type from that fleet, which may have any three.
bool rentable(const Store& store, const Submission& run, const std::string& fleet);

}  // namespace inspan::simulation
