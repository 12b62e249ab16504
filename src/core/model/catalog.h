// One backend's price list. It can have a million offers, so each names its machine and region by an index.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/model/offer.h"

namespace inspan {

struct Catalog {
  struct Region {
    std::string name;
    std::vector<std::string> zones;
  };

  struct Listing {
    Microdollars price;
    std::uint64_t zones = 0;  // a bit for each of its region's; none where the catalog does not say
    std::int32_t type = 0;
    std::int32_t region = 0;
    bool spot = false;
  };

  std::vector<MachineType> types;
  std::vector<Region> regions;
  std::vector<Listing> listings;  // by type, and the cheapest of each first

  std::string source;
  Time as_of;
  std::vector<std::string> notes;  // on the rows that gave no offer

  std::span<const Listing> of_type(std::int32_t type) const;
  std::vector<std::string> zones_of(const Listing& listing) const;
};

}  // namespace inspan
