// What a run asks of the scheduler.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"
#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

// Jobs that are alike, each on a node of its own.
struct Part {
  Resources resources;
  int nodes = 1;
  std::vector<int> ports;  // of the node's own network

  int least_gpus() const { return resources.gpu ? resources.gpu->count.min.value_or(0) : 0; }
  bool has_raised_share = false;  // Its share reserves more time than it asked for.

  const Share* share() const { return resources.gpu && resources.gpu->share ? &*resources.gpu->share : nullptr; }

  // What one of them takes at least, on any node.
  Load least() const;

  friend auto operator<=>(const Part&, const Part&) = default;
};

// Runs with equal demands fit in the same places and wait for the same things.
struct Demand {
  std::vector<Part> parts;
  bool needs_engine = false;
  bool needs_root = false;          // to give it an account of its own and keep it from the cloud's credentials
  std::vector<std::string> fleets;  // empty means any
  std::optional<Within> within;
  bool spread = false;
  bool preemptible = false;
  std::optional<Duration> max_duration;
  std::optional<Duration> stop_duration;
  Sourcing sourcing;
  std::vector<std::string> volumes;  // as in Lease
  bool may_rent = true;
  std::optional<Duration> idle_duration;
  std::optional<Microdollars> worth;  // as in Lease; absent takes any machine
  std::string pod_image;              // empty unless a pod that is made for it can run it
  std::optional<PodWishes> pod;       // it is a pod
  std::vector<std::string> barred;    // These nodes cannot start it.
  std::vector<std::string> avoided;   // These have failed it, the latest last. It goes there only if no other has room.

  static Demand of(const RunSpec& spec, const Account& account, const std::string& project = {});

  bool is_choosy() const { return pod && pod->is_choosy(); }
  int nodes() const;
  const Part& part_of(int job) const;
  Load least() const;

  // When it is gone at the latest, if it starts now.
  Time gone_by(Time now) const;

  friend auto operator<=>(const Demand&, const Demand&) = default;
};

using DemandPtr = std::shared_ptr<const Demand>;

struct ByDemand {
  bool operator()(const DemandPtr& a, const DemandPtr& b) const { return a != b && *a < *b; }
};

struct Request {
  RunId run = 0;
  RunId place = run;  // among its user's runs; an array's elements have the array's
  std::string name;
  std::string project;
  std::string user;
  int priority = 0;
  DemandPtr demand;

  static Request of(const Submission& submission);
};

}  // namespace inspan::scheduler
