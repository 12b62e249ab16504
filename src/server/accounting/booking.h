// Brings the ledger up to date from the attempts, spells and samples that are stored.
//
// How far it has got is committed with what it has booked, so whenever the server ends, nothing is lost or counted
// twice.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/model/usage.h"
#include "server/store/database.h"

namespace inspan::accounting {

struct Sources {
  store::Database& state;
  store::Database& samples;
};

struct Moment {
  Time now;
  Time serving_since;  // before it, no server could have started anything
  std::map<std::string, NodeCapacity> nodes;
  Time trusted_now = Time::max();  // Nothing expires by a later time than this. See base/os/clock.h.
};

// The ledger has all the attempts up to this place in the order of their endings.
Result<std::int64_t> booked_ending(store::Database& ledger);

Result<> catch_up(store::Database& ledger, const Sources& sources, const Moment& moment);

}  // namespace inspan::accounting
