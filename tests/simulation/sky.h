// What a simulated cloud sells and how it answers, for the simulation and for the tests of renting.
//
// A machine here is anything with a `instance`, a `made_at` and a `gone_at`.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "core/model/catalog.h"
#include "core/model/instance.h"
#include "unit/core/machines.h"

namespace inspan::testing {

struct Priced {
  std::string name;
  double dollars = 0;
  int cores = 0;
  int gigabytes = 0;
  int gpus = 0;
  std::string region = "east";
  bool spot = false;
};

// cpu, and one, four and eight, which have so many GPUs and get cheaper for each.
inline std::vector<Priced> usual_offers() {
  return {{"cpu", 0.2, 4, 16}, {"one", 1.5, 8, 32, 1}, {"four", 5, 32, 128, 4}, {"eight", 8, 64, 256, 8}};
}

inline std::shared_ptr<const Catalog> catalog_of(const std::vector<Priced>& offers) {
  Catalog catalog;
  for (const Priced& each : offers) {
    catalog.listings.push_back({Microdollars{std::llround(each.dollars * 1e6)}, 0,
                                static_cast<int>(catalog.types.size()), static_cast<int>(catalog.regions.size()),
                                each.spot});
    catalog.regions.push_back({each.region});
    catalog.types.push_back({.name = each.name,
                             .cpus = kCore * each.cores,
                             .memory = gigabytes(each.gigabytes),
                             .gpus = each.gpus,
                             .gpu = "A100",
                             .gpu_memory = gigabytes(40)});
  }
  return std::make_shared<const Catalog>(std::move(catalog));
}

// A region has two zones. The rental is left without one if it avoids both.
inline Instance with_zone(Instance instance) {
  Offer& offer = instance.lease.offer;
  for (const char* letter : {"-a", "-b"}) {
    if (offer.zone.empty() && std::ranges::count(instance.avoided_zones, offer.region + letter) == 0)
      offer.zone = offer.region + letter;
  }
  return instance;
}

// What the cloud is not told its own id of, it can find only once that is listed.
template <class Machine>
bool is_found(const Machine& machine, const Instance& sought, Time as_of) {
  return machine.instance.id == sought.id && (!sought.cloud_id.empty() || machine.made_at <= as_of);
}

template <class Machines>
BackendAnswer listing_of(const Machines& machines, Time as_of) {
  BackendAnswer answer;
  for (const auto& each : machines) {
    const Instance& instance = each.instance;
    if (!instance.id.empty() && each.made_at <= as_of && each.gone_at.value_or(Time::max()) > as_of)
      answer.machines.push_back({instance.id, instance.id, instance.lease.offer.region, instance.lease.offer.zone});
  }
  return answer;
}

}  // namespace inspan::testing
