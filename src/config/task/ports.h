// Codecs for the ports that a job listens on.
#pragma once

#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

inline constexpr int kMaxPort = 65535;

extern const Codec<Port> kPort;
extern const Codec<std::vector<Port>> kPorts;

// Applies --port. Each value adds a port, or replaces the entry for the same port of the job.
Result<> apply_ports(const Field& values, const FlagValues& all, RunSpec& spec);

}  // namespace inspan::config
