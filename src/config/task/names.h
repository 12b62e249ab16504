// The names of runs, fleets and machines.
#pragma once

#include <string>
#include <vector>

#include "config/schema/table.h"

namespace inspan::config {

inline constexpr std::size_t kMostFleets = 100;

extern const Codec<std::string> kName;  // of a run or a fleet
extern const Codec<std::vector<std::string>> kFleets;

extern const Codec<std::string> kIpAddress;
extern const Codec<std::string> kNetwork;  // CIDR

// Neither can be taken for an option of ssh, or means anything to a shell.
extern const Codec<std::string> kHostName;
extern const Codec<std::string> kLoginName;

}  // namespace inspan::config
