// The routes for offers, for fleets that rent their machines, and for volumes.
#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"
#include "config/catalog/search.h"
#include "config/task/task.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/volumes.h"
#include "protocol/api/renting.h"
#include "protocol/ssh/installation.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/http/views/renting_view.h"

namespace inspan::server {
namespace {

constexpr std::size_t kOffersInPlan = 5;

// Presents the free part of a node as a catalog with one machine of that size. Only whole GPUs count, and only those of
// the first model that is free.
catalog::BackendCatalog stock_of(const control::NodeState& node, const scheduler::Node& indexed) {
  const Hardware& hardware = node.record.hardware;
  Offer offer = hardware.lease ? hardware.lease->offer : Offer{kOwnBackend};
  const scheduler::Load free = indexed.available();
  MachineType& machine = offer.machine;
  machine = {hardware.lease ? machine.name : node.record.name, hardware.arch, free.cpus, free.memory, machine.disk};
  scheduler::each_gpu(indexed.whole, [&](int position) {
    const Gpu& gpu = hardware.gpus[position];
    if (machine.gpus > 0 && machine.gpu != printable(gpu.name)) return;
    std::tie(machine.gpu, machine.vendor, machine.gpu_memory) =
        std::tuple(printable(gpu.name), gpu.vendor, nominal_memory(gpu));
    ++machine.gpus;
  });
  if (!hardware.lease) offer.price = prorated_price(hardware, kWholeGpu * machine.gpus, free.cpus, free.memory);
  Catalog one{
      {machine}, {{offer.region, {offer.zone}}}, {{offer.price, offer.zone.empty() ? 0U : 1U, 0, 0, offer.spot}}};
  return {offer.backend,
          {std::make_shared<const Catalog>(std::move(one))},
          node.record.name,
          indexed.allocations.empty() ? "idle" : "busy"};
}

// The catalogs that a query for offers searches, and the filter of the fleet that it names.
struct OfferSources {
  std::vector<catalog::BackendCatalog> stocks;
  OfferFilter offer_filter;
};

Result<OfferSources> offer_sources_of(const control::State& state, const std::optional<std::string>& fleet) {
  OfferSources sources;
  bool is_known = !fleet;
  for (const auto& [name, node] : state.nodes) {
    const scheduler::Node& indexed = state.scheduler.node_index().node(*state.scheduler.node_index().find(name));
    if (node.record.fleet != fleet.value_or(node.record.fleet)) continue;
    is_known = true;
    if (indexed.ready() && indexed.free.cpus.value > 0 && indexed.free.memory.value > 0)
      sources.stocks.push_back(stock_of(node, indexed));
  }
  const auto& renting = state.cloud.market.fleets();
  if (fleet && !renting.contains(*fleet))
    return is_known ? Result<OfferSources>(sources)
                    : fail(ErrorKind::not_found, "there is no fleet '{}'", printable(fleet->substr(0, 100)));
  if (fleet) {
    sources.offer_filter.add(renting.at(*fleet).sourcing, "fleet " + *fleet);
    sources.offer_filter.add_ranges(renting.at(*fleet).resources, "fleet " + *fleet);
  }
  for (const auto& [name, backend_info] : state.cloud.market.backend_infos())
    sources.stocks.push_back({.backend = name,
                              .loaded = {backend_info.catalog, backend_info.trouble},
                              .regions = backend_info.traits.regions});
  return sources;
}

Result<> find_offers(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, api::OfferQuery query) {
  if (query.max_offers > api::kMaxOffersFromServer)
    return fail(ErrorKind::invalid, "a server lists up to {} offers at a time", api::kMaxOffersFromServer);
  call.engine.read([shared_call = call.shared_from_this(), query = std::move(query)](const control::State& state) {
    shared_call->resume(
        [shared_call, query, sources = offer_sources_of(state, query.fleet)](StoreReaders& /*unused*/) -> Result<> {
          INSPAN_CHECK(sources);
          return catalog::search(sources->stocks, query, sources->offer_filter).map([&](api::Offers found) {
            for (api::CatalogView& each : found.catalogs)
              each = shown_catalog(std::move(each), shared_call->user.admin);
            shared_call->answer(found);
          });
        });
  });
  return {};
}

api::FleetPlan fleet_plan_of(const control::State& state, const CloudFleet& fleet) {
  const std::vector<Offer> offers = state.cloud.market.offers_for(fleet);
  const auto known = state.cloud.fleets.find(fleet.name);
  api::FleetPlan plan{.name = fleet.name,
                      .is_new = known == state.cloud.fleets.end() || known->second.deleted,
                      .types = std::ssize(offers)};
  plan.suspended = known != state.cloud.fleets.end() && known->second.suspended_at;
  for (const auto& [id, instance] : state.cloud.instances)
    plan.machines += instance.record.fleet == fleet.name && instance.record.stage != InstanceStage::deleting ? 1 : 0;
  if (offers.empty()) return plan;
  for (const Offer& offer : std::span(offers).first(std::min(kOffersInPlan, offers.size())))
    plan.offers.push_back(api::view_of(offer));
  plan.rents = std::max(
      (plan.is_new || known->second.spec.nodes != fleet.nodes ? fleet.nodes.target : fleet.nodes.min) - plan.machines,
      0);
  plan.hourly_price = in_dollars(offers.front().price * plan.rents);
  plan.highest_price = in_dollars(state.cloud.market.highest_price(fleet));
  return plan;
}

Result<> set_fleet(Call& call, StoreReaders& /*unused*/, const api::FleetParams& params) {
  INSPAN_TRY(body, json::parse(call.request.body));
  INSPAN_TRY(fleet, config::cloud_fleet_from_json(body));
  const auto change = [&call, fleet, params](Step& step) -> Result<api::FleetPlan> {
    INSPAN_TRY(hosts, store::find_fleet(step.db, fleet.name));
    if (hosts) return fail(ErrorKind::conflict, "fleet {} has hosts over SSH; choose another name", fleet.name);
    INSPAN_CHECK(control::check_fleet(step.state, fleet));
    api::FleetPlan plan = fleet_plan_of(step.state, fleet);
    if (!params.dry_run) INSPAN_CHECK(control::on_fleet(step.state, fleet, call.user.name, step.now));
    return plan;
  };
  call.engine.commit(change, [shared_call = call.shared_from_this()](Result<api::FleetPlan> made) {
    // A server that has just started is still fetching its catalogs.
    if (!made && made.error().kind == ErrorKind::unavailable &&
        shared_call->wait_for({Topic::Kind::events}, std::chrono::seconds(5)))
      return;
    shared_call->resume([shared_call, plan = std::move(made)](StoreReaders& /*unused*/) {
      return plan.map([&](const api::FleetPlan& own) { shared_call->answer(own); });
    });
  });
  return {};
}

Result<> delete_fleet(Call& call, StoreReaders& /*unused*/, const api::Named& params) {
  return commit_and_answer(call, [&call, params](Step& step) {
    return control::on_delete_fleet(step.state, params.name, call.user.name, step.now);
  });
}

Result<> resume_fleet(Call& call, StoreReaders& /*unused*/, const api::Named& params) {
  return commit_and_answer(call, [&call, params](Step& step) {
    return control::on_resume_fleet(step.state, params.name, call.user.name, step.now);
  });
}

Result<> send_program(const Call& call, StoreReaders& /*unused*/, const api::Named& params) {
  if (std::ranges::count(ssh::agent_programs(), params.name) == 0)
    return fail(ErrorKind::not_found, "that is not one of the agent's programs");
  INSPAN_TRY(bytes, os::read_file(os::sibling_program(params.name), kGigabyte));
  call.reply.send({200, {{"content-type", "application/octet-stream"}}, std::move(bytes)});
  return {};
}

api::VolumeView volume_view(const control::State& state, const control::VolumeState& volume, bool for_admin) {
  const VolumeRecord& record = volume.record;
  const auto known = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(printable(text));
  };
  const control::InstanceState* holder = control::holder_of(state, record.key());
  return {record.spec.name,
          record.spec.backend,
          record.spec.region,
          known(record.zone),
          record.spec.size,
          record.status,
          known(record.cloud_id),
          known(holder == nullptr ? "" : holder->record.node),
          known(control::error_of(volume).text(for_admin)),
          record.created_at};
}

Result<> list_volumes(Call& call, StoreReaders& /*unused*/, const api::ProjectParams& /*unused*/) {
  call.engine.read([shared_call = call.shared_from_this()](const control::State& state) {
    std::vector<api::VolumeView> views;
    for (const auto& [key, volume] : state.cloud.volumes) {
      if (volume.record.project == shared_call->project)
        views.push_back(volume_view(state, volume, shared_call->user.admin));
    }
    shared_call->answer(views);
  });
  return {};
}

Result<> set_volume(Call& call, StoreReaders& /*unused*/, const api::ApplyVolumeParams& params) {
  INSPAN_TRY(body, json::parse(call.request.body));
  INSPAN_TRY(volume, config::volume_from_json(body));
  if (volume.volume_id && !call.user.admin)
    return fail(ErrorKind::forbidden,
                "`volume_id` could name any volume of the cloud account, so it takes an administrator");
  return commit_and_answer(call, [&call, volume, params](Step& step) {
    return params.dry_run ? control::check_volume(step.state, call.project, volume)
                          : control::on_volume(step.state, call.project, volume, call.user.name, step.now);
  });
}

Result<> delete_volume(Call& call, StoreReaders& /*unused*/, const api::VolumeParams& params) {
  return commit_and_answer(call, [&call, params](Step& step) {
    return control::on_delete_volume(step.state, call.project + "/" + params.name, call.user.name, step.now);
  });
}

}  // namespace

boost::json::value fleet_file_schema() {
  return config::cloud_fleet_schema();
}

boost::json::value volume_file_schema() {
  return config::volume_schema();
}

void add_renting_routes(Router& router) {
  router.add(api::kOffers, find_offers);
  router.add(api::kSetFleet, set_fleet);
  router.add(api::kDeleteFleet, delete_fleet);
  router.add(api::kResumeFleet, resume_fleet);
  router.add(api::kAgentProgram, send_program);
  router.add(api::kVolumes, list_volumes);
  router.add(api::kSetVolume, set_volume);
  router.add(api::kDeleteVolume, delete_volume);
}

}  // namespace inspan::server
