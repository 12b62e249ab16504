// Formats offers and prices as tables and phrases.
#pragma once

#include <string>
#include <vector>

#include "protocol/api/offers.h"

namespace inspan::cli {

std::string price_text(double dollars);
std::string offers_table(const std::vector<api::OfferView>& offers);

// Returns all that `inspan offer` prints below its heading.
std::string offers_text(const api::Offers& found, const api::OfferQuery& query);

}  // namespace inspan::cli
