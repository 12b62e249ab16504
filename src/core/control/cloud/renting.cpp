#include "core/control/cloud/renting.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/reconciliation.h"
#include "core/control/cloud/volumes.h"
#include "core/control/journal.h"

namespace inspan::control {
namespace {

std::string why_no_offer(const autoscaler::Market& market, const CloudFleet& fleet, const scheduler::Demand& demand,
                         const std::optional<autoscaler::Site>& site) {
  if (fleet.nodes.max.value_or(INT32_MAX) < demand.nodes())
    return fmt::format("fleet {} is limited to {}", fleet.name, counted(*fleet.nodes.max, "node"));
  if (fleet.nodes.max == fleet.nodes.min)
    return fmt::format("fleet {} has a fixed size, and its cheapest offer does not suit", fleet.name);
  autoscaler::OfferSearch query{fleet.name, autoscaler::offer_demand(demand), 0, site, true};
  while (query.part + 1 < demand.parts.size() && !market.choices(query).empty()) ++query.part;
  return fmt::format("fleet {} has no offer for it: {}", fleet.name, market.why_none(query, fleet));
}

}  // namespace

void log_fleet(State& state, const std::string& name, std::string kind, const std::string& what,
               const std::string& user, Time now) {
  state.cloud.changed_fleets.insert(name);
  state.cloud.review_by(now);
  journal_of(state).events.push_back(
      {.time = now, .kind = std::move(kind), .actor = user, .message = fmt::format("fleet {} {}", name, what)});
}

Result<FleetRecord*> fleet_named(State& state, const std::string& name) {
  const auto record = state.cloud.fleets.find(name);
  if (record != state.cloud.fleets.end()) return &record->second;
  return fail(ErrorKind::not_found, "no fleet named '{}' rents machines", printable(name.substr(0, 100)));
}

void on_catalog(State& state, const std::string& backend, std::shared_ptr<const Catalog> catalog,
                std::optional<std::string> trouble, Time now) {
  autoscaler::BackendInfo& backend_info = state.settings.backend_infos.at(backend);
  if (catalog) backend_info.catalog = std::move(catalog);
  backend_info.trouble = std::move(trouble);
  state.cloud.market.set_backend(backend, backend_info);
  state.cloud.review_by(now);
}

void on_backend_answer(State& state, const BackendCall& call, const BackendAnswer& answer, Time now) {
  using Kind = BackendCall::Kind;
  if (call.kind == Kind::list) return on_listed(state, call, answer, now);
  state.cloud.review_by(now);
  if (call.kind == Kind::create_volume || call.kind == Kind::remove_volume)
    return on_volume_answer(state, call, answer, now);
  const auto found = state.cloud.instances.find(call.instance.id);
  // If it was made after all, a listing finds it by its tag.
  if (found == state.cloud.instances.end()) return void(state.cloud.reconciliations[call.backend].is_urgent = true);
  InstanceState& instance = found->second;
  instance.calls.in_flight = false;
  if (call.kind == Kind::attach) on_attached(state, instance, answer, now);
  if (call.kind == Kind::remove) on_removed(state, instance, call, answer, now);
  if (call.kind == Kind::create) on_created(state, instance, answer, now);
}

Result<> check_fleet(const State& state, const CloudFleet& fleet) {
  for (const auto& [name, node] : state.nodes) {
    if (node.record.fleet == fleet.name && !node.record.hardware.lease)
      return fail(ErrorKind::conflict, "fleet {} has {}, which is not rented; choose another name", fleet.name, name);
  }
  const autoscaler::Market& market = state.cloud.market;
  std::vector<std::string> backends;
  for (const auto& [name, backend_info] : market.backend_infos()) backends.push_back(name);
  if (backends.empty())
    return fail(ErrorKind::unfit, "the server has no backend to rent from; add one under `backends` in its config.yml");
  for (const auto& [name, backend_info] : market.backend_infos()) {
    if (!backend_info.catalog && !backend_info.trouble)
      return fail(ErrorKind::unavailable, "the catalog of {} is still being fetched; try again shortly", name);
  }
  // A fleet can always be made smaller.
  const auto known = state.cloud.fleets.find(fleet.name);
  const bool same_offers = known != state.cloud.fleets.end() && known->second.spec.sourcing == fleet.sourcing &&
                           known->second.spec.resources == fleet.resources;
  if (same_offers || !market.offers_for(fleet).empty()) return {};
  std::vector<std::string> causes{market.why_none({.paused_too = true}, fleet)};
  for (const auto& [name, backend_info] : market.backend_infos()) {
    if (!backend_info.catalog) causes.push_back(fmt::format("the catalog of {}: {}", name, *backend_info.trouble));
  }
  return fail(ErrorKind::unfit, "no offer suits fleet {}: {}", fleet.name, joined(causes, "; "));
}

Result<> on_fleet(State& state, const CloudFleet& fleet, const std::string& user, Time now) {
  INSPAN_CHECK(check_fleet(state, fleet));
  FleetRecord& record = state.cloud.fleets[fleet.name];
  if (record.spec.name.empty() || record.deleted || record.spec.nodes != fleet.nodes) record.owed = fleet.nodes.target;
  record.spec = fleet;
  record.deleted = false;
  state.cloud.market.set_fleet(fleet);
  for (auto& [id, instance] : state.cloud.instances) instance.allowed_by_fleet.reset();
  log_fleet(state, fleet.name, "fleet.changed", fmt::format("is to have {} nodes", to_text(fleet.nodes)), user, now);
  return {};
}

Result<> on_delete_fleet(State& state, const std::string& name, const std::string& user, Time now) {
  INSPAN_TRY(record, fleet_named(state, name));
  record->deleted = true;
  record->wasted.clear();
  record->suspended_at.reset();
  state.cloud.market.remove_fleet(name);
  log_fleet(state, name, "fleet.deleted", "is deleted; its machines go as they become idle", user, now);
  return {};
}

Result<> could_rent(const State& state, const scheduler::Request& request) {
  const scheduler::Demand& demand = *request.demand;
  const autoscaler::Market& market = state.cloud.market;
  INSPAN_TRY(site, site_of_volumes(state, demand));
  const std::vector<const CloudFleet*> fleets = market.fleets_for(demand);
  const auto ceiling = state.scheduler.projects().ceiling(request.project, request.user);
  if (fleets.empty())
    return fail(ErrorKind::unfit, "{}",
                demand.may_rent || market.fleets().empty() ? "" : "it may not rent a machine (--reuse)");
  if (ceiling && !demand.least().within(*ceiling))
    return fail(ErrorKind::unfit, "it is past the limits of project {} on any machine", request.project);
  const std::optional<Microdollars> price = market.least_price(demand, site);
  if (price && ceiling && price > ceiling->cost) {
    return fail(ErrorKind::unfit, "renting for it costs {} an hour, and project {} is limited to {}", to_text(*price),
                request.project, to_text(ceiling->cost));
  }
  if (price || market.is_undecided()) return {};
  std::vector<std::string> causes;
  causes.reserve(fleets.size());
  for (const CloudFleet* fleet : fleets) causes.push_back(why_no_offer(market, *fleet, demand, site));
  return fail(ErrorKind::unfit, "{}", joined(causes, "; "));
}

bool may_rent(const State& state, const scheduler::Request& request) {
  const auto grows = [](const CloudFleet* fleet) { return fleet->nodes.max != fleet->nodes.min; };
  return std::ranges::any_of(state.cloud.market.fleets_for(*request.demand), grows) && could_rent(state, request);
}

scheduler::Request with_worth(const State& state, scheduler::Request request) {
  const scheduler::Demand& demand = *request.demand;
  if (state.cloud.market.fleets().empty() || !demand.may_rent || !demand.volumes.empty()) return request;
  if (const std::optional<Microdollars> price = state.cloud.market.least_price(demand, std::nullopt)) {
    auto valued = std::make_shared<scheduler::Demand>(demand);
    valued->worth = autoscaler::worth_of(demand.parts.size() == 1 ? *price / demand.nodes() : *price);
    request.demand = std::move(valued);
  }
  return request;
}

std::string progress_of(const InstanceState& instance, bool for_admin) {
  const Instance& record = instance.record;
  const std::string& cause = instance.calls.error.text(for_admin);
  const std::string error = cause.empty() ? "" : "; " + cause;
  if (record.stage == InstanceStage::deleting) {
    return fmt::format("{}; {}", record.reason,
                       error.empty() ? "until the backend confirms it gone" : "deleting it fails: " + cause);
  }
  if (record.stage == InstanceStage::requested && instance.unanswered > 0)
    return "it is not known whether it was made" + error;
  return (record.stage == InstanceStage::requested ? "asked for" : "waiting for its agent") + error;
}

std::optional<std::string> provisioning_status(const State& state, RunId run) {
  const Cloud& cloud = state.cloud;
  if (const auto hindrance = cloud.why_not_rented.find(run); hindrance != cloud.why_not_rented.end())
    return hindrance->second;
  const InstanceState* instance = cloud.awaited.contains(run) ? cloud.instance_of(cloud.awaited.at(run)) : nullptr;
  if (instance == nullptr) return std::nullopt;
  const Offer& offer = instance->record.lease.offer;
  return fmt::format("waits for {} to boot: {}, {} an hour{}", instance->record.node, to_text(offer),
                     to_text(offer.price), instance->calls.error.empty() ? "" : "; " + instance->calls.error.summary);
}

}  // namespace inspan::control
