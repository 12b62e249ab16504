// The codec for the list of backends in the server's config.yml.
#pragma once

#include "config/cluster/server_settings.h"
#include "config/schema/table.h"

namespace inspan::config {

extern const Codec<std::vector<BackendSettings>> kBackends;
extern const Codec<std::string> kWebAddress;

}  // namespace inspan::config
