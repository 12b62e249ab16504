// Counts one service's requests, for its scaling and for people.
#pragma once

#include <array>
#include <deque>

#include "base/os/system.h"
#include "core/policy/replica_scaler.h"
#include "protocol/api/services.h"

namespace inspan::proxy {

class Meter {
 public:
  void on_arrival();
  void on_answer(os::Steady::duration latency);
  void on_departure(bool failed);

  int present() const { return present_; }

  // Begins the next.
  policy::Traffic end_second();
  api::TrafficView last_minute() const;

 private:
  static constexpr int kBucketsPerDoubling = 8;

  struct Second {
    int requests = 0;
    int failures = 0;
    std::array<int, std::size_t{32} * kBucketsPerDoubling> latencies{};  // from a microsecond up
  };

  void integrate();

  Second current_;
  std::deque<Second> past_;
  int present_ = 0;
  os::Steady::duration stayed_{};  // by all requests, in this second
  os::Steady::time_point began_ = os::Steady::now();
  os::Steady::time_point counted_until_ = began_;
};

}  // namespace inspan::proxy
