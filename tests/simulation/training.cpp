// Jobs that write checkpoints, the snapshots that their supervisors take, and what goes wrong with those.
#include <algorithm>
#include <string>
#include <vector>

#include "simulation/actions.h"

namespace inspan::simulation {
namespace {

using namespace std::chrono_literals;

// An attempt that has been replaced still starts from the state that the run has now, which does no harm here.
std::string bundle_to_start_from(const World& world, const AttemptKey& key) {
  const std::optional<Recovery>& recovery = world.store.runs.at(key.run).state.recovery;
  if (!recovery || recovery->saved.empty()) return "";
  const std::vector<Snapshot>& jobs = recovery->saved.front().jobs;
  const auto own = std::ranges::find(jobs, key.job, &Snapshot::job);
  return own == jobs.end() ? "" : own->bundle;
}

bool is_training(const World& world, const AttemptKey& key, const Process& process) {
  return world.store.runs.at(key.run).spec().checkpoint && !world.is_frozen(process);
}

std::pair<Machine*, AttemptKey> some_training_job(World& world) {
  const auto trains = [&](const auto& entry) { return is_training(world, entry.first, entry.second); };
  Machine* machine = world.random.pick(
      world.machines, [&](const Machine& each) { return std::ranges::any_of(each.processes, trains); });
  return {machine, machine == nullptr ? AttemptKey() : world.random.pick(machine->processes, trains)->first};
}

// In a third of the gangs only job 0 writes. A job has few different contents, so that an earlier one comes back.
bool write_checkpoint(World& world) {
  const auto [chosen, first] = some_training_job(world);
  if (chosen == nullptr) return false;
  world.note(fmt::format("attempt {} of run {} writes a checkpoint", first.number, first.run));
  pass_time_until(world, world.now + 1ms);
  const int content = world.random.below(12);
  for (const Machine& machine : world.machines) {
    for (const auto& [key, process] : machine.processes) {
      if (key.run != first.run || key.number != first.number || (key.job > 0 && key.run.value() % 3 == 1)) continue;
      world.history.files[key].push_back({world.now, fmt::format("{}-{}-{}", key.run, key.job, content)});
    }
  }
  return true;
}

bool take_snapshot(World& world) {
  const auto [machine, key] = some_training_job(world);
  if (machine == nullptr) return false;
  world.note(to_text(key) + " takes a snapshot");
  save_files(world, *machine, key, false);
  return true;
}

bool damage_bundle(World& world) {
  const RunId* id = world.random.pick(world.store.live,
                                      [&](RunId each) { return !bundle_to_start_from(world, {each, 0, 0}).empty(); });
  if (id == nullptr) return false;
  world.note(fmt::format("the latest saved files of run {} are damaged", *id));
  world.damaged_bundles.insert(bundle_to_start_from(world, {*id, 0, 0}));
  return true;
}

}  // namespace

std::optional<ExitStatus> failure_to_restore(World& world, const AttemptKey& key) {
  const std::string bundle = bundle_to_start_from(world, key);
  if (!world.damaged_bundles.contains(bundle)) return std::nullopt;
  return ExitStatus{
      .kind = ExitKind::start_failed, .at = world.now, .detail = kDamagedFiles, .unreadable_snapshot = bundle};
}

void restore_files(World& world, const AttemptKey& key) {
  if (world.store.runs.at(key.run).spec().saves_files())
    world.history.files[key] = {{world.now, bundle_to_start_from(world, key)}};
}

void save_files(World& world, Machine& machine, const AttemptKey& key, bool is_final) {
  const auto files = world.history.files.find(key);
  if (files == world.history.files.end()) return;
  const auto& [since, bundle] = files->second.back();
  machine.disk.at(key).snapshot = {
      .bundle = bundle, .changed_at = since, .checked_at = world.now, .is_final = is_final};
  if (machine.agent) machine.agent->changed.insert(key);
}

void note_publications(World& world, const std::vector<AttemptReport>& reports) {
  for (const auto& [key, progress] : reports) {
    if (progress.snapshot && world.server->state.live_attempt(key) != nullptr)
      world.history.published.emplace(key, progress.snapshot->bundle);
  }
}

void inspect(World& world, Machine& machine, const AttemptKey& key) {
  if (!machine.processes.contains(key) || world.random.one_in(4)) return;
  const std::string place = world.random.one_of({"all_reduce", "all_reduce", "load_batch"});
  machine.disk.at(key).stacks = {{RankStack{key.job, place, place, true, place == "all_reduce"}}};
  machine.agent->changed.insert(key);
  world.count("hang inspected");
}

std::vector<Action> training_actions() {
  return {INSPAN_ACTION(load, 60, write_checkpoint), INSPAN_ACTION(load, 100, take_snapshot),
          INSPAN_ACTION(fault, 6, damage_bundle)};
}

}  // namespace inspan::simulation
