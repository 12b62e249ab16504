// What a run asks of the scheduler: its demand, and whose run it is.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"
#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

// One group of a run's jobs. The jobs are alike, and each is on a node of its own.
struct DemandPart {
  Resources resources;
  int nodes = 1;
  std::vector<int> ports;  // The ports that each job needs on the node's own network.

  int least_gpus() const { return resources.gpu ? resources.gpu->count.min.value_or(0) : 0; }
  bool has_raised_share = false;  // The share reserves more time than the user asked for.

  const Share* share() const { return resources.gpu && resources.gpu->share ? &*resources.gpu->share : nullptr; }

  // Returns the least that one of the jobs takes, on any node.
  Load least() const;

  friend auto operator<=>(const DemandPart&, const DemandPart&) = default;
};

// All that decides where a run fits. Runs with equal demands fit in the same places and wait for the same things.
struct Demand {
  std::vector<DemandPart> parts;
  // The run needs a container engine.
  bool needs_engine = false;
  // The agent must be root, to give the job an account of its own and keep it from the cloud's credentials.
  bool needs_root = false;
  std::vector<std::string> fleets;  // An empty list allows any fleet.
  std::optional<Locality> within;
  bool spread = false;
  bool preemptible = false;
  std::optional<Duration> max_duration;
  std::optional<Duration> stop_duration;
  OfferConstraints sourcing;
  std::vector<std::string> volumes;  // The named volumes, each as PROJECT/NAME.
  bool may_rent = true;
  std::optional<Duration> idle_duration;
  // The run keeps off rented machines whose InstanceSpec::worth is above this, or above twice this if they are busy.
  // Without it, the run takes any machine.
  std::optional<Microdollars> worth;
  std::string pod_image;              // The image is empty unless a pod that is made for the run can run it.
  std::optional<PodConstraints> pod;  // This is set if the run is a Kubernetes pod.
  std::vector<std::string> barred;    // The nodes that cannot start the run.
  // The nodes that have failed the run, the latest last. The run goes there only if no other node has room.
  std::vector<std::string> avoided;
  int max_nodes = 0;  // If this is above `nodes()`, the run takes as many nodes as fit, up to this many.
  int spares = 0;
  // The node that each job had in the last attempt, or an empty name. A job goes back there if it fits.
  std::vector<std::string> preferred;
  RunId healing;  // The run's own id while it heals. It then goes ahead of the queue, and may use what is held for it.

  static Demand of(const RunSpec& spec, const Account& account, const std::string& project = {});

  bool is_node_specific() const { return pod && pod->is_node_specific(); }
  int nodes() const;  // Returns the least number of nodes.
  int most_nodes() const { return std::max(nodes(), max_nodes); }
  bool is_gang() const { return most_nodes() > 1; }
  bool prefers(const std::string& node) const { return std::ranges::find(preferred, node) != preferred.end(); }
  const DemandPart& part_of(int job) const;
  // Returns the least that the whole run takes, over all its nodes.
  Load least() const;

  // Returns the latest time at which the run is gone, if it starts now.
  Time gone_by(Time now) const;

  friend auto operator<=>(const Demand&, const Demand&) = default;
};

using DemandPtr = std::shared_ptr<const Demand>;

// Orders pointers to demands by the demands themselves.
struct ByDemand {
  bool operator()(const DemandPtr& a, const DemandPtr& b) const { return a != b && *a < *b; }
};

// A run as it is given to the scheduler.
struct Request {
  RunId run;
  // The id that orders the run by age. A child run has its parent's id, so that an array keeps its position.
  RunId order_id = run;
  std::string name;
  std::string project;
  std::string user;
  int priority = 0;
  DemandPtr demand;

  static Request of(const Submission& submission);
};

}  // namespace inspan::scheduler
