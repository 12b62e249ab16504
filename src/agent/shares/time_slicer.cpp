#include "agent/shares/time_slicer.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;
using share::Gate;

constexpr auto kContendsFor = 1s;  // A share contends for this long after it last wanted the GPU.
// A tenant that has been held back for this long is overdue, and goes first.
constexpr auto kMaxWaitDuration = 10s;

// A drain is waited for only this long. A kernel cannot be stopped, and may be waiting for one that is held back, here
// or on another GPU.
constexpr auto kDrainTimeout = 500ms;
constexpr auto kGangDrainTimeout = 30ms;
constexpr auto kGangRetryAfter =
    10s;  // After this, a tenant with several GPUs may try running beside the others again.

// The thresholds of demand that class a tenant as saturating or light. Between the two it keeps its class (hysteresis).
constexpr double kSaturatingAbove = 0.93;
constexpr double kLightBelow = 0.85;

// The thresholds of a tenant's speed beside others, where 1 is its speed alone.
constexpr double kFullSpeed = 0.93;
constexpr double kSlowedBelow = 0.8;
constexpr double kHasNoQueueBelow = 0.55;  // A tenant with a queue gets half of the time beside a saturating one.
constexpr double kGangSlowedBelow = 0.5;
constexpr double kChangedAbove = 1.5;

// A ratio between two jobs' estimates that is not put down to error.
constexpr double kClearlyMore = 1.5;

// The length of a probe in seconds, and the fractions of the time that go to probes.
constexpr double kProbeSeconds = 0.010;
constexpr double kRoutineProbeRate = 0.01;  // This rate is for all the tenants of a GPU together.
constexpr double kUrgentProbeRate = 0.1;
constexpr double kDemandError = 0.05;

// An integral controller sets a tenant's time for catching up. These are its gain, for each second, and the most that a
// tenant is taken to get beyond its due, which keeps one wrong estimate from undoing the controller's state.
constexpr double kCatchUpGain = 3;
constexpr double kMaxSurplus = 0.1;

// The ranks of a tenant that uses time windows all launch in the first part of each such period of wall-clock time.
constexpr Duration kWindowPeriod = 200ms;

bool is_in_window(double fraction, Time wall) {
  return wall.time_since_epoch() % kWindowPeriod < fraction * kWindowPeriod;
}

bool is_overdue(const Tenant& tenant, SteadyTime now) {
  return !tenant.holds() && now - tenant.slice_ended_at >= kMaxWaitDuration;
}

bool is_within_strict_limit(const Tenant& tenant, SteadyTime now, Time wall) {
  const bool holds = tenant.holds();
  return is_overdue(tenant, now) || std::ranges::all_of(tenant.gpu_shares, [&](const GpuShare& gpu_share) {
           if (!gpu_share.strict) return true;
           if (tenant.uses_time_windows()) return is_in_window(gpu_share.weight, wall);
           return gpu_share.balance > (holds ? -kOverrunSeconds : 0);
         });
}

bool is_far_ahead(const Occupant& own, const GpuShare& other) {
  return (own.gpu_share->virtual_time - other.virtual_time) * own.gpu_share->weight >
         (own.tenant->holds() ? 2 : 1) * kOverrunSeconds;
}

// Returns whether the tenant keeps running during other tenants' probes. Shutting the gates of such a tenant could
// strand a collective, unseen.
bool runs_through_probes(const Tenant& tenant) {
  return !tenant.is_time_sliced && (tenant.uses_time_windows() || tenant.is_gang());
}

// Returns a tenant's key in the queue for a GPU's time slice, where the least key goes first. The holder stays first
// until it is some way past its due.
double queue_key_of(const Tenant& tenant, const GpuShare& gpu_share) {
  return gpu_share.virtual_time - (tenant.holds() ? overrun_of(tenant) / gpu_share.weight : 0);
}

// Returns the least key in each GPU's queue, by the GPU's UUID.
std::map<std::string, double> first_queue_keys(const std::vector<Tenant*>& tenants) {
  std::map<std::string, double> keys;
  for (const Tenant* tenant : tenants) {
    for (const GpuShare& gpu_share : tenant->gpu_shares) {
      if (!tenant->is_time_sliced || !gpu_share.competes()) continue;
      double& first = keys.try_emplace(gpu_share.uuid, queue_key_of(*tenant, gpu_share)).first->second;
      first = std::min(first, queue_key_of(*tenant, gpu_share));
    }
  }
  return keys;
}

// Returns how far the tenant's key is from the least key, on the GPU where that is furthest.
double distance_from_first(const Tenant& tenant, const std::map<std::string, double>& first_queue_keys) {
  double distance = 0;
  for (const GpuShare& gpu_share : tenant.gpu_shares) {
    if (gpu_share.competes())
      distance = std::max(distance, queue_key_of(tenant, gpu_share) - first_queue_keys.at(gpu_share.uuid));
  }
  return distance;
}

void on_request(Tenant& tenant, Process& process, const share::Request& request, SteadyTime now) {
  const bool was_idle = !tenant.competes() && !tenant.is_draining();
  // An old request may be repeated after its time slice has come and gone.
  if (std::exchange(process.request, request.number) != request.number || !request.wants) {
    process.wants = request.wants;
    process.gate = Gate::shut;
  }
  process.draining = request.busy;
  if (was_idle) tenant.slice_ended_at = now;
  tenant.woke |= was_idle;
}

}  // namespace

void TimeSlicer::add_tenant(const AttemptKey& key, const std::vector<DeviceGrant>& shares, bool spans_nodes) {
  const auto [entry, is_new] = tenants_.try_emplace(key, Tenant{.spans_nodes = spans_nodes});
  if (!is_new) return;
  Tenant& tenant = entry->second;
  for (const DeviceGrant& each : shares) tenant.gpu_shares.push_back({each.uuid, each.compute, each.strict});
  for (GpuShare& gpu_share : tenant.gpu_shares) {
    gpus_[gpu_share.uuid].push_back({&tenant, &gpu_share});
    assign_weights(gpus_[gpu_share.uuid]);
  }
}

void TimeSlicer::remove_tenant(const AttemptKey& key) {
  const auto entry = tenants_.extract(key);
  if (!entry) return;
  for (const GpuShare& gpu_share : entry.mapped().gpu_shares) {
    std::erase_if(gpus_.at(gpu_share.uuid), [&](const Occupant& each) { return each.gpu_share == &gpu_share; });
    assign_weights(gpus_.at(gpu_share.uuid));
  }
}

bool TimeSlicer::on_message(const AttemptKey& key, ClientId client, const share::Message& message, SteadyTime now) {
  using Kind = share::Request::Kind;
  Tenant& tenant = tenants_.at(key);
  if (!share::is_valid_message(message, tenant.gpu_shares.size())) return false;
  if (share::kind_of(message) == Kind::usage) {
    auto usage = std::bit_cast<share::Usage>(message);
    // A tenant that uses time windows does not have the GPU to itself at this gate, which only keeps its queue short.
    if (tenant.uses_time_windows() && usage.gate == Gate::turn) usage.gate = Gate::counted;
    Process& process = tenant.gpu_shares[usage.share].processes[client];
    process.reports = true;
    process.load.add(usage);
    return true;
  }
  const auto request = std::bit_cast<share::Request>(message);
  if (request.kind == Kind::measure) return true;
  charge_until(now);
  Process& process = tenant.gpu_shares[request.share].processes[client];
  if (request.kind == Kind::turn) on_request(tenant, process, request, now);
  if (request.kind == Kind::backlog) process.backlog = static_cast<int>(std::min(request.number, 0xffffU));
  tenant.quiescing.heard_at = now;
  return true;
}

void TimeSlicer::on_gone(const AttemptKey& key, ClientId client, SteadyTime now) {
  charge_until(now);
  for (GpuShare& gpu_share : tenants_.at(key).gpu_shares) gpu_share.processes.erase(client);
}

void TimeSlicer::charge_until(SteadyTime now) {
  const double seconds = std::chrono::duration<double>(now - std::exchange(charged_at_, now).value_or(now)).count();
  for (const auto& [uuid, gpu] : gpus_) charge(gpu, seconds, now);
  for (auto& [key, tenant] : tenants_) {
    if (tenant.is_time_sliced || !tenant.holds() || !tenant.reports()) continue;
    earn_probes(tenant, seconds);
    earn_catching_up(tenant, seconds);
  }
}

// Returns whether another tenant of the share's GPU has had more time for its weight.
bool TimeSlicer::is_behind(const GpuShare& gpu_share) const {
  const auto received = [](const GpuShare& each) {
    const GpuShare::Estimate estimate = each.estimate();
    return std::min(estimate.received, estimate.demand) / each.weight;
  };
  return std::ranges::any_of(gpus_.at(gpu_share.uuid), [&](const Occupant& each) {
    if (!each.gpu_share->wants() ||
        (each.gpu_share->virtual_time - gpu_share.virtual_time) * gpu_share.weight <= kOverrunSeconds)
      return false;
    // Estimates err, so of two tenants that get the same for their weights one always drifts behind.
    return each.tenant->is_time_sliced || received(*each.gpu_share) > kClearlyMore * received(gpu_share);
  });
}

// Returns whether another tenant would keep the GPU busy. The driver gives such a neighbour half of the time.
bool TimeSlicer::has_saturating_neighbour(const GpuShare& gpu_share) const {
  return std::ranges::any_of(gpus_.at(gpu_share.uuid), [&](const Occupant& each) {
    return each.gpu_share != &gpu_share && each.tenant->saturates && each.wants_more();
  });
}

void TimeSlicer::earn_probes(Tenant& tenant, double seconds) const {
  double rate = 0;
  for (const GpuShare& gpu_share : tenant.gpu_shares) {
    if (!gpu_share.competes()) continue;
    const GpuShare::Estimate estimate = gpu_share.estimate();
    const auto beside = std::ranges::count_if(gpus_.at(gpu_share.uuid),
                                              [](const Occupant& each) { return !each.tenant->is_time_sliced; });
    rate = std::max(rate, kRoutineProbeRate / static_cast<double>(beside));
    const bool has_sped_up = estimate.demand < kLightBelow && estimate.speed() > kChangedAbove;
    if (!estimate.complete || estimate.doubtful || has_sped_up) rate = std::max(rate, kUrgentProbeRate);
    // A tenant that is slowed this much waits for each kernel, so it has no queue with which to catch up.
    const bool is_slowed = estimate.speed() < (tenant.catch_up_rate > kDemandError ? kHasNoQueueBelow : kSlowedBelow);
    if (is_slowed && is_behind(gpu_share)) rate = std::max(rate, std::min(estimate.demand, 1.0) - kDemandError);
  }
  const double spent = tenant.is_alone && !tenant.catches_up ? seconds : 0;
  tenant.probe_credit = std::clamp(tenant.probe_credit + seconds * rate - spent, 0.0, 2 * kProbeSeconds);
}

// Updates the tenant's credit for catching up. Its gaps go unused while it catches up, so it earns no more than it
// needs to get its percentage, or its demand.
void TimeSlicer::earn_catching_up(Tenant& tenant, double seconds) const {
  double shortfall = -kMaxSurplus;
  double most = 0;
  for (const GpuShare& gpu_share : tenant.gpu_shares) {
    if (!gpu_share.competes()) continue;
    const GpuShare::Estimate estimate = gpu_share.estimate();
    const double demand = std::min(estimate.demand, 1.0);
    most = std::max(most, demand - kDemandError);
    const bool has_queue = estimate.complete && demand > 0.5 && estimate.speed() >= kHasNoQueueBelow;
    if (!has_queue || !is_behind(gpu_share) || !has_saturating_neighbour(gpu_share)) continue;
    // A tenant that works off a queue in its probes launches little in them, so its speed can seem higher than it is.
    const double received = std::min(estimate.received, (1 + tenant.catch_up_rate) / 2);
    shortfall = std::max(shortfall, std::min(gpu_share.weight + kDemandError, kFullSpeed * demand) - received);
  }
  tenant.catch_up_rate = std::clamp(tenant.catch_up_rate + kCatchUpGain * shortfall * seconds, 0.0, most);
  const double earned = seconds * tenant.catch_up_rate - (tenant.is_alone ? seconds : 0);
  tenant.catch_up_credit = std::clamp(tenant.catch_up_credit + earned, 0.0, 2 * kProbeSeconds);
}

// Marks a GPU's shares as contested if a strict share is active, or if several are active and one of them reserves
// time.
void TimeSlicer::find_contests(SteadyTime now) {
  for (const auto& [uuid, gpu] : gpus_) {
    int contenders = 0;
    bool reserves = false;
    bool strict = false;
    for (const auto& [tenant, gpu_share] : gpu) {
      if (gpu_share->active_at < now - kContendsFor) continue;
      ++contenders;
      reserves |= gpu_share->compute.value > 0;
      strict |= gpu_share->strict;
    }
    for (const auto& [tenant, gpu_share] : gpu) gpu_share->contested = strict || (reserves && contenders > 1);
  }
}

// Decides whether the tenant gets time slices or runs beside the others, and whether it is due a probe.
void TimeSlicer::classify(Tenant& tenant, SteadyTime now) {
  double measured_demand = 0;
  bool complete = true;
  bool needs_time_slices = false;
  for (const GpuShare& gpu_share : tenant.gpu_shares) {
    if (!gpu_share.competes()) continue;
    const GpuShare::Estimate estimate = gpu_share.estimate();
    measured_demand = std::max(measured_demand, estimate.measured_demand);
    complete &= estimate.complete;
    needs_time_slices |= gpu_share.strict || (!tenant.is_time_sliced && estimate.speed() < kGangSlowedBelow);
  }
  if (!tenant.reports() || measured_demand > kSaturatingAbove) tenant.saturates = true;
  if (complete && measured_demand < kLightBelow) tenant.saturates = false;
  if (needs_time_slices && tenant.gpu_shares.size() > 1) tenant.time_sliced_until = now + kGangRetryAfter;
  // The library of the first release cannot quiesce, so a collective of such a tenant stays stranded for as long as the
  // tenant is held back.
  const auto rests = [](const GpuShare& gpu_share) { return gpu_share.competes() && !gpu_share.is_draining(); };
  tenant.cannot_quiesce |= !tenant.reports() && tenant.is_draining() && now - tenant.slice_ended_at >= kDrainTimeout &&
                           std::ranges::any_of(tenant.gpu_shares, rests);

  const bool is_time_sliced = !tenant.uses_time_windows() && (tenant.saturates || now < tenant.time_sliced_until);
  if (std::exchange(tenant.is_time_sliced, is_time_sliced) != is_time_sliced) {
    // The tenant has changed, so what was measured no longer describes it.
    for (GpuShare& gpu_share : tenant.gpu_shares) {
      for (auto& [id, process] : gpu_share.processes) process.load = {};
    }
    tenant.probe_credit = is_time_sliced ? 0 : kProbeSeconds;
  }
  const auto is_due = [](double credit, bool has_begun) { return has_begun ? credit > 0 : credit >= kProbeSeconds; };
  const bool is_measured = is_due(tenant.probe_credit, tenant.probing && !tenant.catches_up);
  tenant.catches_up = !is_measured && is_due(tenant.catch_up_credit, tenant.probing);
  tenant.probing = !is_time_sliced && tenant.reports() && (is_measured || tenant.catches_up);
  tenant.is_alone &= tenant.probing && tenant.holds();
}

TimeSlicer::Owners TimeSlicer::choose_owners(const std::vector<Tenant*>& eligible, SteadyTime now) {
  enum class Priority : std::uint8_t { overdue, probe_under_way, probe, turn };
  std::vector<std::tuple<Priority, double, Tenant*>> candidates;
  const std::map<std::string, double> keys = first_queue_keys(eligible);
  for (Tenant* tenant : eligible) {
    if (tenant->is_time_sliced) {
      candidates.emplace_back(is_overdue(*tenant, now) ? Priority::overdue : Priority::turn,
                              distance_from_first(*tenant, keys), tenant);
    } else if (tenant->probing && tenant->holds()) {
      candidates.emplace_back(tenant->is_alone ? Priority::probe_under_way : Priority::probe, 0, tenant);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const auto& each) { return std::pair(get<0>(each), get<1>(each)); });
  Owners owners;
  for (const auto& [priority, distance, tenant] : candidates) {
    const auto is_taken = [&](const GpuShare& gpu_share) {
      return gpu_share.competes() && owners.contains(gpu_share.uuid);
    };
    if (std::ranges::any_of(tenant->gpu_shares, is_taken)) continue;
    for (GpuShare& gpu_share : tenant->gpu_shares) {
      if (gpu_share.competes()) owners[gpu_share.uuid] = {tenant, &gpu_share};
    }
  }
  return owners;
}

// Returns whether the tenants that must make way for this one's time slice or probe have finished their work, or have
// had long enough to.
bool TimeSlicer::is_clear_for(const Tenant& tenant, SteadyTime now) const {
  const auto is_in_the_way = [&](const Occupant& each) {
    const Tenant& other = *each.tenant;
    if (&other == &tenant || (!other.is_time_sliced && (tenant.is_time_sliced || runs_through_probes(other))))
      return false;
    // Until a gang has quiesced, a rank that is at rest may yet have to launch.
    if (other.is_gang() && !other.holds()) return other.is_draining() && now - other.slice_ended_at < kGangDrainTimeout;
    return each.gpu_share->holds() || (each.gpu_share->is_draining() && now - other.slice_ended_at < kDrainTimeout);
  };
  return std::ranges::none_of(tenant.gpu_shares, [&](const GpuShare& gpu_share) {
    return gpu_share.competes() && std::ranges::any_of(gpus_.at(gpu_share.uuid), is_in_the_way);
  });
}

// Returns the gate of a tenant that uses time windows, outside its probes. The driver gives it half of the time beside
// a saturating neighbour, so a window of twice its percentage gives it its due. After the window it runs on unless it
// is ahead.
Gate TimeSlicer::gate_by_window(Tenant& tenant, Time wall) const {
  for (GpuShare& gpu_share : tenant.gpu_shares) {
    if (!gpu_share.competes() || is_in_window(2 * gpu_share.weight, wall)) continue;
    const auto is_owed = [&](const Occupant& other) {
      return other.wants_more() && is_far_ahead({&tenant, &gpu_share}, *other.gpu_share);
    };
    if (std::ranges::any_of(gpus_.at(gpu_share.uuid), is_owed)) return Gate::shut;
  }
  // The `turn` gate keeps the queue short. A long queue would run on after the window.
  return tenant.saturates ? Gate::turn : Gate::counted;
}

// Returns the gate of any other tenant that gets no time slices, outside its probes.
Gate TimeSlicer::gate_beside(Tenant& tenant, const Owners& owners, SteadyTime now) const {
  bool is_strict_and_alone = true;
  for (GpuShare& gpu_share : tenant.gpu_shares) {
    if (!gpu_share.competes()) continue;
    is_strict_and_alone &= gpu_share.strict &&
                           std::ranges::count_if(gpus_.at(gpu_share.uuid), &GpuShare::wants, &Occupant::gpu_share) == 1;
    const auto owner = owners.find(gpu_share.uuid);
    if (owner == owners.end() || owner->second.tenant == &tenant) continue;
    if (!owner->second.tenant->is_time_sliced) {
      if (!runs_through_probes(tenant)) return Gate::shut;
    } else if (is_far_ahead({&tenant, &gpu_share}, *owner->second.gpu_share) && !is_overdue(tenant, now)) {
      if (!tenant.is_gang()) return Gate::shut;
      tenant.time_sliced_until = now + kGangRetryAfter;
    }
  }
  // A strict tenant that is alone is measured all the time, which costs nobody else anything and keeps its charge
  // exact.
  return is_strict_and_alone ? Gate::probe : Gate::counted;
}

std::vector<GateCommand> TimeSlicer::decide(SteadyTime now, Time wall) {
  charge_until(now);
  find_contests(now);
  std::vector<GateCommand> commands;
  std::vector<Tenant*> eligible;
  for (auto& [key, tenant] : tenants_) {
    tenant.set_gates(Gate::open, false, commands);
    if (tenant.holds()) {
      tenant.slice_ended_at = now;
      tenant.quiescing = {.heard_at = now};
    }
    if (!tenant.competes()) continue;
    classify(tenant, now);
    if (is_within_strict_limit(tenant, now, wall)) {
      eligible.push_back(&tenant);
    } else {
      tenant.set_gates(Gate::shut, true, commands);
    }
  }

  const Owners owners = choose_owners(eligible, now);
  const auto is_owner = [&](const Tenant* tenant) {
    return std::ranges::any_of(owners, [&](const auto& each) { return each.second.tenant == tenant; });
  };
  for (Tenant* tenant : eligible) {
    if (is_owner(tenant)) continue;
    tenant->is_alone = false;
    Gate gate = Gate::shut;
    if (!tenant->is_time_sliced)
      gate = tenant->uses_time_windows() ? gate_by_window(*tenant, wall) : gate_beside(*tenant, owners, now);
    tenant->set_gates(gate, true, commands);
  }
  for (Tenant* tenant : eligible) {
    if (!is_owner(tenant)) continue;
    // A tenant that wakes with time owed to it, as a service does at a request, starts while the last time slice's work
    // drains.
    const bool starts_at_once = tenant->is_time_sliced && (tenant->holds() || (tenant->woke && !tenant->is_gang()));
    if (!starts_at_once && !is_clear_for(*tenant, now)) continue;
    tenant->is_alone = !tenant->is_time_sliced;
    // The `probe` gate keeps the tenant's queue short. A tenant that catches up must go on launching while it works its
    // queue off.
    const Gate alone = tenant->catches_up && !tenant->uses_time_windows() ? Gate::counted : Gate::probe;
    tenant->set_gates(tenant->is_time_sliced ? Gate::turn : alone, true, commands);
  }
  for (auto& [key, tenant] : tenants_) {
    tenant.woke = false;
    if (tenant.is_time_sliced && tenant.is_gang() && !tenant.holds()) tenant.quiesce(now, commands);
  }
  return commands;
}

std::optional<Duration> TimeSlicer::next_decision() const {
  std::optional<Duration> wait;
  for (const auto& [key, tenant] : tenants_) {
    if (tenant.is_gang() && tenant.is_draining()) return 1ms;
    if (std::ranges::any_of(tenant.gpu_shares, &GpuShare::contested)) wait = 2ms;
  }
  return wait;
}

}  // namespace inspan::shares
