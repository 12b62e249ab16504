// Links between agents and the server, and all that goes wrong with them.
#include <algorithm>
#include <utility>

#include "simulation/actions.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

std::string label(const Link& link) {
  return fmt::format("link {} of {}", link.peer.link, link.peer.node);
}

std::string describe_message(const std::vector<AttemptReport>& reports) {
  std::string text;
  for (const auto& [key, progress] : reports) {
    text += fmt::format(" {} {},", to_text(key), progress.ending ? name_of(progress.ending->kind) : "live");
  }
  return text;
}

AgentSync& sync_of(const World& world, Machine& machine) {
  machine.agent->sync.update_clock(world.uptime());
  return machine.agent->sync;
}

bool send_report(World& world) {
  for (Link& link : world.links) {
    if (!link.agent_end_open || !world.is_awake(*link.machine)) continue;
    if (auto report = sync_of(world, *link.machine).take_report()) {
      world.note(fmt::format("{} sends report {}", label(link), report->sequence));
      link.to_server.emplace_back(std::move(*report));
      return true;
    }
  }
  return false;
}

// News of a GPU's fault, or of a cloud's notice, is cause to stop the runs that it touches.
void doom_tenants(World& world, const std::string& name, const std::vector<GpuCondition>& gpus, bool reclaimed) {
  const control::State& state = world.server->state;
  const auto node = state.nodes.find(name);
  if (node == state.nodes.end()) return;
  for (const AttemptKey& key : node->second.attempts) {
    const std::vector<DeviceGrant>& devices = state.runs.at(key.run).jobs.at(key.job).grant.devices;
    const auto fails_under_it = [&](const GpuCondition& gpu) {
      const GpuCondition* known = node->second.record.condition_of(gpu.uuid);
      return gpu.fault && (known == nullptr || known->fault != gpu.fault) &&
             std::ranges::count(devices, gpu.uuid, &DeviceGrant::uuid) > 0;
    };
    if (reclaimed || std::ranges::any_of(gpus, fails_under_it)) world.doom(key.run);
  }
}

void an_agent_leaves_only_once_idle_for_so_long(const World& world, const Machine& machine, Duration asked) {
  const std::optional<Report> answer = AgentSync(machine.agent->sync).take_report();
  if (!answer || answer->leaves != true) return;
  const auto is_used = [](const GpuCondition& gpu) { return !are_negligible(gpu.outsiders); };
  INSPAN_PROMISE(machine.processes.empty() && std::ranges::none_of(machine.conditions, is_used) &&
                     world.uptime() >= machine.busy_at + asked,
                 "{} agrees to leave, and has not been idle for {}", machine.name, to_text(asked));
}

bool deliver_to_agent(World& world) {
  Link* link = world.random.pick(world.links, [&](const Link& each) {
    return each.agent_end_open && world.carries(each) && world.is_awake(*each.machine) && !each.to_agent.empty();
  });
  if (link == nullptr) return false;
  const Orders& orders = link->had_by_agent.emplace_back(std::move(link->to_agent.front()));
  link->to_agent.pop_front();
  std::string text;
  for (const Order& order : orders.attempts) text += fmt::format(" {} {},", name_of(order.want), to_text(order.key));
  world.note(fmt::format("{} delivers orders {}:{}", label(*link), orders.sequence, text));
  Agent& agent = *link->machine->agent;
  const auto is_same = [&](const Orders& other) { return other.sequence == orders.sequence; };
  if (const auto due = sync_of(world, *link->machine).on_orders(orders)) {
    const bool is_new = std::ranges::count_if(link->had_by_agent, is_same) == 1;
    if (orders.leave && is_new) an_agent_leaves_only_once_idle_for_so_long(world, *link->machine, *orders.leave);
    link->lease.orders_taken = std::max(link->lease.orders_taken, orders.sequence);
    if (orders.trial && is_new) agent.sync.on_trial(trial_of(*link->machine, *orders.trial));
    for (const AttemptKey& key : orders.inspect) inspect(world, *link->machine, key);
    agent.due.insert(agent.due.end(), due->begin(), due->end());
  } else {
    link->agent_end_open = false;
  }
  return true;
}

bool server_notices_break(World& world) {
  Link* link = world.random.pick(
      world.links, [](const Link& each) { return each.server_end_open && (each.cut || !each.agent_end_open); });
  if (link == nullptr) return false;
  world.note(label(*link) + " is seen by the server to be broken");
  world.close_server_end(*link);
  return true;
}

bool agent_notices_break(World& world) {
  Link* link = world.random.pick(world.links, [&](const Link& each) {
    return each.agent_end_open && world.is_awake(*each.machine) && (each.cut || !each.server_end_open);
  });
  if (link == nullptr) return false;
  world.note(label(*link) + " is seen by the agent to be broken");
  link->agent_end_open = false;
  return true;
}

// Calls `tamper` on the messages on their way in one direction of a link, and a position among them.
template <class Tamper>
bool tamper_with(World& world, std::string_view what, std::size_t least_messages, Tamper tamper) {
  const bool upward = world.random.one_in(2);
  const auto count = [&](const Link& each) { return upward ? each.to_server.size() : each.to_agent.size(); };
  Link* link = world.random.pick(world.links, [&](const Link& each) { return count(each) >= least_messages; });
  if (link == nullptr) return false;
  world.note(fmt::format("{} {} a message to the {}", label(*link), what, upward ? "server" : "agent"));
  const int position = world.random.below(count(*link));
  if (upward) {
    tamper(*link, link->to_server, position);
  } else {
    tamper(*link, link->to_agent, position);
  }
  return true;
}

bool lose_message(World& world) {
  return tamper_with(world, "loses", 1, [](Link& link, auto& messages, int position) {
    messages.erase(messages.begin() + position);
    link.lost_a_message = true;
  });
}

bool repeat_message(World& world) {
  return tamper_with(world, "repeats", 1,
                     [](Link&, auto& messages, int position) { messages.push_back(messages[position]); });
}

bool repeat_old_messages(World& world) {
  Link* link = world.random.pick(world.links, [](const Link& each) { return each.greeted; });
  if (link == nullptr) return false;
  world.note(label(*link) + " repeats messages from long ago");
  link->to_server.push_back(*world.random.pick(link->had_by_server));
  if (const Orders* orders = world.random.pick(link->had_by_agent)) link->to_agent.push_back(*orders);
  return true;
}

bool reorder_messages(World& world) {
  return tamper_with(world, "reorders", 2, [](Link&, auto& messages, int position) {
    std::swap(messages[position], messages[(position + 1) % messages.size()]);
  });
}

Link* open_link(World& world) {
  return world.random.pick(world.links, [](const Link& each) { return each.agent_end_open && !each.cut; });
}

bool stall(World& world) {
  Link* link = open_link(world);
  if (link == nullptr) return false;
  world.note(label(*link) + " stalls");
  link->stalled_until = world.now + Duration{world.random.below(20'000)};
  return true;
}

// What it has sent may still arrive, after the hello of its next link.
bool agent_gives_up(World& world) {
  Link* link = open_link(world);
  if (link == nullptr) return false;
  world.note(label(*link) + " is given up by its agent");
  link->agent_end_open = false;
  return true;
}

// What it has sent may still arrive, after the node is lost.
bool server_gives_up(World& world) {
  Link* link = world.random.pick(world.links, [](const Link& each) { return each.server_end_open; });
  if (link == nullptr) return false;
  world.note(label(*link) + " is given up by the server");
  world.close_server_end(*link);
  return true;
}

bool isolate_one(World& world) {
  isolate(world, *world.random.pick(world.machines));
  return true;
}

bool isolate_all(World& world) {
  for (Machine& machine : world.machines) isolate(world, machine);
  return true;
}

}  // namespace

void isolate(World& world, Machine& machine) {
  const Duration time{world.random.below(3 * world.settings.lost_after.count())};
  world.note(fmt::format("{} is cut off for {}", machine.name, to_text(time)));
  machine.unreachable_until = world.now + time;
  for (Link& link : world.links) link.cut |= link.machine == &machine;
}

bool connect(World& world) {
  if (!world.server) return false;
  Machine* machine = world.random.pick(world.machines, [&](const Machine& each) {
    return world.is_awake(each) && each.unreachable_until <= world.now && world.store.admits(each.instance) &&
           world.link_of(each) == nullptr;
  });
  if (machine == nullptr) return false;
  if (world.server->leader < machine->agent->leader) {
    world.note(machine->name + " hangs up on a leader that has been replaced");
    world.count("replaced leader refused by an agent");
    return true;
  }
  machine->agent->leader = world.server->leader;
  std::erase_if(world.links,
                [](const Link& link) { return !link.server_end_open && !link.frozen && !link.agent_end_open; });
  Link& link = world.links.emplace_back(
      Link{{machine->name, machine->fleet, (world.server->last_link = world.server->last_link.next())},
           machine,
           machine->instance});
  world.note(label(link) + " connects");
  AgentSync& ledger = sync_of(world, *machine);
  Hello hello{std::to_string(machine->incarnation),
              machine->hardware,
              ledger.on_connected(),
              ledger.conditions(),
              ledger.idle(),
              ledger.reclaimed()};
  hello.keeps_leases = machine->keeps_leases;
  hello.supports_recovery = machine->keeps_leases && machine->supports_recovery;
  hello.health = ledger.health();
  link.to_server.emplace_back(std::move(hello));
  return true;
}

bool deliver_to_server(World& world) {
  Link* link = world.random.pick(world.links, [&](const Link& each) {
    return each.server_end_open && world.carries(each) && !each.to_server.empty();
  });
  if (link == nullptr) return false;
  const auto& message = link->had_by_server.emplace_back(std::move(link->to_server.front()));
  link->to_server.pop_front();
  const std::string& node = link->peer.node;
  if (const auto* report = std::get_if<Report>(&message)) {
    world.note(
        fmt::format("{} delivers report {}:{}", label(*link), report->sequence, describe_message(report->attempts)));
    doom_tenants(world, node, report->gpus.value_or(std::vector<GpuCondition>()), report->reclaimed);
    note_publications(world, report->attempts);
    control::on_report(world.engine(), link->peer, *report, world.now);
  } else if (world.store.admits(link->instance)) {
    const auto& hello = std::get<Hello>(message);
    world.note(fmt::format("{} delivers its hello:{}", label(*link), describe_message(hello.attempts)));
    link->greeted = true;
    world.history.last_heard.try_emplace(node, world.now);
    doom_tenants(world, node, hello.gpus, hello.reclaimed);
    note_publications(world, hello.attempts);
    const auto interim = control::interim_lease_grant(world.server->state, node);
    control::on_hello(world.engine(), link->peer, hello, world.now);
    if (!link->lease.terms && control::lease_grant(world.server->state, link->peer)) link->lease.terms = interim;
  } else {
    world.note(label(*link) + " delivers a hello whose token has been revoked");
    world.close_server_end(*link);
  }
  return true;
}

void mend_network(World& world) {
  for (Link& link : world.links) {
    link.cut |= link.lost_a_message;
    link.stalled_until = {};
  }
  for (Machine& machine : world.machines) {
    machine.unreachable_until = {};
    machine.without_peers_until = {};
  }
}

std::vector<Action> network_actions() {
  return {INSPAN_ACTION(work, 200, connect),
          INSPAN_ACTION(work, 400, send_report),
          INSPAN_ACTION(work, 500, deliver_to_server),
          INSPAN_ACTION(work, 500, deliver_to_agent),
          INSPAN_ACTION(work, 60, server_notices_break),
          INSPAN_ACTION(work, 60, agent_notices_break),
          INSPAN_ACTION(fault, 15, lose_message),
          INSPAN_ACTION(fault, 40, repeat_message),
          INSPAN_ACTION(fault, 8, repeat_old_messages),
          INSPAN_ACTION(fault, 60, reorder_messages),
          INSPAN_ACTION(fault, 6, stall),
          INSPAN_ACTION(fault, 5, agent_gives_up),
          INSPAN_ACTION(fault, 4, server_gives_up),
          INSPAN_ACTION(fault, 4, isolate_one),
          INSPAN_ACTION(fault, 1, isolate_all)};
}

}  // namespace inspan::simulation
