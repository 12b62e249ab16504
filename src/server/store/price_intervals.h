// The history of each node's size and price, from which the ledger works out capacity and cost. Its table is `spells`.
#pragma once

#include <string>
#include <vector>

#include "core/model/changes.h"
#include "server/store/database.h"

namespace inspan::store {

// The size and price that a node had for an interval of time. A rented machine has two intervals at once: one with its
// price, from its launch, and one with its size, while it is a node.
struct PriceInterval {
  std::string node;
  std::string fleet;
  MilliGpus gpus;
  Millicores cpus;
  Bytes memory;
  Microdollars price;
};
INSPAN_FIELDS(PriceInterval, node, fleet, gpus, cpus, memory, price)

// Opens and closes intervals for the nodes and rented machines that have changed.
Result<> write_price_intervals(Database& db, const Changes& changes);

struct DatedPriceInterval {
  std::int64_t id = 0;
  PriceInterval interval;
  Time began;
  Time ended;  // Time::max() while the interval is open.
};

// Returns the intervals that had not ended by `time`, and those whose id is past `id`.
Result<std::vector<DatedPriceInterval>> price_intervals_after(Database& db, Time time, std::int64_t id);

}  // namespace inspan::store
