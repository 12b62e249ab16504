// The routes for offers, for fleets that rent their machines, and for volumes.
#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"
#include "config/catalog/search.h"
#include "config/task/task.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/volumes.h"
#include "protocol/api/renting.h"
#include "protocol/install/installation.h"
#include "server/http/router.h"
#include "server/http/routes/edits.h"
#include "server/http/views/renting_view.h"

namespace inspan::server {
namespace {

constexpr std::size_t kOffersInPlan = 5;

// Presents the free part of a node as a catalog with one machine of that size. Only whole GPUs count, and only those of
// the first model that is free.
catalog::Stock stock_of(const control::NodeState& node, const scheduler::Node& books) {
  const Hardware& hardware = node.record.hardware;
  Offer offer = hardware.lease ? hardware.lease->offer : Offer{kOwnBackend};
  const scheduler::Load free = books.available();
  MachineType& machine = offer.machine;
  machine = {hardware.lease ? machine.name : node.record.name, hardware.arch, free.cpus, free.memory, machine.disk};
  scheduler::each_gpu(books.whole, [&](int position) {
    const Gpu& gpu = hardware.gpus[position];
    if (machine.gpus > 0 && machine.gpu != printable(gpu.name)) return;
    std::tie(machine.gpu, machine.vendor, machine.gpu_memory) =
        std::tuple(printable(gpu.name), gpu.vendor, nominal_memory(gpu));
    ++machine.gpus;
  });
  if (!hardware.lease) offer.price = part_of_price(hardware, kWholeGpu * machine.gpus, free.cpus, free.memory);
  Catalog one{
      {machine}, {{offer.region, {offer.zone}}}, {{offer.price, offer.zone.empty() ? 0U : 1U, 0, 0, offer.spot}}};
  return {offer.backend,
          {std::make_shared<const Catalog>(std::move(one))},
          node.record.name,
          books.tenants.empty() ? "idle" : "busy"};
}

// The catalogs that a query for offers searches, and the filter of the fleet that it names.
struct Shop {
  std::vector<catalog::Stock> stocks;
  Sieve sieve;
};

Result<Shop> shop_of(const control::State& state, const std::optional<std::string>& fleet) {
  Shop shop;
  bool is_known = !fleet;
  for (const auto& [name, node] : state.nodes) {
    const scheduler::Node& books = state.scheduler.books().node(*state.scheduler.books().find(name));
    if (node.record.fleet != fleet.value_or(node.record.fleet)) continue;
    is_known = true;
    if (books.open() && books.free.cpus.value > 0 && books.free.memory.value > 0)
      shop.stocks.push_back(stock_of(node, books));
  }
  const auto& renting = state.cloud.market.fleets();
  if (fleet && !renting.contains(*fleet))
    return is_known ? Result<Shop>(shop)
                    : fail(ErrorKind::not_found, "there is no fleet '{}'", printable(fleet->substr(0, 100)));
  if (fleet) {
    shop.sieve.add(renting.at(*fleet).sourcing, "fleet " + *fleet);
    shop.sieve.add_ranges(renting.at(*fleet).resources, "fleet " + *fleet);
  }
  for (const auto& [name, seller] : state.cloud.market.sellers())
    shop.stocks.push_back(
        {.backend = name, .loaded = {seller.catalog, seller.trouble}, .regions = seller.traits.regions});
  return shop;
}

Result<> find_offers(Call& call, Readers& /*unused*/, api::None /*unused*/, api::OfferQuery query) {
  if (query.max_offers > api::kMostOffersFromServer)
    return fail(ErrorKind::invalid, "a server lists up to {} offers at a time", api::kMostOffersFromServer);
  call.server.engine->look([kept = call.shared_from_this(), query = std::move(query)](const control::State& state) {
    kept->resume([kept, query, shop = shop_of(state, query.fleet)](Readers& /*unused*/) -> Result<> {
      INSPAN_CHECK(shop);
      return catalog::search(shop->stocks, query, shop->sieve).map([&](api::Offers found) {
        for (api::CatalogView& each : found.catalogs) each = shown_catalog(std::move(each), kept->user.admin);
        kept->answer(found);
      });
    });
  });
  return {};
}

api::FleetPlan plan_of(const control::State& state, const CloudFleet& fleet) {
  const std::vector<Offer> offers = state.cloud.market.offers_for(fleet);
  const auto known = state.cloud.fleets.find(fleet.name);
  api::FleetPlan plan{.name = fleet.name,
                      .is_new = known == state.cloud.fleets.end() || known->second.deleted,
                      .types = std::ssize(offers)};
  plan.suspended = known != state.cloud.fleets.end() && known->second.suspended_at;
  for (const auto& [id, rental] : state.cloud.rentals)
    plan.machines += rental.record.fleet == fleet.name && rental.record.stage != Stage::deleting ? 1 : 0;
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

Result<> set_fleet(Call& call, Readers& /*unused*/, const api::FleetParams& params) {
  INSPAN_TRY(body, json::parse(call.request.body));
  INSPAN_TRY(fleet, config::cloud_fleet_from_json(body));
  const auto change = [&call, fleet, params](Step& step) -> Result<api::FleetPlan> {
    INSPAN_TRY(hosts, store::find_fleet(step.db, fleet.name));
    if (hosts) return fail(ErrorKind::conflict, "fleet {} has hosts over SSH; choose another name", fleet.name);
    INSPAN_CHECK(control::check_fleet(step.state, fleet));
    api::FleetPlan plan = plan_of(step.state, fleet);
    if (!params.dry_run) INSPAN_CHECK(control::on_fleet(step.state, fleet, call.user.name, step.now));
    return plan;
  };
  call.server.engine->apply(change, [kept = call.shared_from_this()](Result<api::FleetPlan> made) {
    // A server that has just started is still fetching its catalogs.
    if (!made && made.error().kind == ErrorKind::unavailable &&
        kept->wait_for({Topic::Kind::events}, std::chrono::seconds(5)))
      return;
    kept->resume([kept, plan = std::move(made)](Readers& /*unused*/) {
      return plan.map([&](const api::FleetPlan& own) { kept->answer(own); });
    });
  });
  return {};
}

Result<> delete_fleet(Call& call, Readers& /*unused*/, const api::Named& params) {
  return edit(call, [&call, params](Step& step) {
    return control::on_delete_fleet(step.state, params.name, call.user.name, step.now);
  });
}

Result<> resume_fleet(Call& call, Readers& /*unused*/, const api::Named& params) {
  return edit(call, [&call, params](Step& step) {
    return control::on_resume_fleet(step.state, params.name, call.user.name, step.now);
  });
}

Result<> send_program(const Call& call, Readers& /*unused*/, const api::Named& params) {
  if (std::ranges::count(ssh::agent_programs(), params.name) == 0)
    return fail(ErrorKind::not_found, "that is not one of the agent's programs");
  INSPAN_TRY(bytes, os::read_file(os::sibling_program(params.name), kGigabyte));
  call.reply.send({200, {{"content-type", "application/octet-stream"}}, std::move(bytes)});
  return {};
}

api::VolumeView view_of(const control::State& state, const control::VolumeState& volume, bool for_admin) {
  const VolumeRecord& record = volume.record;
  const auto known = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(printable(text));
  };
  const control::RentalState* holder = control::holder_of(state, record.key());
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

Result<> list_volumes(Call& call, Readers& /*unused*/, const api::InProject& /*unused*/) {
  call.server.engine->look([kept = call.shared_from_this()](const control::State& state) {
    std::vector<api::VolumeView> views;
    for (const auto& [key, volume] : state.cloud.volumes) {
      if (volume.record.project == kept->project) views.push_back(view_of(state, volume, kept->user.admin));
    }
    kept->answer(views);
  });
  return {};
}

Result<> set_volume(Call& call, Readers& /*unused*/, const api::ApplyVolumeParams& params) {
  INSPAN_TRY(body, json::parse(call.request.body));
  INSPAN_TRY(volume, config::volume_from_json(body));
  if (volume.volume_id && !call.user.admin)
    return fail(ErrorKind::forbidden,
                "`volume_id` could name any volume of the cloud account, so it takes an administrator");
  return edit(call, [&call, volume, params](Step& step) {
    return params.dry_run ? control::check_volume(step.state, call.project, volume)
                          : control::on_volume(step.state, call.project, volume, call.user.name, step.now);
  });
}

Result<> delete_volume(Call& call, Readers& /*unused*/, const api::VolumeParams& params) {
  return edit(call, [&call, params](Step& step) {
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
  router.add(api::kProgram, send_program);
  router.add(api::kVolumes, list_volumes);
  router.add(api::kSetVolume, set_volume);
  router.add(api::kDeleteVolume, delete_volume);
}

}  // namespace inspan::server
