// Keeps port 22 of a fleet's security group open to the server's address, and to no other.
//
// Behind NAT the server does not know that address, and it asks no outside service. It asks the machine, which runs a
// listener that only tells each caller its address. The listener's port is open until that has answered.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/os/system.h"
#include "server/cloud/backends/aws/ec2.h"

namespace inspan::backends::aws {

class SshAccess {
 public:
  SshAccess(Ec2& ec2, const config::BackendSettings& settings, std::stop_token stop)
      : ec2_(ec2), settings_(settings), stop_(std::move(stop)) {}

  // Whether machines need the listener.
  bool may_ask() const { return !settings_.ssh_from && settings_.public_ips; }

  // Before a launch, it admits `ssh_from` or else the address of the server's own interface.
  Outcome<Answer> prepare(const std::string& region, const std::string& group);

  // After the tunnel to a machine has failed, since the server may be behind NAT or may have moved.
  Outcome<Answer> renew(const std::string& region, const std::string& group, const std::string& machine);

 private:
  Outcome<Xml> change(const char* action, const std::string& region, const std::string& group, int port,
                      const std::string& network);
  Outcome<Answer> admit_only(const std::string& region, const std::string& group, const std::string& address);

  Ec2& ec2_;
  const config::BackendSettings& settings_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::map<std::string, os::Steady::time_point> prepared_;  // by group
  std::map<std::string, os::Steady::time_point> renew_at_;  // by group
};

}  // namespace inspan::backends::aws
