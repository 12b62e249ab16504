// One backend's price list. A catalog can have a million offers, so each refers to its machine type and region by
// index.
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
    std::uint64_t zones = 0;  // One bit for each zone of the region. Zero if the catalog names no zones.
    std::int32_t type = 0;
    std::int32_t region = 0;
    bool spot = false;
  };

  std::vector<MachineType> types;
  std::vector<Region> regions;
  std::vector<Listing> listings;  // Sorted by type, and the cheapest first within a type.

  std::string source;
  Time as_of;
  std::vector<std::string> notes;  // Notes on the source's rows that gave no offer.

  std::span<const Listing> of_type(std::int32_t type) const;
  std::vector<std::string> zones_of(const Listing& listing) const;
};

}  // namespace inspan
