// The fields that restrict which offers may be rented. Tasks and fleets both have them.
#pragma once

#include "config/schema/table.h"
#include "core/model/instance.h"

namespace inspan::config {

inline constexpr std::size_t kMaxCloudNames = 100;

const Table<OfferConstraints>& sourcing_table();

extern const Codec<std::string> kCloudName;  // The name of a backend, a region, a zone or an instance type.
extern const Codec<std::vector<std::string>> kCloudNames;
extern const Codec<Tags> kTags;
extern const Codec<SpotPolicy> kSpotPolicy;

}  // namespace inspan::config
