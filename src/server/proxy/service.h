// One service as the proxy has it: its replicas, the requests that wait for one, and its scaling.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "core/policy/replica_scaler.h"
#include "server/proxy/limiter.h"
#include "server/proxy/meter.h"
#include "server/proxy/paths.h"
#include "server/proxy/replica.h"

namespace inspan::proxy {

class Exchange;

class Served : public std::enable_shared_from_this<Served> {
 public:
  Served(net::Loop& loop, const Hooks& hooks) : loop_(loop), hooks_(hooks) {}

  void update(ServiceFacts facts);
  void end();

  // Gives it to the least busy replica, now or once there is one.
  void dispatch(const std::shared_ptr<Exchange>& exchange);

  // Once a second.
  void tend();

  const ServiceFacts& facts() const { return facts_; }
  std::string path() const;  // on the server, with no slash at its end
  const std::string& cookie_tag() const { return cookie_tag_; }
  void describe(api::ServiceView& view) const;

  Limiter limiter;
  Meter meter;

 private:
  std::shared_ptr<Replica> least_busy();
  void serve_waiting();
  void refuse_waiting();
  std::optional<double> gpu_percent();
  void scale();

  net::Loop& loop_;
  const Hooks& hooks_;
  ServiceFacts facts_;
  std::string cookie_tag_;
  std::vector<std::shared_ptr<Replica>> replicas_;
  std::size_t turn_ = 0;  // among those that are equally busy
  std::list<std::weak_ptr<Exchange>> waiting_;
  policy::Scaler scaler_{os::now()};
  std::vector<std::shared_ptr<void>> presence_;
  bool ended_ = false;
};

}  // namespace inspan::proxy
