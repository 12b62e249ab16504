// SkyPilot's list for GCP prices hosts and accelerators apart. A machine with GPUs is one of each, in one zone.
#pragma once

#include <optional>
#include <vector>

#include "config/catalog/builder.h"

namespace inspan::catalog {

struct PricedPart {
  MachineType machine;  // a host has no GPUs, and accelerators have no name
  std::string model;    // of accelerators, as the list spells it
  Builder::Place place;
  std::optional<Microdollars> price;
  std::optional<Microdollars> spot_price;
  int line = 0;
};

enum class HostUse : std::uint8_t { alone, either, with_gpus };
HostUse use_of_host(std::string_view type);

// Adds each pairing that GCP sells, and notes the rows that are in none.
void pair_up(const std::vector<PricedPart>& hosts, const std::vector<PricedPart>& accelerators, Builder& builder);

}  // namespace inspan::catalog
