// How many replicas a service's traffic calls for. What was not measured never scales it down.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "core/model/service.h"

namespace inspan::policy {

// One second's.
struct Traffic {
  double requests = 0;
  double in_flight = 0;               // on average, with those that wait
  std::optional<double> gpu_percent;  // summed over the ready replicas, each of its own grant
};

struct Resize {
  int count = 0;
  std::string why;
};

struct Need {
  bool is_called = false;  // a request is waiting or in flight
  bool is_alone = true;    // no other group has replicas
};

class Scaler {
 public:
  explicit Scaler(Time now) : began_(now) {}

  void on_second(const Traffic& traffic);

  // Absent while `count` will do. A change starts the delays.
  std::optional<Resize> resize(const ReplicaGroup& group, int count, Need need, Time now);

 private:
  std::deque<Traffic> seconds_;  // the latest first
  Time began_;
  std::map<std::string, Time> changed_at_;  // by group
};

}  // namespace inspan::policy
