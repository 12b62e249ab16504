// The market's records of backends, fleets and failures. choices.cpp searches them.
#include "core/autoscaler/market.h"

#include <algorithm>

#include "core/autoscaler/machines.h"

namespace inspan::autoscaler {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 5s;
constexpr Duration kMaxPauseDuration = 10min;
constexpr Duration kRemembered = 1h;
constexpr Duration kDistrustedFor = 3h;

// Returns the offer's backend and type. The disk is left out, since it is chosen at each launch.
std::pair<std::string, MachineType> type_of(const Offer& offer) {
  MachineType machine = offer.machine;
  machine.disk.reset();
  return {offer.backend, std::move(machine)};
}

}  // namespace

void Market::clear_caches() {
  choices_.clear();
  choice_by_offer_.clear();
}

void Market::set_backend(const std::string& name, BackendInfo backend_info) {
  backend_infos_[name] = std::move(backend_info);
  clear_caches();
}

void Market::set_fleet(const CloudFleet& fleet) {
  fleets_[fleet.name] = fleet;
  clear_caches();
}

void Market::remove_fleet(const std::string& name) {
  fleets_.erase(name);
  clear_caches();
}

Market::PauseKey Market::key_of(const Offer& offer) {
  return {offer.backend, offer.region, offer.machine.name, offer.spot, offer.zone};
}

Market::PauseKey Market::key_in_any_zone(const Offer& offer) {
  return {offer.backend, offer.region, offer.machine.name, offer.spot, ""};
}

// Returns the key of every pause that would hold for the offer.
std::array<Market::PauseKey, 5> Market::keys_over(const Offer& offer) {
  return {key_of(offer), key_in_any_zone(offer), PauseKey{offer.backend, offer.region, "", false, ""},
          PauseKey{offer.backend, "", "", offer.spot, ""}, PauseKey{offer.backend, "", "", false, ""}};
}

Duration Market::pause(const Offer& offer, const std::string& cause, Time now) {
  Pause& pause = pauses_[key_of(offer)];
  pause.cause = cause;
  // Launches that went out together are refused together, which counts once.
  if (pause.until > now) return pause.until - now;
  const Duration length = std::min(kFirstPause * (1 << std::min(pause.count++, 10)), kMaxPauseDuration);
  pause.until = now + length;
  pause.over = false;
  choices_.clear();
  return length;
}

void Market::reset_backoff(const Offer& offer) {
  for (const PauseKey& key : keys_over(offer)) {
    if (const auto pause = pauses_.find(key); pause != pauses_.end() && pause->second.over) pauses_.erase(pause);
  }
}

const Market::Pause* Market::pause_of(const Offer& offer) const {
  if (pauses_.empty()) return nullptr;
  for (const PauseKey& key : keys_over(offer)) {
    if (const auto pause = pauses_.find(key); pause != pauses_.end() && !pause->second.over) return &pause->second;
  }
  return nullptr;
}

std::optional<std::string> Market::why_paused(const Offer& offer) const {
  const Pause* pause = pause_of(offer);
  return pause == nullptr ? std::nullopt : std::optional(pause->cause);
}

void Market::distrust(const Offer& offer, Time now) {
  distrusted_[key_in_any_zone(offer)] = now + kDistrustedFor;
  choices_.clear();
}

void Market::trust(const Offer& offer) {
  if (distrusted_.erase(key_in_any_zone(offer)) > 0) choices_.clear();
}

void Market::forget_failures() {
  pauses_.clear();
  distrusted_.clear();
  observed_hardware_.clear();
  clear_caches();
}

bool Market::is_distrusted(const Offer& offer, OfferSearch::AvoidScope avoid_scope) const {
  if (avoid_scope == OfferSearch::AvoidScope::none) return false;
  if (distrusted_.contains(key_in_any_zone(offer))) return true;
  const auto is_near = [&](const auto& entry) {
    const auto& [backend, region, type, spot, zone] = entry.first;
    return backend == offer.backend && (avoid_scope == OfferSearch::AvoidScope::backend || region == offer.region);
  };
  return avoid_scope != OfferSearch::AvoidScope::offer && std::ranges::count_if(distrusted_, is_near) >= 2;
}

std::vector<std::string> Market::paused_zones(const Offer& offer) const {
  std::vector<std::string> zones;
  for (const auto& [key, pause] : pauses_) {
    const auto& [backend, region, type, spot, zone] = key;
    const bool same =
        std::tie(backend, region, type, spot) == std::tie(offer.backend, offer.region, offer.machine.name, offer.spot);
    if (same && !pause.over && !zone.empty()) zones.push_back(zone);
  }
  return zones;
}

std::optional<Time> Market::expire(Time now) {
  std::erase_if(pauses_,
                [now](const auto& entry) { return entry.second.over && entry.second.until + kRemembered <= now; });
  if (std::erase_if(observed_hardware_, [now](const auto& entry) { return entry.second.first <= now; }) > 0)
    clear_caches();
  if (std::erase_if(distrusted_, [now](const auto& entry) { return entry.second <= now; }) > 0) choices_.clear();
  std::optional<Time> next;
  for (auto& [key, pause] : pauses_) {
    if (pause.until > now) next = std::min(next.value_or(pause.until), pause.until);
    if (pause.until <= now && !std::exchange(pause.over, true)) choices_.clear();
  }
  for (const auto& [type, finding] : observed_hardware_) next = std::min(next.value_or(finding.first), finding.first);
  return next;
}

void Market::record_hardware(const Offer& offer, const Hardware& found, Time now) {
  Hardware typical{.arch = found.arch,
                   .cpus = found.cpus,
                   .memory = found.memory,
                   .gpus = found.gpus,
                   .enforcement = found.enforcement,
                   .container_engine = found.container_engine,
                   .as_root = found.as_root,
                   .blocks = found.blocks,
                   .allows_unisolated = found.allows_unisolated};
  for (Gpu& gpu : typical.gpus) gpu.uuid = std::to_string(&gpu - typical.gpus.data());
  const auto [entry, is_new] = observed_hardware_.try_emplace(type_of(offer));
  if (is_new || entry->second.second != typical) clear_caches();
  entry->second = {now + kRemembered, std::move(typical)};
}

Hardware Market::hardware_for(const CloudFleet& fleet, InstanceSpec instance_spec) const {
  if (const auto backend_info = backend_infos_.find(instance_spec.offer.backend); backend_info != backend_infos_.end())
    instance_spec.single_job = backend_info->second.traits.single_job;
  if (const auto known = observed_hardware_.find(type_of(instance_spec.offer)); known != observed_hardware_.end())
    return instance_hardware(known->second.second, fleet, instance_spec);
  Hardware expected = expected_hardware(instance_spec.offer.machine);
  // These two facts come from the backend's image, whatever the type.
  const auto sibling = observed_hardware_.lower_bound({instance_spec.offer.backend, {}});
  if (sibling != observed_hardware_.end() && sibling->first.first == instance_spec.offer.backend) {
    expected.container_engine = sibling->second.second.container_engine;
    expected.as_root = sibling->second.second.as_root;
  }
  return instance_hardware(std::move(expected), fleet, instance_spec);
}

bool Market::is_undecided() const {
  return !fleets_.empty() && std::ranges::any_of(backend_infos_, [](const auto& entry) {
    return !entry.second.catalog && !entry.second.trouble;
  });
}

Microdollars worth_of(Microdollars alone) {
  // Ten cents an hour are not worth waiting for a boot.
  return alone + Microdollars{100'000};
}

}  // namespace inspan::autoscaler
