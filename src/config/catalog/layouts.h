// The two layouts that price lists come in.
#pragma once

#include <string>
#include <string_view>

#include "config/catalog/builder.h"

namespace inspan::catalog {

// Whichever it is. A value that cannot be read fails it with "NAME:LINE: ...", and so does a list with no offer.
Result<Catalog> read_catalog(std::string_view bytes, const std::string& name);

Result<> read_gpuhunt(csv::Sheet& sheet, Builder& builder);
Result<> read_skypilot(csv::Sheet& sheet, Builder& builder);

}  // namespace inspan::catalog
