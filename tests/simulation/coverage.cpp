#include "simulation/coverage.h"

#include <array>

namespace inspan::simulation {
namespace {

constexpr auto kExpected = std::to_array<std::string_view>({"attempt thawed",
                                                            "fenced job frozen before its lease ended",
                                                            "fenced job given up before its node was lost",
                                                            "fenced job running past its lease",
                                                            "run failed for max_attempts",
                                                            "run requeued at a time limit",
                                                            "spare held",
                                                            "state made from several jobs",
                                                            "state dropped as unreadable",
                                                            "hang inspected",
                                                            "healing run placed on a node held for another",
                                                            "healing run placed on a node that it had",
                                                            "event cluster.clock_jumped",
                                                            "event cluster.resumed",
                                                            "event fleet.deleted",
                                                            "event gpu.draining",
                                                            "event gpu.failed",
                                                            "event gpu.resumed",
                                                            "event machine.deleting",
                                                            "event machine.failed",
                                                            "event machine.gone",
                                                            "event node.draining",
                                                            "event node.healthy",
                                                            "event node.lost",
                                                            "event node.reclaimed",
                                                            "event node.removed",
                                                            "event node.stray",
                                                            "event node.unhealthy",
                                                            "event project.applied",
                                                            "event replica.failed",
                                                            "event run.done",
                                                            "event run.evicted",
                                                            "event run.idle",
                                                            "event run.requeued",
                                                            "event run.retrying",
                                                            "event run.skipped",
                                                            "event run.updated",
                                                            "event service.ready",
                                                            "event service.rolled_back",
                                                            "event service.scaled",
                                                            "event volume.deleted",
                                                            "event volume.failed",
                                                            "greedy member refused",
                                                            "machine given back as idle",
                                                            "machine made late",
                                                            "machine swept up",
                                                            "replaced leader refused by an agent",
                                                            "replaced leader refused by the store",
                                                            "replaced leader sends late orders",
                                                            "service settled once calm",
                                                            "stopped as idle",
                                                            "stopped as stalled"});

struct Placed {
  const Attempt& attempt;
  const Submission& run;
  const RunSpec& root;  // of the run that made it, or its own
  const Hardware& node;
};

struct Feature {
  std::string_view name;
  bool (*is_used)(const Placed&);
};

constexpr auto kFeatures = std::to_array<Feature>({
    {"placed with groups", [](const Placed& job) { return !job.root.groups.empty(); }},
    {"placed with fleets", [](const Placed& job) { return !job.root.fleets.empty(); }},
    {"placed with blocks", [](const Placed& job) { return job.node.blocks.has_value(); }},
    {"placed with ports", [](const Placed& job) { return !job.root.group_of(job.attempt.key.job).ports.empty(); }},
    {"placed with a later turn to start", [](const Placed& job) { return job.attempt.held; }},
    {"placed with master_done", [](const Placed& job) { return job.root.stop_criteria == StopCriteria::master_done; }},
    {"placed with a guarantee", [](const Placed& job) { return job.attempt.seat.has_value(); }},
    {"placed with a share",
     [](const Placed& job) { return job.attempt.grant.gpus() < kWholeGpu * std::ssize(job.attempt.grant.devices); }},
    {"placed with an array", [](const Placed& job) { return job.root.array.has_value(); }},
    {"placed with a schedule", [](const Placed& job) { return !job.root.schedule.empty(); }},
    {"placed with after", [](const Placed& job) { return !job.root.after.empty(); }},
    {"placed with more than its least nodes", [](const Placed& job) { return job.attempt.key.job >= job.root.nodes; }},
    {"placed with a fence", [](const Placed& job) { return job.attempt.fenced; }},
    {"placed with a volume", [](const Placed& job) { return !job.root.volumes.empty(); }},
    {"placed as a replica", [](const Placed& job) { return job.root.service.has_value(); }},
    {"placed as a replica of a later version", [](const Placed& job) { return job.run.origin.version > 1; }},
    {"placed as a dev environment", [](const Placed& job) { return job.root.dev.has_value(); }},
    {"placed as a pod", [](const Placed& job) { return job.run.origin.pod.has_value(); }},
    {"placed as a pod with a guarantee", [](const Placed& job) { return job.run.origin.pod && job.attempt.seat; }},
    {"placed on a rented machine", [](const Placed& job) { return job.node.lease.has_value(); }},
    {"placed as a gang on rented machines", [](const Placed& job) { return job.node.lease && job.root.nodes > 1; }},
});

}  // namespace

void count_features(World& world, const Changes& changes) {
  const Store& store = world.store;
  for (const Event& event : changes.events) {
    world.count("event " + event.kind);
    if (event.kind != "machine.deleting") continue;
    if (event.message.find("it was idle") != std::string::npos) world.count("machine given back as idle");
    if (event.message.ends_with("and no record")) world.count("machine swept up");
  }
  for (const Attempt& attempt : changes.attempts) {
    if (!attempt.live() && attempt.progress.ending->detail.starts_with("neither the server"))
      world.count("fenced job given up before its node was lost");
  }
  for (const AttemptKey& key : store.just_placed) {
    const Attempt& attempt = store.attempts.at(key);
    const Submission& run = *store.runs.at(key.run).submission;
    if (world.history.found.contains(key)) continue;
    const Placed job{attempt, run, store.runs.at(run.origin.parent.value_or(key.run)).spec(),
                     store.nodes.at(attempt.node).hardware};
    for (const Feature& feature : kFeatures) {
      if (feature.is_used(job)) world.count(feature.name);
    }
  }
}

std::vector<std::string_view> never_reached(const Tally& tally, const std::vector<Action>& actions) {
  std::vector<std::string_view> names(kExpected.begin(), kExpected.end());
  for (const Feature& feature : kFeatures) names.push_back(feature.name);
  for (const Action& action : actions) names.push_back(action.name);
  std::erase_if(names, [&](std::string_view name) { return tally.contains(name); });
  return names;
}

}  // namespace inspan::simulation
