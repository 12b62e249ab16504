// A running attempt of a replica: the tunnel to it, its probes, and whether it can be given a request.
#pragma once

#include <memory>
#include <vector>

#include "server/proxy/proxy.h"
#include "server/proxy/tunnel.h"

namespace inspan::proxy {

// The proxy's state for one replica. It reports to the control loop when the replica is ready, has failed or is
// drained. Its `ProxiedService` owns it, and only the proxy's thread may use it.
class Replica : public std::enable_shared_from_this<Replica> {
 public:
  // `on_usable` is called whenever the replica may have become usable.
  Replica(net::Loop& loop, const Hooks& hooks, ReplicaInfo info, net::Callback on_usable);

  void connect_tunnel();
  void update(const ReplicaInfo& info);

  // Records that the replica is no longer running. Its requests in flight may still end well, so the tunnel is closed
  // after the last of them.
  void retire();

  // Enforces the timeouts for starting, failing and draining. It is called once a second.
  void tick(Duration drain_timeout);

  // Returns the GPU use that the store has answered since the last call, if any, and asks the store again.
  std::optional<double> busy_gpus();

  bool is_usable() const;
  const ReplicaInfo& info() const { return info_; }
  const std::shared_ptr<Tunnel>& tunnel() const { return tunnel_; }
  int in_flight() const { return in_flight_; }
  void describe(api::ReplicaView& view) const;

  void on_request_begun() { ++in_flight_; }
  void on_request_ended();
  void on_connection_refused();

 private:
  class ProbeAttempt;

  // The state of one health check. The first check only tests that the port accepts a connection, and each other check
  // is a probe.
  struct Check {
    explicit Check(net::Loop& loop) : timer(loop) {}

    std::optional<Probe> probe;
    std::size_t number = 0;
    net::Timer timer;
    int consecutive_successes = 0;
    bool passes = false;
    std::optional<os::Steady::time_point> failing_since;
    std::string failure;
  };

  void on_tunnel_changed();
  void schedule_check(Check& check, Duration delay);
  void on_check_result(Check& check, const Result<>& outcome);
  const Check* first_failing_check() const;
  void report_if_drained(bool out_of_time);

  net::Loop& loop_;
  const Hooks& hooks_;
  ReplicaInfo info_;
  net::Callback on_usable_;
  std::shared_ptr<Tunnel> tunnel_;
  net::Timer reconnect_timer_;
  std::deque<Check> checks_;
  int in_flight_ = 0;
  bool retired_ = false;
  std::optional<double> busy_gpus_;
  bool is_reading_gpus_ = false;
  os::Steady::time_point reachable_since_;
  os::Steady::time_point draining_since_ = os::Steady::now();
};

}  // namespace inspan::proxy
