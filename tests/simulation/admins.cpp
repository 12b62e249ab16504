// Administrators, who drain, resume and remove nodes, set projects' terms, and manage fleets and volumes.
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/runs/barring.h"
#include "simulation/actions.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

void set_draining(World& world, const std::string& node, bool draining) {
  world.note(fmt::format("an administrator {} {}", draining ? "drains" : "resumes", node));
  if (control::on_drain(world.engine(), node, draining, "root", world.now)) world.server->drains[node] = draining;
}

bool drain(World& world) {
  if (!world.server) return false;
  set_draining(world, world.random.pick(world.machines)->name, true);
  return true;
}

bool resume(World& world) {
  if (!world.server || world.history.draining.empty()) return false;
  set_draining(world, *world.random.pick(world.history.draining), false);
  return true;
}

// A machine that is not rented keeps its disk and its processes, and joins again later under the same name.
bool remove_node(World& world) {
  if (!world.server) return false;
  Server& server = *world.server;
  Machine& machine = *world.random.pick(world.machines);
  const bool force = world.random.one_in(2);
  world.note(fmt::format("an administrator removes {}{}", machine.name, force ? " by force" : ""));
  const auto node = server.state.nodes.find(machine.name);
  const bool silent = node != server.state.nodes.end() && !node->second.connected;
  if (!control::on_remove_node(world.engine(), machine.name, force, "root", world.now)) return true;

  if (force && silent) server.removed_by_force.insert(machine.name);
  server.drains[machine.name] = false;
  // Its token is revoked, so nothing more is taken from the links that it has.
  for (Link& link : world.links) link.cut |= link.machine == &machine;
  machine.unreachable_until = world.now + Duration{world.random.below(20'000)};
  return true;
}

ProjectPolicy some_terms(Random& random) {
  ProjectPolicy terms{random.one_of({"main", "vision"}), {}, {.max_priority = random.one_of({0, 5})}, random.one_in(5)};
  for (int left = random.one_of({0, 1, 1, 2}); left > 0; --left) {
    const int gpus = random.one_of({1, 2, 4, 4, 8});
    Guarantee& guarantee = terms.guarantees.emplace_back(Guarantee{{.count = {gpus, gpus}}, random.one_of({1, 1, 2})});
    if (random.one_in(6)) guarantee = {guarantee.gpu, 1, 2, Locality::rack};
  }
  if (random.one_in(4)) terms.limits.project.gpus = kWholeGpu * (terms.guaranteed_gpus() + random.between(1, 8));
  if (random.one_in(8)) terms.limits.project.cpus = kCore * random.between(4, 16);
  if (random.one_in(6)) terms.limits.per_user.runs = random.between(1, 3);
  if (random.one_in(8)) terms.limits.hourly_cost = Microdollars{6'000'000};
  if (random.one_in(5)) terms.idle_gpus = IdleRule{.stop_after = kPatience};
  return terms;
}

bool set_terms(World& world) {
  if (!world.server || !world.has_projects) return false;
  const ProjectPolicy terms = some_terms(world.random);
  world.note(
      fmt::format("an administrator gives {} {}; {}", terms.name, to_text(terms.guarantees), limits_text(terms)));
  std::ignore = control::on_projects(world.engine(), {terms}, "root", world.now);
  return true;
}

// Then every run that the nodes can hold must finish.
bool lift_terms_once_calm(World& world) {
  if (!world.calm || !world.is_between_steps() || !world.store.has_terms()) return false;
  world.note("an administrator lifts all terms");
  INSPAN_PROMISE(control::on_projects(world.engine(), {{"main"}, {"vision"}, {"greedy"}}, "root", world.now),
                 "lifting terms was refused");
  return true;
}

void apply_fleet(World& world, const CloudFleet& fleet) {
  world.note(fmt::format("an administrator gives fleet {} {} nodes", fleet.name, to_text(fleet.nodes)));
  INSPAN_PROMISE(control::on_fleet(world.engine(), fleet, "root", world.now), "fleet {} was refused", fleet.name);
}

bool set_fleet(World& world) {
  if (!world.server || !world.has_cloud) return false;
  Random& random = world.random;
  const int least = random.one_in(4) ? 1 : 0;
  CloudFleet fleet{.name = random.one_of({kLastFleet, kLastFleet, "spare"}),
                   .nodes = {least, random.between(least, 1), random.between(1, 4)},
                   .idle_duration = std::chrono::seconds(random.one_of({0, 20, 300})),
                   .cluster = random.one_in(4)};
  if (random.one_in(6)) fleet.blocks = 2;
  if (random.one_in(6)) fleet.sourcing.instance_types = {"cpu", "four"};
  apply_fleet(world, fleet);
  return true;
}

void remove_fleet(World& world, const std::string& name) {
  world.note("an administrator deletes fleet " + name);
  std::ignore = control::on_delete_fleet(world.engine(), name, "root", world.now);
}

bool delete_fleet(World& world) {
  if (!world.server || world.store.fleets.empty()) return false;
  remove_fleet(world, world.random.pick(world.store.fleets)->first);
  return true;
}

// A machine that is found after a restore stays until an administrator has read the warning.
bool remove_spared_machine(World& world) {
  for (const auto& [id, instance] : world.server->state.cloud.instances) {
    if (!instance.record.spared || !instance.record.warned_at) continue;
    world.note("an administrator removes " + id);
    return control::on_remove_node(world.engine(), std::string(id), false, "root", world.now).has_value();
  }
  return false;
}

bool heed_warnings(World& world) {
  if (!world.is_between_steps()) return false;
  if (remove_spared_machine(world)) return true;
  control::State& state = world.server->state;
  for (const auto& [name, fleet] : state.cloud.fleets) {
    if (control::suspensions_of(state, fleet).empty()) continue;
    world.note("an administrator resumes fleet " + name);
    return control::on_resume_fleet(world.engine(), name, "root", world.now).has_value();
  }
  return false;
}

// Then every run that a machine could hold must finish, and no machine be left.
bool open_fleets_once_calm(World& world) {
  if (!world.calm || !world.has_cloud || !world.is_between_steps()) return false;
  const CloudFleet last{.name = kLastFleet, .nodes = {0, 0, 3}, .idle_duration = std::chrono::seconds(20)};
  bool is_open = false;
  for (const auto& [name, fleet] : world.store.fleets) {
    is_open |= !fleet.deleted && fleet.spec == last;
    if (name == kLastFleet || fleet.deleted) continue;
    remove_fleet(world, name);
    return true;
  }
  if (!is_open) apply_fleet(world, last);
  return !is_open;
}

// As the server does when a user is disabled. It comes to a parent before its elements.
bool lock_out_user(World& world) {
  if (!world.is_between_steps() || world.server->state.runs.empty()) return false;
  const std::string user = world.random.pick(world.server->state.runs)->second.submission->user;
  world.note("an administrator disables " + user);
  control::State& state = world.engine();
  for (auto& [id, run] : state.runs) {
    if (run.submission->user != user || run.submission->origin.pod) continue;
    world.history.stops_asked.insert(id);
    control::bar_run(state, run, "its user is disabled", world.now);
  }
  return true;
}

bool let_users_in(World& world) {
  const auto is_barred = [](const auto& entry) { return !entry.second.state.barred.empty(); };
  if (!world.is_between_steps() || std::ranges::none_of(world.server->state.runs, is_barred)) return false;
  world.note("an administrator enables every user");
  control::State& state = world.engine();
  for (auto& [id, run] : state.runs) control::unbar_run(state, run);
  return true;
}

bool make_volume(World& world) {
  if (!world.server || !world.has_cloud) return false;
  const std::string project = world.random.one_of({"main", "vision"});
  world.note("an administrator gives a volume to " + project);
  std::ignore = control::on_volume(world.engine(), project, {"data", kBackend, "east"}, "root", world.now);
  return true;
}

bool delete_volume(World& world) {
  if (!world.server || world.store.volumes.empty()) return false;
  const std::string& key = world.random.pick(world.store.volumes)->first;
  world.note("an administrator deletes volume " + key);
  std::ignore = control::on_delete_volume(world.engine(), key, "root", world.now);
  return true;
}

}  // namespace

std::vector<Action> admin_actions() {
  return {INSPAN_ACTION(fault, 4, drain),
          INSPAN_ACTION(work, 8, resume),
          INSPAN_ACTION(fault, 4, remove_node),
          INSPAN_ACTION(load, 6, set_terms),
          INSPAN_ACTION(work, 1, lift_terms_once_calm),
          INSPAN_ACTION(load, 6, set_fleet),
          INSPAN_ACTION(fault, 1, delete_fleet),
          INSPAN_ACTION(work, 5, open_fleets_once_calm),
          INSPAN_ACTION(work, 5, heed_warnings),
          INSPAN_ACTION(fault, 1, lock_out_user),
          INSPAN_ACTION(work, 1, let_users_in),
          INSPAN_ACTION(load, 4, make_volume),
          INSPAN_ACTION(load, 2, delete_volume)};
}

}  // namespace inspan::simulation
