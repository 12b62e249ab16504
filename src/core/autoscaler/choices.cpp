// Finds the offers that a fleet may rent for a job.
#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/autoscaler/market.h"
#include "core/model/fleet.h"

namespace inspan::autoscaler {
namespace {

using scheduler::Demand;
using scheduler::DemandPart;

constexpr std::size_t kMaxChoices = 10;
constexpr std::size_t kMaxCacheEntries = 10'000;

OfferFilter filter_of(const CloudFleet& fleet) {
  OfferFilter offer_filter;
  const std::string from = "fleet " + fleet.name;
  offer_filter.add(fleet.sourcing, from);
  offer_filter.add_ranges(fleet.resources, from);
  if (const int blocks = fleet.blocks.value_or(kAutoBlocks); blocks != kAutoBlocks) {
    offer_filter.add(fmt::format("blocks={}", blocks), from, [blocks](const MachineType& machine) {
      return machine.gpus % blocks == 0 && machine.cpus >= kCore * blocks;
    });
  }
  return offer_filter;
}

// Adds dstack's defaults for the resources that the run leaves out.
void add_defaults(const Resources& asked, OfferFilter& offer_filter) {
  Resources defaults;
  if (!asked.cpu) defaults.cpu = CpuRequest{.count = {kCore * 2, std::nullopt}};
  if (!asked.memory) defaults.memory = Range<Bytes>{kGigabyte * 8, std::nullopt};
  if (!asked.disk) defaults.disk = Range<Bytes>{kGigabyte * 100, std::nullopt};
  offer_filter.add_ranges(defaults, "the default for renting");
}

// Returns whether machine types are asked for by name. A search for the dearest offer allows for a run that would name
// it.
bool names_types(const OfferSearch& query, const CloudFleet& fleet) {
  return !query.demand.sourcing.instance_types.empty() || !fleet.sourcing.instance_types.empty() || query.dearer_too;
}

OfferFilter filter_of(const OfferSearch& query, const CloudFleet& fleet) {
  const Demand& demand = query.demand;
  OfferFilter offer_filter = filter_of(fleet);
  if (const auto& site = query.site) {
    OfferConstraints there{{site->backend}, {site->region}, {}, {}, SpotPolicy::either};
    if (!site->zone.empty()) there.zones = {site->zone};
    offer_filter.add(there, "the zone of its volumes");
  }
  const bool named = !demand.sourcing.instance_types.empty();
  if (!names_types(query, fleet)) {
    offer_filter.add("whole GPUs", "unless instance_types names it",
                     [](const MachineType& machine) { return machine.gpu_part == kWholeGpu; });
  }
  if (demand.parts.empty()) return offer_filter;
  const Resources& asked = demand.parts[query.part].resources;
  offer_filter.add(demand.sourcing, "the run");
  offer_filter.add_room_for(asked, "the run");
  if (!named) add_defaults(asked, offer_filter);
  const bool names_gpu_fleet = !demand.fleets.empty() && fleet.resources.gpu && fleet.resources.gpu->count.min != 0;
  if ((!asked.gpu || asked.gpu->count.max == 0) && !named && !names_gpu_fleet)
    offer_filter.add("no GPUs", "the run asks for none", [](const MachineType& machine) { return machine.gpus == 0; });
  return offer_filter;
}

// Returns about how many such jobs the machine holds.
std::int64_t copies_on(const MachineType& machine, const DemandPart& part) {
  scheduler::Load each = part.least();
  if (each.gpus.value == 0) {
    if (each.cpus.value == 0) each.cpus = scheduler::kDefaultCpus;
    if (each.memory.value == 0) each.memory = scheduler::kDefaultMemory;
  }
  const auto times = [](auto has, auto takes) { return takes.value > 0 ? has.value / takes.value : INT64_MAX; };
  std::int64_t copies = std::min(times(machine.cpus, each.cpus), times(machine.memory, each.memory));
  if (const Share* share = part.share(); share != nullptr && share->memory && machine.gpu_memory)
    copies = std::min(copies, times(*machine.gpu_memory, *share->memory) * machine.gpus / part.least_gpus());
  return std::min(copies, times(kWholeGpu * machine.gpus, each.gpus));
}

}  // namespace

Demand offer_demand(Demand demand) {
  return {.parts = std::move(demand.parts),
          .needs_engine = demand.needs_engine,
          .needs_root = demand.needs_root,
          .fleets = std::move(demand.fleets),
          .within = demand.within,
          .sourcing = std::move(demand.sourcing),
          .pod_image = std::move(demand.pod_image)};
}

std::optional<scheduler::Use> Choice::fit(const Demand& demand, const DemandPart& part,
                                          const scheduler::Room& room) const {
  const auto suited = scheduler::suited_gpus(demand, part, *kind);
  auto use = suited ? scheduler::fit({demand, part}, node, room, *suited) : tl::unexpected(suited.error());
  if (!use || (demand.within == Locality::rack && node.rack.empty())) return std::nullopt;
  return std::move(*use);
}

ChoicePtr Market::choice_of(const CloudFleet& fleet, const Offer& offer) const {
  ChoicePtr& known = choice_by_offer_[{fleet.name, offer}];
  if (known) return known;
  auto hardware = std::make_shared<const Hardware>(hardware_for(fleet, {offer}));
  auto kind = std::make_unique<const scheduler::NodeKind>(scheduler::NodeKind::of({*hardware, fleet.name}));
  scheduler::Node node{.kind = kind.get(),
                       .memory = hardware->memory,
                       .free = scheduler::Room::of(*hardware),
                       .rack = hardware->labels.contains("rack") ? hardware->labels.at("rack") : "",
                       .hardware = hardware};
  return known = std::make_shared<const Choice>(Choice{fleet.name, offer, std::move(kind), std::move(node)});
}

// Returns the listing as an offer, in the first of its zones that will do.
std::optional<Offer> Market::offer_of(const std::string& backend, const Catalog::Listing& listing,
                                      const OfferSearch& query, const CloudFleet& fleet) const {
  const Catalog& catalog = *backend_infos_.at(backend).catalog;
  Offer offer{backend,       catalog.regions[listing.region].name, "", listing.spot,
              listing.price, catalog.types[listing.type]};
  if (is_distrusted(offer, query.avoid_scope)) return std::nullopt;
  std::vector<std::string> zones = catalog.zones_of(listing);
  const std::vector<std::string> sited =
      query.site && !query.site->zone.empty() ? std::vector{query.site->zone} : std::vector<std::string>();
  for (const auto* wanted : {&sited, &query.demand.sourcing.zones, &fleet.sourcing.zones}) {
    if (wanted->empty()) continue;
    if (zones.empty()) {
      std::ranges::copy_if(*wanted, std::back_inserter(zones), [&](const std::string& zone) {
        return equals_ignore_case(zone.substr(0, offer.region.size()), offer.region);
      });
    }
    std::erase_if(zones, [&](const std::string& zone) { return !contains_ignore_case(*wanted, zone); });
    if (zones.empty()) return std::nullopt;
  }
  if (zones.empty()) zones.emplace_back();
  for (std::string& zone : zones) {
    offer.zone = std::move(zone);
    if (query.paused_too || pause_of(offer) == nullptr) return offer;
  }
  return std::nullopt;
}

// Returns the cheapest offer of each type that passes the filters, the cheapest first.
std::vector<Offer> Market::filter_offers(const OfferSearch& query, const CloudFleet& fleet,
                                         std::vector<FilterCount>* removals) const {
  std::vector<Offer> offers;
  for (const auto& entry : backend_infos_) {
    const std::string& backend = entry.first;
    const BackendInfo& backend_info = entry.second;
    if (!backend_info.catalog) continue;
    OfferFilter offer_filter = filter_of(query, fleet);
    offer_filter.add({.regions = backend_info.traits.regions, .spot = SpotPolicy::either}, "backend " + backend);
    offer_filter.add("machines that the agent runs on", "backend " + backend, [&](const MachineType& machine) {
      return machine.arch == backend_info.traits.arch.value_or(machine.arch) && machine.vendor <= GpuVendor::amd &&
             machine.gpus <= static_cast<int>(kMaxGpusPerNode);
    });
    if (!names_types(query, fleet) && !backend_info.traits.only_if_named.empty()) {
      offer_filter.add("no burstable types", "unless instance_types names it", [&](const MachineType& machine) {
        return std::ranges::none_of(backend_info.traits.only_if_named,
                                    [&](const std::string& start) { return machine.name.starts_with(start); });
      });
    }
    if (backend_info.traits.pod_image && !query.demand.parts.empty()) {
      offer_filter.add("an image and commands, and no share, volumes, user, entrypoint, docker or privileged",
                       "backend " + backend,
                       [&](const MachineType& /*unused*/) { return !query.demand.pod_image.empty(); });
    }
    offer_filter.filter_offers(backend, *backend_info.catalog, [&](const Catalog::Listing& listing) {
      std::optional<Offer> offer = offer_of(backend, listing, query, fleet);
      if (offer) offers.push_back(std::move(*offer));
      return !offer || query.dearer_too;
    });
    if (removals == nullptr) continue;
    for (FilterCount& each : offer_filter.removals()) {
      const auto same = std::ranges::find_if(
          *removals, [&](const FilterCount& other) { return other.filter == each.filter && other.from == each.from; });
      same == removals->end() ? removals->push_back(std::move(each)) : void(same->removed += each.removed);
    }
  }
  // At one price, the larger machine goes first, but the smaller pod.
  std::ranges::stable_sort(offers, {}, [this](const Offer& offer) {
    const MachineType& machine = offer.machine;
    const int sign = backend_infos_.at(offer.backend).traits.pod_image ? 1 : -1;
    return std::tuple(offer.price, sign * machine.gpus, sign * machine.cpus.value, sign * machine.memory.value);
  });
  return offers;
}

Choices Market::choices(const OfferSearch& query) const {
  if (const auto known = choices_.find(query); known != choices_.end()) return known->second;
  if (!distrusted_.empty() && !query.paused_too && query.avoid_scope == OfferSearch::AvoidScope::none) {
    for (const OfferSearch::AvoidScope avoid_scope :
         {OfferSearch::AvoidScope::backend, OfferSearch::AvoidScope::region, OfferSearch::AvoidScope::offer}) {
      OfferSearch wary = query;
      wary.avoid_scope = avoid_scope;
      if (Choices others = choices(wary); !others.empty()) return choices_[query] = std::move(others);
    }
  }
  const CloudFleet& fleet = fleets_.at(query.fleet);
  const DemandPart* part = query.demand.parts.empty() ? nullptr : &query.demand.parts[query.part];
  Choices found;
  std::int64_t most = 0;
  for (const Offer& offer : filter_offers(query, fleet, nullptr)) {
    const std::int64_t copies = part == nullptr ? 1 : std::max<std::int64_t>(copies_on(offer.machine, *part), 1);
    if (copies <= most || found.size() == kMaxChoices) continue;
    ChoicePtr choice = choice_of(fleet, offer);
    if (part != nullptr && !choice->fit(query.demand, *part, choice->node.free)) continue;
    found.push_back(std::move(choice));
    most = copies;
    if (backend_infos_.at(offer.backend).traits.pod_image) break;
  }
  if (choices_.size() > kMaxCacheEntries) choices_.clear();
  return choices_[query] = std::move(found);
}

std::vector<const CloudFleet*> Market::fleets_for(const Demand& demand) const {
  std::vector<const CloudFleet*> fleets;
  for (const auto& [name, fleet] : fleets_) {
    const bool named = demand.fleets.empty() || std::ranges::count(demand.fleets, name) > 0;
    if (named && (demand.may_rent || fleet.nodes.max == fleet.nodes.min)) fleets.push_back(&fleet);
  }
  return fleets;
}

std::optional<Microdollars> Market::least_price(const Demand& demand, const std::optional<Site>& site) const {
  std::optional<Microdollars> least;
  for (const CloudFleet* fleet : fleets_for(demand)) {
    const bool fixed = fleet->nodes.max == fleet->nodes.min;
    if (fleet->nodes.max.value_or(INT32_MAX) < demand.nodes() || (fixed && site)) continue;
    OfferSearch query{fleet->name, offer_demand(demand), 0, site, true};
    std::optional<Microdollars> sum = Microdollars{};
    for (const DemandPart& part : query.demand.parts) {
      const Choices found = choices(fixed ? OfferSearch{.fleet = fleet->name, .paused_too = true} : query);
      const bool holds = !found.empty() && found.front()->fit(query.demand, part, found.front()->node.free);
      sum = sum && holds ? std::optional(*sum + found.front()->offer.price * part.nodes) : std::nullopt;
      ++query.part;
    }
    if (sum) least = std::min(least.value_or(*sum), *sum);
  }
  return least;
}

std::string Market::why_none(const OfferSearch& query, const CloudFleet& fleet) const {
  std::vector<std::string> causes;
  std::int64_t all = 0;
  for (const auto& [name, backend_info] : backend_infos_) {
    if (backend_info.catalog) all += std::ssize(backend_info.catalog->listings);
    if (!backend_info.catalog && backend_info.trouble) causes.push_back(name + " has no catalog");
  }
  std::vector<FilterCount> removals;
  const std::vector<Offer> left = filter_offers(query, fleet, &removals);
  if (!left.empty()) return fmt::format("a machine such as {} does not hold it", to_text(left.front()));
  if (all > 0) causes.push_back(fmt::format("of {}, {}", counted(all, "offer"), to_text(removals)));
  return causes.empty() ? "the server's config.yml has no backends" : joined(causes, "; ");
}

std::vector<Offer> Market::offers_for(const CloudFleet& fleet) const {
  return filter_offers({.paused_too = true}, fleet, nullptr);
}

Microdollars Market::highest_price(const CloudFleet& fleet) const {
  const std::vector<Offer> all = filter_offers({.paused_too = true, .dearer_too = true}, fleet, nullptr);
  return all.empty() ? Microdollars{} : all.back().price;
}

bool Market::allows(const CloudFleet& fleet, const Offer& offer) const {
  Catalog one{
      {offer.machine}, {{offer.region, {offer.zone}}}, {{offer.price, offer.zone.empty() ? 0U : 1U, 0, 0, offer.spot}}};
  one.types.front().disk.reset();
  bool kept = false;
  filter_of(fleet).filter_offers(offer.backend, one, [&](const Catalog::Listing& /*unused*/) { return kept = true; });
  return kept;
}

}  // namespace inspan::autoscaler
