// Combines the rows of SkyPilot's price list for GCP, which prices hosts and accelerators separately. A machine with
// GPUs is one host row and one accelerator row of the same zone.
#pragma once

#include <optional>
#include <vector>

#include "config/catalog/builder.h"

namespace inspan::catalog {

// A row of that price list, which is for a host or for a set of accelerators.
struct PricedPart {
  MachineType machine;  // A host's type has no GPUs, and the accelerators' type has no name.
  std::string model;    // The accelerators' model, as the list spells it.
  Builder::RegionZone region_zone;
  std::optional<Microdollars> price;
  std::optional<Microdollars> spot_price;
  int line = 0;
};

// Whether GCP sells a type of host only without GPUs, both with and without them, or only with them.
enum class HostUse : std::uint8_t { alone, either, with_gpus };
HostUse use_of_host(std::string_view type);

// Adds each pairing of a host and accelerators that GCP sells, and notes the rows that lack a partner.
void add_gcp_pairings(const std::vector<PricedPart>& hosts, const std::vector<PricedPart>& accelerators,
                      Builder& builder);

}  // namespace inspan::catalog
