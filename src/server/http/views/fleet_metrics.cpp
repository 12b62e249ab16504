#include "server/http/views/fleet_metrics.h"

#include <map>

#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/failed_machines.h"

namespace inspan::server {

std::vector<FleetMetrics> fleet_metrics_of(const control::State& state, Time now) {
  std::map<std::string, int> stranded;
  for (const auto& [id, instance] : state.cloud.instances)
    stranded[instance.record.fleet] += control::why_stranded(state, instance, now) ? 1 : 0;
  std::vector<FleetMetrics> fleets;
  fleets.reserve(state.cloud.fleets.size());
  for (const auto& [name, fleet] : state.cloud.fleets)
    fleets.push_back({name, !control::suspensions_of(state, fleet).empty(), stranded[name]});
  return fleets;
}

void write_fleets(metrics::Page& page, const std::vector<FleetMetrics>& fleets) {
  for (const FleetMetrics& fleet : fleets) {
    page.add(metrics::series::inspan_fleet_suspended, fleet.suspended ? 1 : 0, {fleet.name});
    page.add(metrics::series::inspan_fleet_stranded_machines, fleet.stranded, {fleet.name});
  }
}

}  // namespace inspan::server
