// Reads price lists, which are CSV files in gpuhunt's layout or in SkyPilot's.
#pragma once

#include <string>
#include <string_view>

#include "config/catalog/builder.h"

namespace inspan::catalog {

// Reads a price list in either layout, which its columns tell apart. An unreadable value is an error "NAME:LINE: ...",
// and so is a list with no offer.
Result<Catalog> read_catalog(std::string_view bytes, const std::string& name);

Result<> read_gpuhunt(csv::Reader& reader, Builder& builder);
Result<> read_skypilot(csv::Reader& reader, Builder& builder);

}  // namespace inspan::catalog
