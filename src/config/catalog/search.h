// Finds the offers that pass a query's filters.
#pragma once

#include <vector>

#include "config/catalog/source.h"
#include "protocol/api/offers.h"

namespace inspan::catalog {

struct Stock {
  std::string backend;
  Loaded loaded;
  std::optional<std::string> node;  // for a catalog of what is free there
  std::string availability = "unknown";
  std::vector<std::string> regions;  // the only ones that its backend rents in
};

api::CatalogView view_of(const std::string& backend, const Loaded& loaded);

// `sieve` has any filters that come before the query's own.
Result<api::Offers> search(const std::vector<Stock>& stocks, const api::OfferQuery& query, Sieve sieve = {});

}  // namespace inspan::catalog
