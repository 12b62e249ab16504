#include "cli/views/renting_view.h"

#include <span>

#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/views/formatting.h"
#include "cli/views/offer_view.h"

namespace inspan::cli {

std::string fleets_text(const api::ClusterState& state) {
  Table table({{"RENTING"}, {"MACHINES", Fit::right}, {"ALLOWED"}, {"AN HOUR"}, {"IDLE DURATION"}});
  for (const api::CloudFleetView& fleet : state.fleets) {
    const std::string sizes = to_text(Range<int>{fleet.min, fleet.max});
    const Cell allowed = fleet.suspended ? Cell(sizes + ", suspended", Colour::red) : Cell(sizes);
    table.add({fleet.name, std::to_string(fleet.machines), fleet.deleted ? Cell("deleted", Colour::yellow) : allowed,
               price_text(fleet.hourly_cost), fleet.idle_duration_ms ? to_text(*fleet.idle_duration_ms) : "off"});
  }
  return table.empty() ? "" : "\n" + table.render();
}

std::string launches_text(const api::ClusterState& state) {
  constexpr std::size_t kFailuresShown = 5;
  Table launches({{"MACHINE", Fit::shrink},
                  {"STATUS"},
                  {"SINCE", Fit::hideable},
                  {"OFFER", Fit::shrink},
                  {"PRICE"},
                  {"", Fit::wrap}});
  for (const api::LaunchView& each : state.launches) {
    launches.add({each.node,
                  {std::string(name_of(each.status)), Colour::yellow},
                  ago(each.since),
                  to_text(Offer{each.backend,
                                each.region,
                                each.zone,
                                each.spot,
                                {},
                                {each.instance_type.empty() ? "one" : each.instance_type}}),
                  each.price ? price_text(*each.price) : kUnknown,
                  each.message});
  }
  Table failures({{"FAILED"}, {"OFFER", Fit::shrink}, {"RETRY", Fit::hideable}, {"CAUSE", Fit::wrap}});
  for (const api::LaunchFailureView& each :
       std::span(state.failures).last(std::min(kFailuresShown, state.failures.size()))) {
    const Duration left = std::chrono::ceil<std::chrono::seconds>(each.retry_at.value_or(Time()) - os::now());
    failures.add({ago(each.time),
                  to_text(Offer{.backend = each.backend, .region = each.region, .machine = {each.instance_type}}),
                  left.count() > 0 ? "in " + to_text(left) : "",
                  {each.message, Colour::red}});
  }
  return (launches.empty() ? "" : "\n" + launches.render()) + (failures.empty() ? "" : "\n" + failures.render());
}

std::string rents_text(const api::Plan& plan) {
  std::vector<std::string> parts;
  parts.reserve(plan.rents.size());
  for (const api::PlannedLaunch& rent : plan.rents) {
    parts.push_back(fmt::format("{} x {} at {} with {}", rent.count, rent.offer.instance.name,
                                place_of({rent.offer.backend, rent.offer.region}),
                                rent.offer.instance.resources.description));
  }
  if (!plan.hourly_price) return "perhaps, once the catalogs have been fetched";
  const std::string price = price_text(*plan.hourly_price);
  return fmt::format("{}. If that is not available, the next cheapest offer {}",
                     parts.empty()
                         ? fmt::format("a machine for {} an hour or more, unless a node comes free first", price)
                         : fmt::format("{} an hour: {}", price, listed(parts)),
                     plan.max_price ? "up to " + price_text(*plan.max_price) : "that the fleet allows");
}

}  // namespace inspan::cli
