// Codecs for the names of runs, fleets and machines, and for network addresses.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

inline constexpr std::size_t kMaxFleets = 100;

extern const Codec<std::string> kRunName;

// Returns the valid name of a run that is most like `typed`. A valid name is returned unchanged.
std::string run_name_like(std::string_view typed);

// Fails if the run is a service or a dev environment, and its name cannot serve as a host name.
Result<> check_name_as_host(const RunSpec& spec);

extern const Codec<std::string> kName;  // The name of a fleet, a volume or a backend.
extern const Codec<std::vector<std::string>> kFleets;

extern const Codec<std::string> kIpAddress;
extern const Codec<std::string> kNetwork;     // A network in CIDR notation.
extern const Codec<std::string> kWebAddress;  // An HTTP or HTTPS URL.

// These two accept only names that ssh cannot take for an option, and that mean nothing to a shell.
extern const Codec<std::string> kHostName;
extern const Codec<std::string> kLoginName;

}  // namespace inspan::config
