// Drives the whole control core with a trace, a catalog, and machines that boot in a fixed time.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/model/catalog.h"
#include "core/model/instance.h"
#include "simulate/report.h"

namespace inspan::simulate {

struct RentingSetup {
  std::shared_ptr<const Catalog> catalog;
  CloudFleet fleet;  // The fleet must have an idle duration.
  Duration boot_time{};
};

// What one way of renting would cost. `way` is its name.
struct Bill {
  std::string way;
  double dollars = 0;
  double idle_dollars = 0;  // The part of `dollars` that went on machines whose last job had ended.
  int machines = 0;
  double machine_hours = 0;
  Waits waits;
};
INSPAN_FIELDS(Bill, way, dollars, idle_dollars, machines, machine_hours, waits)

struct RentingReport {
  std::string catalog;
  Bill autoscaled;
  Bill one_each;  // The baseline: the cheapest machine for each job, with the same boot time and idle duration.
  double saved_percent = 0;
  std::optional<std::string> first_refusal;
};
INSPAN_FIELDS(RentingReport, catalog, autoscaled, one_each, saved_percent, first_refusal)

Result<RentingReport> replay_renting(const Trace& trace, const RentingSetup& renting);

std::string to_text(const std::vector<RentingReport>& reports);

}  // namespace inspan::simulate
