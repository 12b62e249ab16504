// Since when each node has been there, at what size and price, for the ledger.
#pragma once

#include <string>
#include <vector>

#include "core/model/changes.h"
#include "server/store/database.h"

namespace inspan::store {

// A rented machine has two at a time: one with its price, from its launch, and one with its size while it is a node.
struct Spell {
  std::string node;
  std::string fleet;
  MilliGpus gpus;
  Millicores cpus;
  Bytes memory;
  Microdollars price;
};
INSPAN_FIELDS(Spell, node, fleet, gpus, cpus, memory, price)

Result<> write_spells(Database& db, const Changes& changes);

struct DatedSpell {
  std::int64_t id = 0;
  Spell spell;
  Time began;
  Time ended;  // Time::max() until it has
};

// Those that had not ended by that time, and those past that id.
Result<std::vector<DatedSpell>> spells_after(Database& db, Time time, std::int64_t id);

}  // namespace inspan::store
