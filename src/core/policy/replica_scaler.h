// The horizontal autoscaler of a service: how many replicas its traffic calls for. A period that was not measured never
// scales a service down.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "core/model/service.h"

namespace inspan::policy {

// A service's traffic in one second.
struct Traffic {
  double requests = 0;
  double in_flight = 0;  // The mean number of requests in flight, including those that wait.
  // GPU utilisation summed over the ready replicas, each as a percentage of its own grant.
  std::optional<double> gpu_percent;
};

struct Resize {
  int count = 0;
  std::string why;
};

struct ScalingContext {
  bool has_requests = false;  // A request is waiting or in flight.
  bool is_only_group = true;  // No other group has replicas.
};

// Keeps one service's recent traffic, and compares its mean over the scaling window with the target. The proxy owns it.
class ReplicaScaler {
 public:
  explicit ReplicaScaler(Time now) : began_(now) {}

  void on_second(const Traffic& traffic);

  // Returns the group's new number of replicas, or nothing while `count` will do. A change restarts the scaling delays.
  std::optional<Resize> resize(const ReplicaGroup& group, int count, ScalingContext context, Time now);

 private:
  std::deque<Traffic> seconds_;  // The latest second is first.
  Time began_;
  std::map<std::string, Time> changed_at_;  // By group.
};

}  // namespace inspan::policy
