// Keeps port 22 of a fleet's security group open to the server's address, and to no other.
//
// Behind NAT the server does not know its public address, and it asks no outside service. It asks the machine, which
// runs the address echo of boot.h. The echo's port is open to everyone until the echo has answered.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/os/system.h"
#include "server/cloud/backends/aws/ec2.h"

namespace inspan::backends::aws {

// The SSH rules of all of one backend's security groups. Any thread may call it.
class SshAccess {
 public:
  SshAccess(Ec2& ec2, const Settings& settings, std::stop_token stop)
      : ec2_(ec2), settings_(settings), stop_(std::move(stop)) {}

  // Returns whether machines must run the address echo.
  bool needs_address_echo() const { return !settings_.ssh_from && settings_.public_ips; }

  // Opens port 22 before a launch, to `ssh_from` or else to the address of the server's own interface.
  Ec2Result<BackendAnswer> prepare(const std::string& region, const std::string& group);

  // Finds the server's address again, and opens port 22 to it. This is called after the tunnel to a machine has failed,
  // since the server may be behind NAT or may have moved.
  Ec2Result<BackendAnswer> renew(const std::string& region, const std::string& group, const std::string& machine);

 private:
  Ec2Result<Xml> change_rule(const char* action, const std::string& region, const std::string& group, int port,
                             const std::string& network);
  Ec2Result<BackendAnswer> allow_only(const std::string& region, const std::string& group, const std::string& address);

  Ec2& ec2_;
  const Settings& settings_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::map<std::string, os::Steady::time_point> prepared_;  // When each group was last prepared.
  std::map<std::string, os::Steady::time_point> renew_at_;  // When each group may next be renewed.
};

}  // namespace inspan::backends::aws
