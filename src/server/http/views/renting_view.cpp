#include "server/http/views/renting_view.h"

#include <algorithm>

#include "base/text/text.h"
#include "config/catalog/search.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/failed_machines.h"
#include "core/control/cloud/renting.h"

namespace inspan::server {

namespace {

void add_fleet(const control::State& state, const FleetRecord& fleet, int machines, Microdollars bill,
               api::ClusterState& view) {
  constexpr std::size_t kMaxSuspensionsShown = 10;
  api::CloudFleetView& own = view.fleets.emplace_back(
      api::CloudFleetView{fleet.spec.name, fleet.spec.nodes.min, fleet.spec.nodes.max, machines, in_dollars(bill),
                          fleet.spec.idle_duration, fleet.deleted});
  own.failed_machines = static_cast<int>(fleet.wasted.size());
  std::vector<std::string> reasons;
  for (const autoscaler::Suspension& each : control::suspensions_of(state, fleet)) {
    if (reasons.size() < kMaxSuspensionsShown) reasons.push_back(printable(each.reason));
  }
  if (!reasons.empty()) own.suspended = joined(reasons, ". ");
  view.warnings.insert(view.warnings.end(), reasons.begin(), reasons.end());
}

void add_listing_warnings(const std::string& backend, const control::Reconciliation& reconciliation, bool for_admin,
                          api::ClusterState& view) {
  if (!reconciliation.calls.error.empty()) {
    view.warnings.push_back(fmt::format("the machines of {} cannot be listed: {}", backend,
                                        printable(reconciliation.calls.error.text(for_admin))));
    return;
  }
  for (const auto& [region, cause] : reconciliation.unlisted) {
    view.warnings.push_back(printable(
        fmt::format("the machines of {} in {} cannot be listed{}", backend, region, for_admin ? ": " + cause : "")));
  }
}

}  // namespace

api::CatalogView shown_catalog(api::CatalogView catalog, bool for_admin) {
  // The query and the user information are removed, since a private catalog's URL may have a signature or a password.
  if (catalog.source && catalog.source->find("://") != std::string::npos) {
    std::string& url = *catalog.source;
    url.erase(std::min(url.find('?'), url.size()));
    const std::size_t host = url.find("://") + 3;
    if (const std::size_t at = url.find('@', host); at < url.find('/', host)) url.erase(host, at + 1 - host);
  }
  if (catalog.error && !for_admin)
    catalog.error = catalog.source ? "it could not be read again" : "it has not been read yet";
  return catalog;
}

void add_renting(const control::State& state, bool for_admin, Time now, api::ClusterState& view) {
  const control::Cloud& cloud = state.cloud;
  std::map<std::string, std::pair<int, Microdollars>> by_fleet;
  Microdollars bill;
  for (const auto& [id, instance] : cloud.instances) {
    const Instance& record = instance.record;
    const Offer& offer = record.lease.offer;
    ++by_fleet[record.fleet].first;
    by_fleet[record.fleet].second += offer.price;
    bill += offer.price;
    if (!cloud.market.backend_infos().contains(offer.backend)) {
      view.warnings.push_back(fmt::format("{} cannot be given back, since config.yml no longer has its backend {}",
                                          printable(record.node), offer.backend));
    }
    if (std::optional<std::string> why = control::why_stranded(state, instance, now))
      view.warnings.push_back(std::move(*why));
    if (record.stage == InstanceStage::joined) continue;
    view.launches.push_back({printable(id), printable(record.node), record.fleet, record.stage, offer.backend,
                             printable(offer.region), printable(offer.zone), offer.machine.name, offer.spot,
                             record.fleet.empty() ? std::nullopt : std::optional(in_dollars(offer.price)),
                             instance.stage_since, printable(control::progress_of(instance, for_admin))});
  }
  view.hourly_cost = in_dollars(bill);
  for (const auto& [name, fleet] : cloud.fleets)
    add_fleet(state, fleet, by_fleet[name].first, by_fleet[name].second, view);
  for (const control::LaunchFailure& failure : cloud.failures) {
    const Offer& offer = failure.offer;
    if (now - failure.at < std::chrono::hours(1))
      view.failures.push_back({failure.at, failure.fleet, offer.backend, offer.region, offer.machine.name,
                               printable(failure.cause.text(for_admin)), failure.paused_until});
  }
  for (const auto& [name, backend_info] : cloud.market.backend_infos()) {
    const api::CatalogView& shown = view.catalogs.emplace_back(
        shown_catalog(catalog::view_of(name, {backend_info.catalog, backend_info.trouble}), for_admin));
    if (backend_info.trouble) {
      view.warnings.push_back(fmt::format("the catalog of {}: {}{}", name, *shown.error,
                                          backend_info.catalog ? fmt::format("; a copy that is {} old is in use",
                                                                             to_text(now - backend_info.catalog->as_of))
                                                               : ""));
    }
    if (const auto reconciliation = cloud.reconciliations.find(name); reconciliation != cloud.reconciliations.end())
      add_listing_warnings(name, reconciliation->second, for_admin, view);
  }
}

void add_rents(const autoscaler::Plan& machines, RunId run, api::Plan& plan) {
  std::map<std::pair<std::string, Offer>, int> counts;
  Microdollars price;
  for (const autoscaler::Launch& launch : machines.launches) {
    if (std::ranges::count(launch.runs, run) == 0) continue;
    ++counts[{launch.fleet, launch.instance_spec.offer}];
    price += launch.instance_spec.offer.price;
  }
  for (const auto& [kind, count] : counts) plan.rents.push_back({kind.first, count, api::view_of(kind.second)});
  if (!counts.empty()) plan.hourly_price = in_dollars(price);
}

}  // namespace inspan::server
