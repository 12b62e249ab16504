// The duties that only the agent of a rented machine has: watching for a spot interruption, and powering off.
#pragma once

#include <string>

#include "base/net/http_client.h"

namespace inspan::agent {

// A poller that asks EC2's metadata service every few seconds whether the spot instance is about to be taken back.
class SpotWatch {
 public:
  SpotWatch(net::Loop& loop, const net::Address& address, net::Callback on_notice);

 private:
  void ask();

  net::HttpClient client_;
  net::Timer timer_;
  net::Callback on_notice_;
};

void power_off(const std::string& why);

}  // namespace inspan::agent
