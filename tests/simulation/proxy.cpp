// The proxy, which probes services' replicas, drains them, and asks for more or fewer.
#include "core/control/services/services.h"
#include "simulation/actions.h"

namespace inspan::simulation {
namespace {

// What it says may arrive once that attempt is over, and twice.
template <class Eligible, class Tell>
bool tell_of_replica(World& world, std::string_view what, Eligible eligible, Tell tell) {
  // Once calm it waits to see the effect, as the real one does for a second.
  if (!world.has_services || !world.server || (world.calm && (world.server->mid_step || !world.letters.empty())))
    return false;
  const RunId* id = world.random.pick(world.store.live, [&](RunId each) {
    const Run& run = world.store.runs.at(each);
    return run.state.replica && run.state.status == Status::running && eligible(run);
  });
  if (id == nullptr) return false;
  const AttemptKey key = world.store.runs.at(*id).jobs.front().key;
  const std::string text = fmt::format("{} is {}", to_text(key), what);
  world.note("the proxy finds that " + text);
  world.letters.push_back({text, [key, tell](World& later) { tell(later, key); }});
  return true;
}

bool pass_probes(World& world) {
  return tell_of_replica(
      world, "ready", [](const Run& run) { return !run.state.replica->ready && !is_broken(run.spec()); },
      [](World& later, const AttemptKey& key) { control::on_ready(later.engine(), key, later.now); });
}

bool fail_probes(World& world) {
  return tell_of_replica(
      world, "unfit", [](const Run& /*unused*/) { return true; },
      [](World& later, const AttemptKey& key) {
        later.history.doomed.emplace(key.run, key.number);
        control::on_replica_unhealthy(later.engine(), key, "it fails its probes", later.now);
      });
}

bool finish_requests(World& world) {
  return tell_of_replica(
      world, "drained", [](const Run& run) { return run.state.replica->fate == ReplicaPhase::drains; },
      [](World& later, const AttemptKey& key) {
        later.history.doomed.emplace(key.run, key.number);
        control::on_drained(later.engine(), key, later.now);
      });
}

bool scale(World& world) {
  if (!world.has_services || !world.server) return false;
  const RunId* id = world.random.pick(world.store.live,
                                      [&](RunId each) { return world.store.runs.at(each).state.serving.has_value(); });
  if (id == nullptr) return false;
  const std::vector<ReplicaGroup> groups = world.store.runs.at(*id).spec().service->all_groups();
  const ReplicaGroup& group = *world.random.pick(groups);
  const int count = world.random.between(group.replicas.least, group.replicas.most);
  const std::string text = fmt::format("service {} needs {} of group {}", *id, count, group.name);
  world.note("the proxy finds that " + text);
  world.letters.push_back({text, [service = *id, name = group.name, count](World& later) {
                             control::on_desired_replicas(later.engine(), service, name, count, "its traffic",
                                                          later.now);
                           }});
  return true;
}

}  // namespace

std::vector<Action> proxy_actions() {
  return {INSPAN_ACTION(work, 150, pass_probes), INSPAN_ACTION(fault, 3, fail_probes),
          INSPAN_ACTION(work, 60, finish_requests), INSPAN_ACTION(load, 15, scale)};
}

}  // namespace inspan::simulation
