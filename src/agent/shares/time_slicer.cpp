#include "agent/shares/time_slicer.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;
using share::Gate;

constexpr auto kContendsFor = 1s;  // after it last wanted the GPU
constexpr auto kLongestWait = 10s;

// A kernel cannot be stopped, and may be waiting for one that is held back, here or on another GPU.
constexpr auto kDrainPatience = 500ms;
constexpr auto kGangDrainPatience = 30ms;
constexpr auto kUntilNextTry = 10s;  // to let a job with several GPUs run beside others

// A job's demand. Between the two it stays what it was.
constexpr double kSaturatingAbove = 0.93;
constexpr double kLightBelow = 0.85;

// A job's speed beside others.
constexpr double kFullSpeed = 0.93;
constexpr double kSlowedBelow = 0.8;
constexpr double kHasNoQueueBelow = 0.55;  // With a queue, it gets half of the time beside a saturating job.
constexpr double kGangSlowedBelow = 0.5;
constexpr double kChangedAbove = 1.5;

// A ratio between two jobs' estimates that is not put down to error.
constexpr double kClearlyMore = 1.5;

// The length of a probe in seconds, and the fractions of the time that go to probes.
constexpr double kProbe = 0.010;
constexpr double kRoutineProbes = 0.01;  // for all the jobs on a GPU together
constexpr double kUrgentProbes = 0.1;
constexpr double kDemandError = 0.05;

// A job's time for catching up is set by an integral controller. These are its gain, for each second, and the most that
// a job is taken to get beyond its due, which keeps one wrong estimate from undoing it.
constexpr double kCatchUpGain = 3;
constexpr double kLargestSurplus = 0.1;

// The ranks of a job that follows the clock all launch in the first part of each such period of the time of day.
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

// Shutting the gates of such a job beside others could strand a collective, unseen.
bool runs_through_probes(const Tenant& tenant) {
  return !tenant.takes_turns && (tenant.follows_clock() || tenant.is_gang());
}

// A job's place in the line for a GPU's turn. The holder keeps the first place until it is some way past its due.
double place_of(const Tenant& tenant, const Seat& seat) {
  return seat.progress - (tenant.holds() ? lead_of(tenant) / seat.weight : 0);
}

// The first place in the line for each GPU, by UUID.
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

// How far the job is from the first place, on the GPU where that is furthest.
double distance_from_first(const Tenant& tenant, const std::map<std::string, double>& first_places) {
  double distance = 0;
  for (const Seat& seat : tenant.seats) {
    if (seat.competes()) distance = std::max(distance, place_of(tenant, seat) - first_places.at(seat.uuid));
  }
  return distance;
}

void on_request(Tenant& tenant, Process& process, const share::Request& request, Moment now) {
  const bool was_idle = !tenant.competes() && !tenant.is_draining();
  // An old request may be repeated after its turn has come and gone.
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
    // A job that follows the clock does not have the GPU to itself at this gate, which only keeps its queue short.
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

// Whether another job on its GPU has had more for its weight.
bool Arbiter::is_behind(const Seat& seat) const {
  const auto received = [](const Seat& each) {
    const Seat::Estimate estimate = each.estimate();
    return std::min(estimate.received, estimate.demand) / each.weight;
  };
  return std::ranges::any_of(gpus_.at(seat.uuid), [&](const Occupant& each) {
    if (!each.seat->wants() || (each.seat->progress - seat.progress) * seat.weight <= kLead) return false;
    // Estimates err, so of two jobs that get the same for their weights one always drifts behind.
    return each.tenant->takes_turns || received(*each.seat) > kClearlyMore * received(seat);
  });
}

// The driver gives such a neighbour half of the time.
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
    // Such a job waits for each kernel, so it has no queue with which to catch up.
    const bool is_slowed = estimate.speed() < (tenant.catch_up_rate > kDemandError ? kHasNoQueueBelow : kSlowedBelow);
    if (is_slowed && is_behind(seat)) rate = std::max(rate, std::min(estimate.demand, 1.0) - kDemandError);
  }
  const double spent = tenant.is_alone && !tenant.catches_up ? seconds : 0;
  tenant.probe_credit = std::clamp(tenant.probe_credit + seconds * rate - spent, 0.0, 2 * kProbe);
}

// Its gaps go unused while it catches up, so it does that no more than it must to get its percentage, or its demand.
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
    // A job that works off a queue in its probes launches little in them, so its speed can seem higher than it is.
    const double received = std::min(estimate.received, (1 + tenant.catch_up_rate) / 2);
    shortfall = std::max(shortfall, std::min(seat.weight + kDemandError, kFullSpeed * demand) - received);
  }
  tenant.catch_up_rate = std::clamp(tenant.catch_up_rate + kCatchUpGain * shortfall * seconds, 0.0, most);
  const double earned = seconds * tenant.catch_up_rate - (tenant.is_alone ? seconds : 0);
  tenant.catch_up_credit = std::clamp(tenant.catch_up_credit + earned, 0.0, 2 * kProbe);
}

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

// Decides whether the job takes turns or runs beside the others.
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
  // The library of the first release cannot settle, so a collective of such a job stays stranded for as long as it is
  // held.
  const auto rests = [](const Seat& seat) { return seat.competes() && !seat.is_draining(); };
  tenant.cannot_settle |= !tenant.reports() && tenant.is_draining() && now - tenant.turn_ended_at >= kDrainPatience &&
                          std::ranges::any_of(tenant.seats, rests);

  const bool takes_turns = !tenant.follows_clock() && (tenant.saturates || now < tenant.takes_turns_until);
  if (std::exchange(tenant.takes_turns, takes_turns) != takes_turns) {
    // The job has changed, so what was measured no longer describes it.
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

// Whether the jobs that must make way for its turn or probe have finished their work, or had long enough to.
bool Arbiter::is_clear_for(const Tenant& tenant, Moment now) const {
  const auto is_in_the_way = [&](const Occupant& each) {
    const Tenant& other = *each.tenant;
    if (&other == &tenant || (!other.takes_turns && (tenant.takes_turns || runs_through_probes(other)))) return false;
    // Until a gang has settled, a rank that is at rest may yet have to launch.
    if (other.is_gang() && !other.holds()) return other.is_draining() && now - other.turn_ended_at < kGangDrainPatience;
    return each.seat->holds() || (each.seat->is_draining() && now - other.turn_ended_at < kDrainPatience);
  };
  return std::ranges::none_of(tenant.seats, [&](const Seat& seat) {
    return seat.competes() && std::ranges::any_of(gpus_.at(seat.uuid), is_in_the_way);
  });
}

// The gate of a job that follows the clock, outside its probes. The driver gives it half of the time beside a
// saturating neighbour, so a window of twice its percentage gives it its due. After the window it runs on unless it is
// ahead.
Gate Arbiter::gate_by_clock(Tenant& tenant, Time wall) const {
  for (Seat& seat : tenant.seats) {
    if (!seat.competes() || is_in_window(2 * seat.weight, wall)) continue;
    const auto is_owed = [&](const Occupant& other) {
      return other.wants_more() && is_far_ahead({&tenant, &seat}, *other.seat);
    };
    if (std::ranges::any_of(gpus_.at(seat.uuid), is_owed)) return Gate::shut;
  }
  // A long queue would run on after the window.
  return tenant.saturates ? Gate::turn : Gate::counted;
}

// The gate of any other job that takes no turns, outside its probes.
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
  // Measuring costs nobody else anything then, and keeps a strict job's charge exact.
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
    // A job that wakes with time owed to it, as a service does at a request, starts while the last turn's work drains.
    const bool starts_at_once = tenant->takes_turns && (tenant->holds() || (tenant->woke && !tenant->is_gang()));
    if (!starts_at_once && !is_clear_for(*tenant, now)) continue;
    tenant->is_alone = !tenant->takes_turns;
    // A probe keeps the job's queue short. One that catches up must go on launching while it works its queue off.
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
