// Finds the offers that a fleet may rent for a job.
#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/autoscaler/market.h"
#include "core/model/fleet.h"

namespace inspan::autoscaler {
namespace {

using scheduler::Demand;
using scheduler::Part;

constexpr std::size_t kMostChoices = 10;
constexpr std::size_t kMostRemembered = 10'000;

Sieve sieve_of(const CloudFleet& fleet) {
  Sieve sieve;
  const std::string from = "fleet " + fleet.name;
  sieve.add(fleet.sourcing, from);
  sieve.add_ranges(fleet.resources, from);
  if (const int blocks = fleet.blocks.value_or(kAutoBlocks); blocks != kAutoBlocks) {
    sieve.add(fmt::format("blocks={}", blocks), from, [blocks](const MachineType& machine) {
      return machine.gpus % blocks == 0 && machine.cpus >= kCore * blocks;
    });
  }
  return sieve;
}

// Adds dstack's defaults for the resources that the run leaves out.
void add_defaults(const Resources& asked, Sieve& sieve) {
  Resources defaults;
  if (!asked.cpu) defaults.cpu = CpuRequest{.count = {kCore * 2, std::nullopt}};
  if (!asked.memory) defaults.memory = Range<Bytes>{kGigabyte * 8, std::nullopt};
  if (!asked.disk) defaults.disk = Range<Bytes>{kGigabyte * 100, std::nullopt};
  sieve.add_ranges(defaults, "the default for renting");
}

// Returns whether machine types are asked for by name. A search for the dearest offer allows for a run that would name
// it.
bool names_types(const Query& query, const CloudFleet& fleet) {
  return !query.demand.sourcing.instance_types.empty() || !fleet.sourcing.instance_types.empty() || query.dearer_too;
}

Sieve sieve_of(const Query& query, const CloudFleet& fleet) {
  const Demand& demand = query.demand;
  Sieve sieve = sieve_of(fleet);
  if (const auto& site = query.site) {
    Sourcing there{{site->backend}, {site->region}, {}, {}, SpotPolicy::either};
    if (!site->zone.empty()) there.zones = {site->zone};
    sieve.add(there, "the zone of its volumes");
  }
  const bool named = !demand.sourcing.instance_types.empty();
  if (!names_types(query, fleet)) {
    sieve.add("whole GPUs", "unless instance_types names it",
              [](const MachineType& machine) { return machine.gpu_part == kWholeGpu; });
  }
  if (demand.parts.empty()) return sieve;
  const Resources& asked = demand.parts[query.part].resources;
  sieve.add(demand.sourcing, "the run");
  sieve.add_room_for(asked, "the run");
  if (!named) add_defaults(asked, sieve);
  const bool names_gpu_fleet = !demand.fleets.empty() && fleet.resources.gpu && fleet.resources.gpu->count.min != 0;
  if ((!asked.gpu || asked.gpu->count.max == 0) && !named && !names_gpu_fleet)
    sieve.add("no GPUs", "the run asks for none", [](const MachineType& machine) { return machine.gpus == 0; });
  return sieve;
}

// Returns about how many such jobs the machine holds.
std::int64_t copies_on(const MachineType& machine, const Part& part) {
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

Demand bare(Demand demand) {
  return {.parts = std::move(demand.parts),
          .needs_engine = demand.needs_engine,
          .needs_root = demand.needs_root,
          .fleets = std::move(demand.fleets),
          .within = demand.within,
          .sourcing = std::move(demand.sourcing),
          .pod_image = std::move(demand.pod_image)};
}

std::optional<scheduler::Use> Choice::fit(const Demand& demand, const Part& part, const scheduler::Room& room) const {
  const auto suited = scheduler::suited_gpus(demand, part, *kind);
  auto use = suited ? scheduler::fit({demand, part}, node, room, *suited) : tl::unexpected(suited.error());
  if (!use || (demand.within == Within::rack && node.rack.empty())) return std::nullopt;
  return std::move(*use);
}

ChoicePtr Market::choice_of(const CloudFleet& fleet, const Offer& offer) const {
  ChoicePtr& known = models_[{fleet.name, offer}];
  if (known) return known;
  auto hardware = std::make_shared<const Hardware>(hardware_for(fleet, {offer}));
  auto kind = std::make_unique<const scheduler::Kind>(scheduler::Kind::of({*hardware, fleet.name}));
  scheduler::Node node{.kind = kind.get(),
                       .memory = hardware->memory,
                       .free = scheduler::Room::of(*hardware),
                       .rack = hardware->labels.contains("rack") ? hardware->labels.at("rack") : "",
                       .hardware = hardware};
  return known = std::make_shared<const Choice>(Choice{fleet.name, offer, std::move(kind), std::move(node)});
}

// Returns the listing as an offer, in the first of its zones that will do.
std::optional<Offer> Market::offer_of(const std::string& backend, const Catalog::Listing& listing, const Query& query,
                                      const CloudFleet& fleet) const {
  const Catalog& catalog = *sellers_.at(backend).catalog;
  Offer offer{backend,       catalog.regions[listing.region].name, "", listing.spot,
              listing.price, catalog.types[listing.type]};
  if (is_distrusted(offer, query.berth)) return std::nullopt;
  std::vector<std::string> zones = catalog.zones_of(listing);
  const std::vector<std::string> sited =
      query.site && !query.site->zone.empty() ? std::vector{query.site->zone} : std::vector<std::string>();
  for (const auto* wanted : {&sited, &query.demand.sourcing.zones, &fleet.sourcing.zones}) {
    if (wanted->empty()) continue;
    if (zones.empty()) {
      std::ranges::copy_if(*wanted, std::back_inserter(zones), [&](const std::string& zone) {
        return same_letters(zone.substr(0, offer.region.size()), offer.region);
      });
    }
    std::erase_if(zones, [&](const std::string& zone) { return !has_name(*wanted, zone); });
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
std::vector<Offer> Market::sift(const Query& query, const CloudFleet& fleet, std::vector<Removal>* removals) const {
  std::vector<Offer> offers;
  for (const auto& entry : sellers_) {
    const std::string& backend = entry.first;
    const Seller& seller = entry.second;
    if (!seller.catalog) continue;
    Sieve sieve = sieve_of(query, fleet);
    sieve.add({.regions = seller.traits.regions, .spot = SpotPolicy::either}, "backend " + backend);
    sieve.add("machines that the agent runs on", "backend " + backend, [&](const MachineType& machine) {
      return machine.arch == seller.traits.arch.value_or(machine.arch) && machine.vendor <= GpuVendor::amd &&
             machine.gpus <= static_cast<int>(kMostGpusOnNode);
    });
    if (!names_types(query, fleet) && !seller.traits.only_if_named.empty()) {
      sieve.add("no burstable types", "unless instance_types names it", [&](const MachineType& machine) {
        return std::ranges::none_of(seller.traits.only_if_named,
                                    [&](const std::string& start) { return machine.name.starts_with(start); });
      });
    }
    if (seller.traits.pod_image && !query.demand.parts.empty()) {
      sieve.add("an image and commands, and no share, volumes, user, entrypoint, docker or privileged",
                "backend " + backend, [&](const MachineType& /*unused*/) { return !query.demand.pod_image.empty(); });
    }
    sieve.sift(backend, *seller.catalog, [&](const Catalog::Listing& listing) {
      std::optional<Offer> offer = offer_of(backend, listing, query, fleet);
      if (offer) offers.push_back(std::move(*offer));
      return !offer || query.dearer_too;
    });
    if (removals == nullptr) continue;
    for (Removal& each : sieve.removals()) {
      const auto same = std::ranges::find_if(
          *removals, [&](const Removal& other) { return other.filter == each.filter && other.from == each.from; });
      same == removals->end() ? removals->push_back(std::move(each)) : void(same->removed += each.removed);
    }
  }
  // At one price, the larger machine goes first, but the smaller pod.
  std::ranges::stable_sort(offers, {}, [this](const Offer& offer) {
    const MachineType& machine = offer.machine;
    const int sign = sellers_.at(offer.backend).traits.pod_image ? 1 : -1;
    return std::tuple(offer.price, sign * machine.gpus, sign * machine.cpus.value, sign * machine.memory.value);
  });
  return offers;
}

Choices Market::choices(const Query& query) const {
  if (const auto known = choices_.find(query); known != choices_.end()) return known->second;
  if (!distrusted_.empty() && !query.paused_too && query.berth == Query::Berth::none) {
    for (const Query::Berth berth : {Query::Berth::backend, Query::Berth::region, Query::Berth::offer}) {
      Query wary = query;
      wary.berth = berth;
      if (Choices others = choices(wary); !others.empty()) return choices_[query] = std::move(others);
    }
  }
  const CloudFleet& fleet = fleets_.at(query.fleet);
  const Part* part = query.demand.parts.empty() ? nullptr : &query.demand.parts[query.part];
  Choices found;
  std::int64_t most = 0;
  for (const Offer& offer : sift(query, fleet, nullptr)) {
    const std::int64_t copies = part == nullptr ? 1 : std::max<std::int64_t>(copies_on(offer.machine, *part), 1);
    if (copies <= most || found.size() == kMostChoices) continue;
    ChoicePtr choice = choice_of(fleet, offer);
    if (part != nullptr && !choice->fit(query.demand, *part, choice->node.free)) continue;
    found.push_back(std::move(choice));
    most = copies;
    if (sellers_.at(offer.backend).traits.pod_image) break;
  }
  if (choices_.size() > kMostRemembered) choices_.clear();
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
    Query query{fleet->name, bare(demand), 0, site, true};
    std::optional<Microdollars> sum = Microdollars{};
    for (const Part& part : query.demand.parts) {
      const Choices found = choices(fixed ? Query{.fleet = fleet->name, .paused_too = true} : query);
      const bool holds = !found.empty() && found.front()->fit(query.demand, part, found.front()->node.free);
      sum = sum && holds ? std::optional(*sum + found.front()->offer.price * part.nodes) : std::nullopt;
      ++query.part;
    }
    if (sum) least = std::min(least.value_or(*sum), *sum);
  }
  return least;
}

std::string Market::why_none(const Query& query, const CloudFleet& fleet) const {
  std::vector<std::string> causes;
  std::int64_t all = 0;
  for (const auto& [name, seller] : sellers_) {
    if (seller.catalog) all += std::ssize(seller.catalog->listings);
    if (!seller.catalog && seller.trouble) causes.push_back(name + " has no catalog");
  }
  std::vector<Removal> removals;
  const std::vector<Offer> left = sift(query, fleet, &removals);
  if (!left.empty()) return fmt::format("a machine such as {} does not hold it", to_text(left.front()));
  if (all > 0) causes.push_back(fmt::format("of {}, {}", counted(all, "offer"), to_text(removals)));
  return causes.empty() ? "the server's config.yml has no backends" : joined(causes, "; ");
}

std::vector<Offer> Market::offers_for(const CloudFleet& fleet) const {
  return sift({.paused_too = true}, fleet, nullptr);
}

Microdollars Market::highest_price(const CloudFleet& fleet) const {
  const std::vector<Offer> all = sift({.paused_too = true, .dearer_too = true}, fleet, nullptr);
  return all.empty() ? Microdollars{} : all.back().price;
}

bool Market::allows(const CloudFleet& fleet, const Offer& offer) const {
  Catalog one{
      {offer.machine}, {{offer.region, {offer.zone}}}, {{offer.price, offer.zone.empty() ? 0U : 1U, 0, 0, offer.spot}}};
  one.types.front().disk.reset();
  bool kept = false;
  sieve_of(fleet).sift(offer.backend, one, [&](const Catalog::Listing& /*unused*/) { return kept = true; });
  return kept;
}

}  // namespace inspan::autoscaler
