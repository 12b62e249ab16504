// Measures one service's requests, for its autoscaling and for display.
#pragma once

#include <array>
#include <deque>

#include "base/os/system.h"
#include "core/policy/replica_scaler.h"
#include "protocol/api/services.h"

namespace inspan::proxy {

class TrafficMeter {
 public:
  void on_arrival();
  void on_response(os::Steady::duration latency);
  void on_departure(bool failed);

  // Returns the number of requests that are in flight or wait for a replica.
  int active_requests() const { return active_requests_; }

  // Returns the traffic of the second that has just ended, and begins the next second.
  policy::Traffic end_second();
  api::TrafficView last_minute() const;

 private:
  static constexpr int kBucketsPerDoubling = 8;

  struct Second {
    int requests = 0;
    int failures = 0;
    // A logarithmic histogram that starts at one microsecond.
    std::array<int, std::size_t{32} * kBucketsPerDoubling> latencies{};
  };

  void integrate();

  Second current_;
  std::deque<Second> past_;
  int active_requests_ = 0;
  os::Steady::duration request_time_{};  // The time that all requests together have been active in this second.
  os::Steady::time_point began_ = os::Steady::now();
  os::Steady::time_point counted_until_ = began_;
};

}  // namespace inspan::proxy
