// Keeps a cgroup's processes away from some IP addresses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

// Returns the cgroup that a process is in.
Result<Group> group_of(pid_t pid);

struct AddressRule {
  std::string address;        // An IPv4 or IPv6 address.
  std::optional<int> prefix;  // The CIDR prefix length. Without it, the whole address must match.
  bool allowed = false;
};

// Drops every packet that the group sends to a forbidden address, in any network namespace, and makes connect() fail at
// once. The first rule that matches decides, and an address that none matches is allowed. It needs root and a v2
// folder, which hybrid hosts can give too, and lasts as long as the group. Does nothing for an empty list.
Result<> filter_addresses(const Group& group, const std::vector<AddressRule>& rules);

Result<> block_addresses(const Group& group, const std::vector<std::string>& addresses);

}  // namespace inspan::cgroups
