#include "cli/views/offer_view.h"

#include <algorithm>
#include <cmath>

#include "base/text/text.h"
#include "cli/views/formatting.h"

namespace inspan::cli {
namespace {

template <class Text>
std::string span_text(const api::MinMax& span, Text text) {
  return text(span.min) == text(span.max) ? text(span.min) : text(span.min) + ".." + text(span.max);
}

std::string groups_table(const std::vector<api::GpuGroup>& groups, const std::vector<api::Grouping>& by) {
  const bool by_backend = std::ranges::count(by, api::Grouping::backend) > 0;
  Table table({{"#", Fit::right},
               {"GPU"},
               {"SPOT"},
               {"$/GPU"},
               {by_backend ? "BACKEND" : "BACKENDS", Fit::shrink},
               {std::ranges::count(by, api::Grouping::region) > 0 ? "REGION" : "REGIONS", Fit::shrink},
               {""}});
  for (const api::GpuGroup& group : groups) {
    std::vector<std::string> availability = group.availability;
    std::erase(availability, "unknown");
    table.add(
        {std::to_string(&group - groups.data() + 1),
         fmt::format("{}{}:{}", group.name, group.memory_mib ? ":" + to_text(kMegabyte * *group.memory_mib) : "",
                     span_text(group.count, [](double count) { return number_text(count); })),
         joined(group.spot, ", "), span_text(group.price, [](double price) { return price_text(price).substr(1); }),
         joined(group.backends, ", "), by_backend ? joined(group.regions, ", ") : "", joined(availability, ", ")});
  }
  return table.render();
}

std::string filters_table(const std::vector<FilterCount>& filters) {
  Table table({{"FILTER", Fit::shrink}, {"FROM"}, {"REMOVED", Fit::right}});
  for (const FilterCount& each : filters) table.add({printable(each.filter), each.from, std::to_string(each.removed)});
  return table.empty() ? "" : "\n" + table.render();
}

std::string catalogs_table(const std::vector<api::CatalogView>& catalogs) {
  Table table({{"CATALOG"}, {"UPDATED"}, {"OFFERS", Fit::right}, {"", Fit::wrap}});
  for (const api::CatalogView& each : catalogs) {
    std::vector<Cell> remarks(each.notes.begin(), each.notes.end());
    if (each.error)
      remarks.insert(remarks.begin(), {(each.as_of ? "an older copy; " : "") + *each.error, Colour::yellow});
    table.add({each.backend, each.as_of ? ago(*each.as_of) : kUnknown, std::to_string(each.offers),
               remarks.empty() ? Cell() : remarks.front()});
    for (std::size_t more = 1; more < remarks.size(); ++more) table.add({"", "", "", remarks[more]});
  }
  return table.empty() ? "" : "\n" + table.render();
}

}  // namespace

std::string price_text(double dollars) {
  return to_text(Microdollars{std::llround(dollars * 1e6)});
}

std::string offers_table(const std::vector<api::OfferView>& offers) {
  Table table({{"#", Fit::right},
               {"BACKEND", Fit::shrink},
               {"RESOURCES", Fit::shrink},
               {"INSTANCE TYPE", Fit::shrink},
               {"PRICE"},
               {"$/GPU", Fit::hideable},
               {""}});
  for (const api::OfferView& offer : offers) {
    table.add({std::to_string(&offer - offers.data() + 1), place_of({offer.backend, offer.region}),
               offer.instance.resources.description, offer.instance.name, price_text(offer.price),
               offer.price_per_gpu ? price_text(*offer.price_per_gpu).substr(1) : "",
               offer.node ? Cell(offer.availability, Colour::green) : Cell()});
  }
  return table.render();
}

std::string offers_text(const api::Offers& found, const api::OfferQuery& query) {
  if (found.total_offers == 0)
    return "No offer matches.\n" + filters_table(found.filters) + catalogs_table(found.catalogs);
  std::string text = query.group_by.empty() ? offers_table(found.offers) : groups_table(found.gpus, query.group_by);
  if (query.group_by.empty() && std::ssize(found.offers) < found.total_offers)
    text += fmt::format("...\nShown {} of {} offers, {} max\n", found.offers.size(), found.total_offers,
                        price_text(*found.highest_price));
  return text + catalogs_table(found.catalogs);
}

}  // namespace inspan::cli
