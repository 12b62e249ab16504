// The proxy's state for one service: its replicas, the requests that wait for a replica, and its autoscaling.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "core/policy/replica_scaler.h"
#include "server/proxy/paths.h"
#include "server/proxy/rate_limiter.h"
#include "server/proxy/replica.h"
#include "server/proxy/traffic_meter.h"

namespace inspan::proxy {

class Exchange;

// Balances one service's requests over its replicas. The `ServiceDirectory` and the service's exchanges share it, and
// only the proxy's thread may use it.
class ProxiedService : public std::enable_shared_from_this<ProxiedService> {
 public:
  ProxiedService(net::Loop& loop, const Hooks& hooks) : loop_(loop), hooks_(hooks) {}

  void update(ServiceInfo info);
  void end();

  // Sends the request to the usable replica with the fewest requests in flight, now or once there is one.
  void dispatch(const std::shared_ptr<Exchange>& exchange);

  // Measures the traffic, runs the autoscaler and ticks the replicas. It is called once a second.
  void tick();

  const ServiceInfo& info() const { return info_; }
  std::string path() const;  // Returns the service's path on the server, with no slash at its end.
  const std::string& cookie_tag() const { return cookie_tag_; }
  void describe(api::ServiceView& view) const;

  RateLimiter limiter;
  TrafficMeter meter;

 private:
  std::shared_ptr<Replica> least_busy();
  void serve_waiting();
  void refuse_waiting();
  std::optional<double> gpu_percent();
  void scale();

  net::Loop& loop_;
  const Hooks& hooks_;
  ServiceInfo info_;
  std::string cookie_tag_;
  std::vector<std::shared_ptr<Replica>> replicas_;
  std::size_t next_replica_ = 0;  // The round-robin position, which breaks ties between equally busy replicas.
  std::list<std::weak_ptr<Exchange>> waiting_;
  policy::ReplicaScaler scaler_{os::now()};
  // Handles that mark the replicas as in use, for the rules on idleness.
  std::vector<std::shared_ptr<void>> presence_;
  bool ended_ = false;
};

}  // namespace inspan::proxy
