// Leases as the agents, the supervisors and the server's links keep them, the faults that they must outlast, and the
// promise that they are for.
#include <algorithm>
#include <utility>

#include "base/types/wall_clock.h"
#include "core/control/clocks.h"
#include "simulation/actions.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

using namespace std::chrono_literals;

bool has_leased_process(const Machine& machine) {
  return std::ranges::any_of(machine.processes, [](const auto& entry) { return entry.second.lease.has_value(); });
}

bool has_fenced_process(const Machine& machine) {
  return std::ranges::any_of(machine.processes, [](const auto& entry) { return entry.second.fence.has_value(); });
}

// A real agent asks whatever it runs. Here that would only take steps away from the rest.
bool ask_for_lease(World& world) {
  Link* link = world.random.pick(world.links, [&](const Link& each) {
    return each.agent_end_open && world.is_awake(*each.machine) && each.lease.next_request <= world.uptime() &&
           has_leased_process(*each.machine);
  });
  if (link == nullptr) return false;
  world.note(link->peer.node + " asks for a lease");
  link->lease.requests.push_back({world.uptime(), link->lease.has_renewed});
  link->lease.next_request =
      world.uptime() + (has_fenced_process(*link->machine) ? Duration(2s) : world.settings.lost_after / 5);
  return true;
}

void answer_renewal(World& world, Link& link) {
  const LeaseTraffic& traffic = link.lease;
  // A leader that has been replaced knows it by its own lease on the store.
  if (!traffic.terms || !traffic.asked_at || world.server->leader != world.store.leader) return;
  link.lease.renewals.emplace_back(traffic.orders_sent,
                                   LeaseRenewal{*traffic.asked_at, traffic.terms->length, traffic.terms->thaws});
}

bool deliver_lease_request(World& world) {
  Link* link = world.random.pick(world.links, [&](const Link& each) {
    return each.server_end_open && world.carries(each) && !each.lease.requests.empty();
  });
  if (link == nullptr) return false;
  world.note("the server reads a request for a lease from " + link->peer.node);
  const LeaseRequest request = link->lease.requests.front();
  link->lease.requests.pop_front();
  link->lease.asked_at = request.sent_at;
  if (request.has_renewed && !std::exchange(link->lease.is_taken, true))
    control::on_lease_taken(world.engine(), link->peer);
  answer_renewal(world, *link);
  return true;
}

void take_renewal(World& world, Link& link, const LeaseRenewal& renewal) {
  Machine& machine = *link.machine;
  machine.agent->lease.renew(renewal, world.uptime());
  machine.agent->contact_until = renewal.sent_at + kContactLength;
  link.lease.has_renewed |= renewal.thaws;
  for (auto& [key, process] : machine.processes) {
    if (!process.lease || process.signal == DesiredState::kill || world.is_doomed_by_order(machine, key)) continue;
    const bool was_frozen = world.is_frozen(process);
    const bool has_run = process.lease->ends_at() > Duration();
    if (process.fence && was_frozen && !renewal.thaws) continue;
    process.lease->renew(renewal, world.uptime());
    if (process.fence) {
      process.fence->on_server_contact(machine.agent->contact_until);
      process.awaits_thaw = was_frozen && !process.fence->has_server(world.uptime());
    }
    if (was_frozen && has_run && !world.is_frozen(process)) world.count("attempt thawed");
  }
}

bool deliver_renewal(World& world) {
  Link* link = world.random.pick(world.links, [&](const Link& each) {
    return each.agent_end_open && world.carries(each) && world.is_awake(*each.machine) &&
           !each.lease.renewals.empty() && each.lease.renewals.front().first <= each.lease.orders_taken;
  });
  if (link == nullptr) return false;
  const LeaseRenewal renewal = link->lease.renewals.front().second;
  link->lease.renewals.pop_front();
  Machine& machine = *link->machine;
  world.note(fmt::format("{} gets a lease until {}{}", machine.name, (renewal.sent_at + renewal.length).count(),
                         renewal.thaws ? "" : " that does not thaw"));
  take_renewal(world, *link, renewal);
  return true;
}

// What it has been sent waits in its socket, and is read when it wakes.
bool stop_agent(World& world) {
  Machine* machine = world.random.pick(world.machines, [&](const Machine& each) { return world.is_awake(each); });
  if (machine == nullptr) return false;
  const Duration time{world.random.below(3 * world.settings.lost_after.count())};
  world.note(fmt::format("the agent of {} is stopped for {}", machine->name, to_text(time)));
  machine->agent->stopped_until = world.uptime() + time;
  if (Link* link = world.link_of(*machine); link != nullptr && link->server_end_open) world.close_server_end(*link);
  return true;
}

// The clock that the server goes by. A jump that does not last never gets this far.
bool step_clock(World& world) {
  if (!world.is_between_steps() || world.paused || world.server->leader != world.store.leader) return false;
  const Duration step = world.random.one_of<Duration>({1s, 30s, 59s, 3h, -3h});
  world.note(fmt::format("the server's clock is stepped by {}ms", step.count()));
  world.now += step;
  world.clock_error += step;
  for (auto& [node, heard] : world.history.last_heard) heard += step;
  for (auto& [run, committed] : world.history.last_committed) committed += step;
  world.history.changed_at += step;
  world.history.clock_stepped_at = std::max({world.history.clock_stepped_at, world.now, world.now - step});
  if (step < 0s) world.history.first_since_jump = world.server->state.next_run;
  for (Machine& machine : world.machines) machine.unreachable_until += step;
  for (Link& link : world.links) link.stalled_until += step;
  for (Call& call : world.calls) call.backend_call.at += step;
  for (CloudMachine& vm : world.vms) {
    vm.made_at += step;
    if (vm.gone_at) *vm.gone_at += step;
  }
  control::on_clock_step(world.engine(), step, world.now);
  if (std::chrono::abs(step) >= WallClock::kMinJump) commit_and_restore(world);
  return true;
}

}  // namespace

void offer_leases(World& world) {
  for (Link& link : world.links) {
    const auto terms = link.server_end_open ? control::lease_grant(world.server->state, link.peer) : std::nullopt;
    if (!terms || (link.lease.is_vouched && !world.server->state.is_stopping)) continue;
    link.lease.is_vouched = true;
    link.lease.terms = terms;
    answer_renewal(world, link);
  }
}

void renew_promptly(World& world, Link& link) {
  LeaseTraffic& traffic = link.lease;
  if (!link.agent_end_open || !link.server_end_open || !world.carries(link) || !world.is_awake(*link.machine) ||
      !has_fenced_process(*link.machine) || !traffic.requests.empty() || !traffic.renewals.empty() ||
      traffic.orders_taken < traffic.orders_sent)
    return;
  traffic.asked_at = world.uptime();
  answer_renewal(world, link);
  for (const auto& [after, renewal] : std::exchange(traffic.renewals, {})) take_renewal(world, link, renewal);
}

void two_attempts_of_a_job_never_run_at_once(const World& world) {
  std::vector<AttemptKey> running;
  const auto note = [&](const AttemptKey& key, const Process& process) {
    // Whoever removes a node by force vouches for what has no lease there.
    const bool is_vouched_for = !process.lease && world.history.removed_by_force.contains(key);
    const bool is_pod = world.store.runs.at(key.run).submission->origin.pod.has_value();
    if (world.is_frozen(process) || is_vouched_for || is_pod) return;
    for (const AttemptKey& other : running) {
      INSPAN_PROMISE(other.run != key.run || other.number == key.number, "{} and {} run at once", to_text(other),
                     to_text(key));
    }
    running.push_back(key);
  };
  for (const Machine& machine : world.machines) {
    for (const auto& [key, process] : machine.processes) note(key, process);
  }
  for (const auto& [key, process] : world.orphans) note(key, process);
}

std::vector<Action> lease_actions() {
  return {INSPAN_ACTION(work, 100, ask_for_lease), INSPAN_ACTION(work, 400, deliver_lease_request),
          INSPAN_ACTION(work, 400, deliver_renewal), INSPAN_ACTION(fault, 3, stop_agent),
          INSPAN_ACTION(fault, 2, step_clock)};
}

}  // namespace inspan::simulation
