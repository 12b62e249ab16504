#include "core/model/catalog.h"

#include <algorithm>

namespace inspan {

std::span<const Catalog::Listing> Catalog::of_type(std::int32_t type) const {
  const auto found = std::ranges::equal_range(listings, type, {}, &Listing::type);
  return {found.begin(), found.end()};
}

std::vector<std::string> Catalog::zones_of(const Listing& listing) const {
  std::vector<std::string> names;
  const std::vector<std::string>& all = regions[listing.region].zones;
  for (std::size_t zone = 0; zone < all.size(); ++zone) {
    if ((listing.zones >> zone & 1) != 0) names.push_back(all[zone]);
  }
  return names;
}

}  // namespace inspan
