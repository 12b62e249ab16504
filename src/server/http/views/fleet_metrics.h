// The Prometheus metrics of fleets that rent their machines.
#pragma once

#include <string>
#include <vector>

#include "core/control/state.h"
#include "protocol/metrics/page.h"

namespace inspan::server {

struct FleetMetrics {
  std::string name;
  bool suspended = false;
  int stranded = 0;
};

std::vector<FleetMetrics> fleet_metrics_of(const control::State& state, Time now);
void write_fleets(metrics::Page& page, const std::vector<FleetMetrics>& fleets);

}  // namespace inspan::server
