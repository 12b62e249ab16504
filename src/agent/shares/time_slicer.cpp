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
constexpr auto kLongestWait = 10s;

// A drain is waited for only this long. A kernel cannot be stopped, and may be waiting for one that is held back, here
// or on another GPU.
constexpr auto kDrainPatience = 500ms;
constexpr auto kGangDrainPatience = 30ms;
constexpr auto kUntilNextTry = 10s;  // After this, a tenant with several GPUs may try running beside the others again.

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
constexpr double kProbe = 0.010;
constexpr double kRoutineProbes = 0.01;  // This rate is for all the tenants of a GPU together.
constexpr double kUrgentProbes = 0.1;
constexpr double kDemandError = 0.05;

// An integral controller sets a tenant's time for catching up. These are its gain, for each second, and the most that a
// tenant is taken to get beyond its due, which keeps one wrong estimate from undoing the controller's state.
constexpr double kCatchUpGain = 3;
constexpr double kLargestSurplus = 0.1;

// The ranks of a tenant that uses time windows all launch in the first part of each such period of wall-clock time.
constexpr Duration kWindowPeriod = 200ms;

bool is_in_window(double fraction, Time wall) {
  return wall.time_since_epoch() % kWindowPeriod < fraction * kWindowPeriod;
}

bool is_overdue(const Tenant& tenant, Moment now) {
  return !tenant.holds() && now - tenant.turn_ended_at >= kLongestWait;
}

bool is_within_strict_limit(const Tenant& tenant, Moment now, Time wall) {
  const bool holds = tenant.holds();
  return is_overdue(tenant, now) || std::ranges::all_of(tenant.seats, [&](const Seat& seat) {
           if (!seat.strict) return true;
           if (tenant.follows_clock()) return is_in_window(seat.weight, wall);
           return seat.balance > (holds ? -kLead : 0);
         });
}

bool is_far_ahead(const Occupant& own, const Seat& other) {
  return (own.seat->progress - other.progress) * own.seat->weight > (own.tenant->holds() ? 2 : 1) * kLead;
}

// Returns whether the tenant keeps running during other tenants' probes. Shutting the gates of such a tenant could
// strand a collective, unseen.
bool runs_through_probes(const Tenant& tenant) {
  return !tenant.takes_turns && (tenant.follows_clock() || tenant.is_gang());
}

// Returns a tenant's key in the queue for a GPU's time slice, where the least key goes first. The holder stays first
// until it is some way past its due.
double place_of(const Tenant& tenant, const Seat& seat) {
  return seat.progress - (tenant.holds() ? lead_of(tenant) / seat.weight : 0);
}

// Returns the least key in each GPU's queue, by the GPU's UUID.
std::map<std::string, double> first_places(const std::vector<Tenant*>& tenants) {
  std::map<std::string, double> places;
  for (const Tenant* tenant : tenants) {
    for (const Seat& seat : tenant->seats) {
      if (!tenant->takes_turns || !seat.competes()) continue;
      double& first = places.try_emplace(seat.uuid, place_of(*tenant, seat)).first->second;
      first = std::min(first, place_of(*tenant, seat));
    }
  }
  return places;
}

// Returns how far the tenant's key is from the least key, on the GPU where that is furthest.
double distance_from_first(const Tenant& tenant, const std::map<std::string, double>& first_places) {
  double distance = 0;
  for (const Seat& seat : tenant.seats) {
    if (seat.competes()) distance = std::max(distance, place_of(tenant, seat) - first_places.at(seat.uuid));
  }
  return distance;
}

void on_request(Tenant& tenant, Process& process, const share::Request& request, Moment now) {
  const bool was_idle = !tenant.competes() && !tenant.is_draining();
  // An old request may be repeated after its time slice has come and gone.
  if (std::exchange(process.request, request.number) != request.number || !request.wants) {
    process.wants = request.wants;
    process.gate = Gate::shut;
  }
  process.draining = request.busy;
  if (was_idle) tenant.turn_ended_at = now;
  tenant.woke |= was_idle;
}

}  // namespace

void Arbiter::add_tenant(const AttemptKey& key, const std::vector<DeviceGrant>& shares, bool spans_nodes) {
  const auto [entry, is_new] = tenants_.try_emplace(key, Tenant{.spans_nodes = spans_nodes});
  if (!is_new) return;
  Tenant& tenant = entry->second;
  for (const DeviceGrant& each : shares) tenant.seats.push_back({each.uuid, each.compute, each.strict});
  for (Seat& seat : tenant.seats) {
    gpus_[seat.uuid].push_back({&tenant, &seat});
    weigh(gpus_[seat.uuid]);
  }
}

void Arbiter::remove_tenant(const AttemptKey& key) {
  const auto entry = tenants_.extract(key);
  if (!entry) return;
  for (const Seat& seat : entry.mapped().seats) {
    std::erase_if(gpus_.at(seat.uuid), [&](const Occupant& each) { return each.seat == &seat; });
    weigh(gpus_.at(seat.uuid));
  }
}

bool Arbiter::on_message(const AttemptKey& key, ClientId client, const share::Message& message, Moment now) {
  using Kind = share::Request::Kind;
  Tenant& tenant = tenants_.at(key);
  if (!share::makes_sense(message, tenant.seats.size())) return false;
  if (share::kind_of(message) == Kind::usage) {
    auto usage = std::bit_cast<share::Usage>(message);
    // A tenant that uses time windows does not have the GPU to itself at this gate, which only keeps its queue short.
    if (tenant.follows_clock() && usage.gate == Gate::turn) usage.gate = Gate::counted;
    Process& process = tenant.seats[usage.share].processes[client];
    process.reports = true;
    process.load.add(usage);
    return true;
  }
  const auto request = std::bit_cast<share::Request>(message);
  if (request.kind == Kind::measure) return true;
  charge_until(now);
  Process& process = tenant.seats[request.share].processes[client];
  if (request.kind == Kind::turn) on_request(tenant, process, request, now);
  if (request.kind == Kind::backlog) process.backlog = static_cast<int>(std::min(request.number, 0xffffU));
  tenant.settling.heard_at = now;
  return true;
}

void Arbiter::on_gone(const AttemptKey& key, ClientId client, Moment now) {
  charge_until(now);
  for (Seat& seat : tenants_.at(key).seats) seat.processes.erase(client);
}

void Arbiter::charge_until(Moment now) {
  const double seconds = std::chrono::duration<double>(now - std::exchange(charged_at_, now).value_or(now)).count();
  for (const auto& [uuid, gpu] : gpus_) charge(gpu, seconds, now);
  for (auto& [key, tenant] : tenants_) {
    if (tenant.takes_turns || !tenant.holds() || !tenant.reports()) continue;
    earn_probes(tenant, seconds);
    earn_catching_up(tenant, seconds);
  }
}

// Returns whether another tenant of the share's GPU has had more time for its weight.
bool Arbiter::is_behind(const Seat& seat) const {
  const auto received = [](const Seat& each) {
    const Seat::Estimate estimate = each.estimate();
    return std::min(estimate.received, estimate.demand) / each.weight;
  };
  return std::ranges::any_of(gpus_.at(seat.uuid), [&](const Occupant& each) {
    if (!each.seat->wants() || (each.seat->progress - seat.progress) * seat.weight <= kLead) return false;
    // Estimates err, so of two tenants that get the same for their weights one always drifts behind.
    return each.tenant->takes_turns || received(*each.seat) > kClearlyMore * received(seat);
  });
}

// Returns whether another tenant would keep the GPU busy. The driver gives such a neighbour half of the time.
bool Arbiter::has_saturating_neighbour(const Seat& seat) const {
  return std::ranges::any_of(gpus_.at(seat.uuid), [&](const Occupant& each) {
    return each.seat != &seat && each.tenant->saturates && each.wants_more();
  });
}

void Arbiter::earn_probes(Tenant& tenant, double seconds) const {
  double rate = 0;
  for (const Seat& seat : tenant.seats) {
    if (!seat.competes()) continue;
    const Seat::Estimate estimate = seat.estimate();
    const auto beside =
        std::ranges::count_if(gpus_.at(seat.uuid), [](const Occupant& each) { return !each.tenant->takes_turns; });
    rate = std::max(rate, kRoutineProbes / static_cast<double>(beside));
    const bool has_sped_up = estimate.demand < kLightBelow && estimate.speed() > kChangedAbove;
    if (!estimate.complete || estimate.doubtful || has_sped_up) rate = std::max(rate, kUrgentProbes);
    // A tenant that is slowed this much waits for each kernel, so it has no queue with which to catch up.
    const bool is_slowed = estimate.speed() < (tenant.catch_up_rate > kDemandError ? kHasNoQueueBelow : kSlowedBelow);
    if (is_slowed && is_behind(seat)) rate = std::max(rate, std::min(estimate.demand, 1.0) - kDemandError);
  }
  const double spent = tenant.is_alone && !tenant.catches_up ? seconds : 0;
  tenant.probe_credit = std::clamp(tenant.probe_credit + seconds * rate - spent, 0.0, 2 * kProbe);
}

// Updates the tenant's credit for catching up. Its gaps go unused while it catches up, so it earns no more than it
// needs to get its percentage, or its demand.
void Arbiter::earn_catching_up(Tenant& tenant, double seconds) const {
  double shortfall = -kLargestSurplus;
  double most = 0;
  for (const Seat& seat : tenant.seats) {
    if (!seat.competes()) continue;
    const Seat::Estimate estimate = seat.estimate();
    const double demand = std::min(estimate.demand, 1.0);
    most = std::max(most, demand - kDemandError);
    const bool has_queue = estimate.complete && demand > 0.5 && estimate.speed() >= kHasNoQueueBelow;
    if (!has_queue || !is_behind(seat) || !has_saturating_neighbour(seat)) continue;
    // A tenant that works off a queue in its probes launches little in them, so its speed can seem higher than it is.
    const double received = std::min(estimate.received, (1 + tenant.catch_up_rate) / 2);
    shortfall = std::max(shortfall, std::min(seat.weight + kDemandError, kFullSpeed * demand) - received);
  }
  tenant.catch_up_rate = std::clamp(tenant.catch_up_rate + kCatchUpGain * shortfall * seconds, 0.0, most);
  const double earned = seconds * tenant.catch_up_rate - (tenant.is_alone ? seconds : 0);
  tenant.catch_up_credit = std::clamp(tenant.catch_up_credit + earned, 0.0, 2 * kProbe);
}

// Marks a GPU's shares as contested if a strict share is active, or if several are active and one of them reserves
// time.
void Arbiter::find_contests(Moment now) {
  for (const auto& [uuid, gpu] : gpus_) {
    int contenders = 0;
    bool reserves = false;
    bool strict = false;
    for (const auto& [tenant, seat] : gpu) {
      if (seat->active_at < now - kContendsFor) continue;
      ++contenders;
      reserves |= seat->compute.value > 0;
      strict |= seat->strict;
    }
    for (const auto& [tenant, seat] : gpu) seat->contested = strict || (reserves && contenders > 1);
  }
}

// Decides whether the tenant gets time slices or runs beside the others, and whether it is due a probe.
void Arbiter::classify(Tenant& tenant, Moment now) {
  double measured_demand = 0;
  bool complete = true;
  bool needs_turns = false;
  for (const Seat& seat : tenant.seats) {
    if (!seat.competes()) continue;
    const Seat::Estimate estimate = seat.estimate();
    measured_demand = std::max(measured_demand, estimate.measured_demand);
    complete &= estimate.complete;
    needs_turns |= seat.strict || (!tenant.takes_turns && estimate.speed() < kGangSlowedBelow);
  }
  if (!tenant.reports() || measured_demand > kSaturatingAbove) tenant.saturates = true;
  if (complete && measured_demand < kLightBelow) tenant.saturates = false;
  if (needs_turns && tenant.seats.size() > 1) tenant.takes_turns_until = now + kUntilNextTry;
  // The library of the first release cannot quiesce, so a collective of such a tenant stays stranded for as long as the
  // tenant is held back.
  const auto rests = [](const Seat& seat) { return seat.competes() && !seat.is_draining(); };
  tenant.cannot_settle |= !tenant.reports() && tenant.is_draining() && now - tenant.turn_ended_at >= kDrainPatience &&
                          std::ranges::any_of(tenant.seats, rests);

  const bool takes_turns = !tenant.follows_clock() && (tenant.saturates || now < tenant.takes_turns_until);
  if (std::exchange(tenant.takes_turns, takes_turns) != takes_turns) {
    // The tenant has changed, so what was measured no longer describes it.
    for (Seat& seat : tenant.seats) {
      for (auto& [id, process] : seat.processes) process.load = {};
    }
    tenant.probe_credit = takes_turns ? 0 : kProbe;
  }
  const auto is_due = [](double credit, bool has_begun) { return has_begun ? credit > 0 : credit >= kProbe; };
  const bool is_measured = is_due(tenant.probe_credit, tenant.probing && !tenant.catches_up);
  tenant.catches_up = !is_measured && is_due(tenant.catch_up_credit, tenant.probing);
  tenant.probing = !takes_turns && tenant.reports() && (is_measured || tenant.catches_up);
  tenant.is_alone &= tenant.probing && tenant.holds();
}

Arbiter::Owners Arbiter::choose_owners(const std::vector<Tenant*>& eligible, Moment now) {
  enum class Priority : std::uint8_t { overdue, probe_under_way, probe, turn };
  std::vector<std::tuple<Priority, double, Tenant*>> line;
  const std::map<std::string, double> places = first_places(eligible);
  for (Tenant* tenant : eligible) {
    if (tenant->takes_turns) {
      line.emplace_back(is_overdue(*tenant, now) ? Priority::overdue : Priority::turn,
                        distance_from_first(*tenant, places), tenant);
    } else if (tenant->probing && tenant->holds()) {
      line.emplace_back(tenant->is_alone ? Priority::probe_under_way : Priority::probe, 0, tenant);
    }
  }
  std::ranges::stable_sort(line, {}, [](const auto& each) { return std::pair(get<0>(each), get<1>(each)); });
  Owners owners;
  for (const auto& [priority, distance, tenant] : line) {
    const auto is_taken = [&](const Seat& seat) { return seat.competes() && owners.contains(seat.uuid); };
    if (std::ranges::any_of(tenant->seats, is_taken)) continue;
    for (Seat& seat : tenant->seats) {
      if (seat.competes()) owners[seat.uuid] = {tenant, &seat};
    }
  }
  return owners;
}

// Returns whether the tenants that must make way for this one's time slice or probe have finished their work, or have
// had long enough to.
bool Arbiter::is_clear_for(const Tenant& tenant, Moment now) const {
  const auto is_in_the_way = [&](const Occupant& each) {
    const Tenant& other = *each.tenant;
    if (&other == &tenant || (!other.takes_turns && (tenant.takes_turns || runs_through_probes(other)))) return false;
    // Until a gang has quiesced, a rank that is at rest may yet have to launch.
    if (other.is_gang() && !other.holds()) return other.is_draining() && now - other.turn_ended_at < kGangDrainPatience;
    return each.seat->holds() || (each.seat->is_draining() && now - other.turn_ended_at < kDrainPatience);
  };
  return std::ranges::none_of(tenant.seats, [&](const Seat& seat) {
    return seat.competes() && std::ranges::any_of(gpus_.at(seat.uuid), is_in_the_way);
  });
}

// Returns the gate of a tenant that uses time windows, outside its probes. The driver gives it half of the time beside
// a saturating neighbour, so a window of twice its percentage gives it its due. After the window it runs on unless it
// is ahead.
Gate Arbiter::gate_by_clock(Tenant& tenant, Time wall) const {
  for (Seat& seat : tenant.seats) {
    if (!seat.competes() || is_in_window(2 * seat.weight, wall)) continue;
    const auto is_owed = [&](const Occupant& other) {
      return other.wants_more() && is_far_ahead({&tenant, &seat}, *other.seat);
    };
    if (std::ranges::any_of(gpus_.at(seat.uuid), is_owed)) return Gate::shut;
  }
  // The `turn` gate keeps the queue short. A long queue would run on after the window.
  return tenant.saturates ? Gate::turn : Gate::counted;
}

// Returns the gate of any other tenant that gets no time slices, outside its probes.
Gate Arbiter::gate_beside(Tenant& tenant, const Owners& owners, Moment now) const {
  bool is_strict_and_alone = true;
  for (Seat& seat : tenant.seats) {
    if (!seat.competes()) continue;
    is_strict_and_alone &=
        seat.strict && std::ranges::count_if(gpus_.at(seat.uuid), &Seat::wants, &Occupant::seat) == 1;
    const auto owner = owners.find(seat.uuid);
    if (owner == owners.end() || owner->second.tenant == &tenant) continue;
    if (!owner->second.tenant->takes_turns) {
      if (!runs_through_probes(tenant)) return Gate::shut;
    } else if (is_far_ahead({&tenant, &seat}, *owner->second.seat) && !is_overdue(tenant, now)) {
      if (!tenant.is_gang()) return Gate::shut;
      tenant.takes_turns_until = now + kUntilNextTry;
    }
  }
  // A strict tenant that is alone is measured all the time, which costs nobody else anything and keeps its charge
  // exact.
  return is_strict_and_alone ? Gate::probe : Gate::counted;
}

std::vector<Command> Arbiter::decide(Moment now, Time wall) {
  charge_until(now);
  find_contests(now);
  std::vector<Command> commands;
  std::vector<Tenant*> eligible;
  for (auto& [key, tenant] : tenants_) {
    tenant.set_gates(Gate::open, false, commands);
    if (tenant.holds()) {
      tenant.turn_ended_at = now;
      tenant.settling = {.heard_at = now};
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
    if (!tenant->takes_turns)
      gate = tenant->follows_clock() ? gate_by_clock(*tenant, wall) : gate_beside(*tenant, owners, now);
    tenant->set_gates(gate, true, commands);
  }
  for (Tenant* tenant : eligible) {
    if (!is_owner(tenant)) continue;
    // A tenant that wakes with time owed to it, as a service does at a request, starts while the last time slice's work
    // drains.
    const bool starts_at_once = tenant->takes_turns && (tenant->holds() || (tenant->woke && !tenant->is_gang()));
    if (!starts_at_once && !is_clear_for(*tenant, now)) continue;
    tenant->is_alone = !tenant->takes_turns;
    // The `probe` gate keeps the tenant's queue short. A tenant that catches up must go on launching while it works its
    // queue off.
    const Gate alone = tenant->catches_up && !tenant->follows_clock() ? Gate::counted : Gate::probe;
    tenant->set_gates(tenant->takes_turns ? Gate::turn : alone, true, commands);
  }
  for (auto& [key, tenant] : tenants_) {
    tenant.woke = false;
    if (tenant.takes_turns && tenant.is_gang() && !tenant.holds()) tenant.settle(now, commands);
  }
  return commands;
}

std::optional<Duration> Arbiter::next_decision() const {
  std::optional<Duration> wait;
  for (const auto& [key, tenant] : tenants_) {
    if (tenant.is_gang() && tenant.is_draining()) return 1ms;
    if (std::ranges::any_of(tenant.seats, &Seat::contested)) wait = 2ms;
  }
  return wait;
}

}  // namespace inspan::shares
