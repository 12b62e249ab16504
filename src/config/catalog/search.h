// Searches catalogs for the offers that pass a query's filters, for `inspan offer`.
#pragma once

#include <vector>

#include "config/catalog/source.h"
#include "protocol/api/offers.h"

namespace inspan::catalog {

// A catalog to search, with the backend that its offers are from.
struct BackendCatalog {
  std::string backend;
  LoadResult loaded;
  std::optional<std::string> node;  // The node's name, if the catalog describes the free room on an existing node.
  std::string availability = "unknown";
  std::vector<std::string> regions;  // If this is not empty, the backend rents only in these regions.
};

api::CatalogView view_of(const std::string& backend, const LoadResult& loaded);

// Returns the matching offers, cheapest first, or their groups if the query asks for those. `filter` has any conditions
// that apply before the query's own.
Result<api::Offers> search(const std::vector<BackendCatalog>& backend_catalogs, const api::OfferQuery& query,
                           OfferFilter filter = {});

}  // namespace inspan::catalog
