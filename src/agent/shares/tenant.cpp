#include "agent/shares/tenant.h"

#include <algorithm>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;
using share::Gate;

constexpr auto kStalledAfter = 500us;  // This is two of the library's polls.

// Ranks without collectives only look stuck, and this limit stops them from keeping their GPUs for long that way.
constexpr int kMostSettlingRounds = 10;
constexpr auto kSettlesAgainAfter = 200ms;
constexpr int kLongestPass = 64;

template <class Test>
bool any_process(const Seat& seat, Test test) {
  return std::ranges::any_of(seat.processes, [&](const auto& each) { return test(each.second); });
}

template <class Test>
bool any_contested(const Tenant& tenant, Test test) {
  return std::ranges::any_of(tenant.seats, [&](const Seat& seat) { return seat.contested && test(seat); });
}

void order(ClientId id, Process& process, share::Order order, std::vector<Command>& commands) {
  const bool shuts = order.gate == Gate::shut || order.gate == Gate::pass;
  process.wants = !shuts;
  process.draining = shuts;
  process.gate = shuts ? Gate::shut : order.gate;
  process.backlog = 0;
  order.number = process.request;
  commands.push_back({id, order});
}

}  // namespace

bool Seat::wants() const {
  return any_process(*this, [](const Process& each) { return each.wants; });
}

bool Seat::holds() const {
  return any_process(*this, [](const Process& each) { return each.gate != Gate::shut; });
}

bool Seat::is_draining() const {
  return any_process(*this, [](const Process& each) { return each.draining; });
}

bool Seat::has_gate(Gate gate) const {
  return any_process(*this, [&](const Process& each) { return each.gate == gate; });
}

Seat::Estimate Seat::estimate() const {
  Estimate sum;
  for (const auto& [id, process] : processes) {
    if (!process.wants && !process.draining) continue;
    const Load& load = process.load;
    sum.complete &= load.is_measured();
    sum.doubtful |= load.is_doubtful();
    sum.measured_demand += load.is_measured() ? load.demand() : 0;
    sum.demand += load.demand();
    sum.received += load.demand() * load.speed();
  }
  return sum;
}

bool Tenant::competes() const {
  return any_contested(*this, [](const Seat& seat) { return seat.wants(); });
}

bool Tenant::holds() const {
  return any_contested(*this, [](const Seat& seat) { return seat.holds(); });
}

bool Tenant::is_draining() const {
  return any_contested(*this, [](const Seat& seat) { return seat.is_draining(); });
}

bool Tenant::is_gang() const {
  return std::ranges::count_if(seats, &Seat::contested) > 1;
}

bool Tenant::reports() const {
  return !any_contested(
      *this, [](const Seat& seat) { return any_process(seat, [](const Process& each) { return !each.reports; }); });
}

void Tenant::set_gates(Gate gate, bool of_contested_seats, std::vector<Command>& commands) {
  for (std::size_t at = 0; at < seats.size(); ++at) {
    if (seats[at].contested != of_contested_seats) continue;
    for (auto& [id, process] : seats[at].processes) {
      const Gate known = process.reports || gate == Gate::shut || gate == Gate::turn ? gate : Gate::open;
      if (process.wants && process.gate != known)
        order(id, process, {.share = static_cast<std::uint8_t>(at), .gate = known}, commands);
    }
  }
}

// When a time slice ends, one rank may have launched a collective that another has not. That kernel would stay on the
// GPU through the neighbours' time slices. So if one rank's backlog stands still while other ranks have none, those
// ranks may launch as many more kernels as that backlog holds. Ranks that run the same program cannot overtake the
// stuck one that way. If that is too little to reach the collective, each round doubles the distance, which then stays
// less than the distance between two collectives.
void Tenant::settle(Moment now, std::vector<Command>& commands) {
  if (now - settling.heard_at >= kSettlesAgainAfter) settling.rounds = 0;
  if (now - settling.heard_at < kStalledAfter || settling.rounds >= kMostSettlingRounds) return;
  int backlog = 0;
  for (const Seat& seat : seats) {
    for (const auto& [id, process] : seat.processes)
      backlog = std::max(backlog, seat.contested && process.draining ? process.backlog : 0);
  }
  if (backlog == 0) return;
  const int passed = backlog == settling.backlog ? settling.passed : 0;
  const auto launches = static_cast<std::uint16_t>(std::min(std::max(backlog, passed), kLongestPass));
  const std::size_t before = commands.size();
  for (std::size_t at = 0; at < seats.size(); ++at) {
    for (auto& [id, process] : seats[at].processes) {
      if (seats[at].contested && process.wants && !process.draining && process.reports)
        order(id, process, {.share = static_cast<std::uint8_t>(at), .gate = Gate::pass, .launches = launches},
              commands);
    }
  }
  if (commands.size() > before) settling = {now, settling.rounds + 1, backlog, passed + launches};
}

}  // namespace inspan::shares
