// The settings that only an AWS backend has. Their table is in aws.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace inspan::backends::aws {

struct Settings {
  std::optional<std::string> profile;
  std::optional<std::string> image;
  std::optional<std::string> vpc;
  std::vector<std::string> subnets;  // Machines are put only in these, if any are named.
  bool public_ips = true;
  std::optional<std::string> instance_profile;
  // The network that may reach port 22. Without it, only the server's own address may.
  std::optional<std::string> ssh_from;
  std::optional<std::string> endpoint;
};

}  // namespace inspan::backends::aws
