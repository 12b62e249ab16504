// Users, who submit runs until they have an answer, and change and stop some of them.
#include <algorithm>

#include "core/control/runs/child_runs.h"
#include "core/control/runs/revisions.h"
#include "core/scheduler/explain/forecast.h"
#include "simulation/actions.h"
#include "simulation/checkers.h"
#include "unit/core/machines.h"

namespace inspan::simulation {
namespace {

using testing::gigabytes;

// room.cpp works out by itself whether these fit, so it must understand whatever is added here.
Resources some_resources(Random& random, bool gang) {
  Resources resources;
  if (random.one_in(3)) resources.cpu = CpuRequest{.count = {Millicores{random.one_of({250, 2000, 8000})}, {}}};
  if (random.one_in(3)) resources.memory = Range<Bytes>{gigabytes(random.one_of({1, 12})), gigabytes(16)};
  if (random.one_in(3)) return resources;
  if (random.one_in(5)) {
    resources.gpu = GpuRequest{
        .count = {1, 1},
        .share =
            random.one_of<Share>({{.compute = MilliGpus{250}}, {.compute = MilliGpus{600}}, {.memory = gigabytes(6)}})};
    return resources;
  }
  const int least = random.one_of({1, 1, 2, 4});
  GpuRequest& gpu = resources.gpu.emplace(GpuRequest{.count = {least, least * random.between(1, 3)}});
  if (random.one_in(5)) gpu.names = {random.one_of({"A100", "T4"})};
  if (!gang && random.one_in(5)) gpu.total_memory = Range<Bytes>{gigabytes(random.one_of({30, 90, 170})), {}};
  return resources;
}

// A few well-known ones, and now and then one that the core chose for a job that is live.
std::vector<Port> some_ports(World& world) {
  Random& random = world.random;
  if (!random.one_in(4)) return {};
  std::vector<Port> ports{{.job = random.one_of({6006, 8888})}};
  if (const RunId* other = random.pick(world.store.live); other != nullptr && random.one_in(2)) {
    const Attempt* job = random.pick(world.store.runs.at(*other).jobs);
    if (job != nullptr && !job->grant.ports.empty()) ports.push_back({.job = *random.pick(job->grant.ports)});
  }
  return ports;
}

void add_jobs(World& world, RunSpec& spec) {
  Random& random = world.random;
  const auto ports = [&] { return spec.array ? std::vector<Port>() : some_ports(world); };
  if (world.is_for_training) {
    spec.nodes = 2;
    spec.resources.gpu = GpuRequest{.count = {4, 4}};
  } else if (random.one_in(6)) {
    spec.nodes = 0;
    for (int left = random.one_of({2, 2, 3}); left > 0; --left) {
      spec.groups.push_back(
          {fmt::format("g{}", left), random.one_of({1, 1, 2}), some_resources(random, true), {}, ports()});
      spec.nodes += spec.groups.back().nodes;
    }
  } else {
    spec.nodes = random.one_of({1, 1, 1, 2, 2, 3});
    if (random.one_in(6)) spec.max_nodes = spec.nodes + random.between(1, 2);
    if (spec.is_gang() && random.one_in(4)) spec.spares = random.between(1, 2);
    spec.resources = some_resources(random, spec.is_gang());
    spec.ports = ports();
  }
  spec.startup_order = random.one_of({StartupOrder::any, StartupOrder::master_first, StartupOrder::workers_first});
  if (random.one_in(3)) spec.stop_criteria = StopCriteria::master_done;
}

// The same run may be named twice, and may have ended by the time the submission arrives.
void add_dependencies(World& world, RunSpec& spec) {
  for (int left = world.random.between(1, 3); left > 0 && !world.store.live.empty(); --left) {
    spec.after.push_back({to_text(*world.random.pick(world.store.live)), world.random.one_in(2)});
  }
}

Service some_service(Random& random) {
  const auto some_count = [&] { return random.one_of<ReplicaCount>({{1, 1}, {2, 2}, {1, 3}, {0, 2}}); };
  Service service{.replicas = some_count()};
  if (random.one_in(6)) service.port = 8888;
  if (random.one_in(3)) service.groups = {{"0", some_count()}, {random.one_of({"a", "b"}), some_count()}};
  return service;
}

void give_new_commands(World& world, RunSpec& spec) {
  spec.commands = {fmt::format("{} {}", world.random.one_in(4) ? "broken" : "good", world.step)};
}

bool has_room_for_service(const World& world) {
  const auto is_service = [&](RunId id) { return world.store.runs.at(id).state.serving.has_value(); };
  return world.has_services && std::ranges::count_if(world.store.live, is_service) < 2;
}

void make_task(World& world, RunSpec& spec) {
  Random& random = world.random;
  if (random.one_in(7)) {
    const int first = random.one_of({0, 1, 7});
    spec.array = Array{first, first + random.below(6)};
    if (!random.one_in(3)) spec.array->limit = random.between(1, 3);
  } else if (random.one_in(20)) {
    spec.schedule = {random.one_of({"* * * * *", "*/3 * * * *"})};
  }
  spec.commands = {fmt::format("task {}", world.step)};
  add_jobs(world, spec);
  if (random.one_in(2)) spec.checkpoint = Checkpoint{"ckpt"};
  if (random.one_in(8)) spec.outputs = {"model"};
  if (random.one_in(8)) spec.utilization_policy = UtilizationPolicy{30, kPatience};
  if (random.one_in(8)) spec.progress_timeout = kPatience;
}

RunSpec some_spec(World& world) {
  Random& random = world.random;
  RunSpec spec{.spread = random.one_in(10), .priority = random.one_of({0, 0, 5}), .container = random.one_in(6)};
  if (random.one_in(3)) spec.preemptible = true;
  if (random.one_in(3)) spec.max_duration = std::chrono::seconds(random.one_of({10, 600}));
  if (random.one_in(10)) spec.within = Locality::rack;
  if (random.one_in(6) && has_room_for_service(world)) {
    spec.service = some_service(random);
    give_new_commands(world, spec);
  } else if (random.one_in(20)) {
    spec.dev = DevEnvironment{.inactivity_duration = kPatience};
  } else {
    make_task(world, spec);
  }
  if (spec.service || spec.dev) spec.resources = some_resources(random, false);
  if (world.has_cloud && !spec.is_gang() && random.one_in(8)) spec.volumes = {{.path = "/data", .name = "data"}};
  if (random.one_in(5)) add_dependencies(world, spec);
  if (random.one_in(6)) spec.fleets = {random.one_of({"lab", "attic", world.has_cloud ? kLastFleet : "lab"})};
  if (!spec.fleets.empty() && random.one_in(2)) spec.fleets.emplace_back(kLocalFleet);
  if (random.one_in(5)) spec.name = random.one_of({"train", "test"});
  if (world.is_for_training || !random.one_in(3)) {
    spec.retry = Retry{.on_no_capacity = random.one_in(3),
                       .on_interruption = world.is_for_training || !random.one_in(3),
                       .on_error = random.one_in(2),
                       .duration = std::chrono::seconds(random.one_of({0, 40, 300})),
                       .on_timeout = !spec.service && random.one_in(2)};
    if (!spec.service && random.one_in(2)) spec.retry->max_attempts = random.between(1, 4);
  }
  return spec;
}

bool think_of_run(World& world) {
  if (world.unanswered.size() >= 3 || world.store.live.size() >= 16) return false;
  const std::string key = fmt::format("k{:07}", ++world.keys_made);
  const RunSpec& spec = world.unanswered[key] = some_spec(world);
  world.note(fmt::format("a client wants {}: {}", key, resources_text(spec)));
  return true;
}

class StoredRuns : public control::RunHistory {
 public:
  explicit StoredRuns(const Store& store) : store_(store) {}

  Result<std::optional<RunId>> run_with_key(const Submission& submission) const override {
    const auto found = store_.by_key.find(submission.idempotency_key);
    return found == store_.by_key.end() || found->first.empty() ? std::nullopt : std::optional(found->second);
  }
  Result<Status> final_status(RunId run) const override { return store_.runs.at(run).state.status; }

 private:
  const Store& store_;
};

// The dependencies are given as the client saw them when it thought of the run, which was before they ended.
Result<RunId> send_submission(World& world, const std::string& key, const RunSpec& spec) {
  control::SubmitOptions options{.must_not_rent = world.random.one_in(20)};
  for (const Dependency& dependency : spec.after)
    options.after.push_back({.run = id_of(dependency), .needs_success = dependency.needs_success});
  // The same key always comes from the same person.
  const Submission submission{.project = key.back() % 2 == 0 ? "main" : "vision",
                              .user = key.back() % 3 == 0 ? "bob" : "ann",
                              .idempotency_key = key,
                              .spec = spec};
  return control::on_submit(world.engine(), submission, world.now, options, StoredRuns(world.store));
}

// A client may send again before its first try is answered.
bool submit(World& world) {
  if (!world.server || world.unanswered.empty()) return false;
  const auto& [key, spec] = *world.random.pick(world.unanswered);
  world.note("a client submits " + key);
  world.server->answers.emplace_back(key, send_submission(world, key, spec));
  return true;
}

// A service gets other commands, other groups or both, and any other run another priority.
bool apply_again(World& world) {
  Random& random = world.random;
  const bool of_service = !random.one_in(4);
  auto* entry = !world.server ? nullptr : random.pick(world.server->state.runs, [&](const auto& each) {
    const Run& run = each.second;
    const Origin& origin = run.submission->origin;
    return !is_final(run.state.status) && !origin.parent && !origin.pod && run.state.serving.has_value() == of_service;
  });
  if (entry == nullptr) return false;
  Run& run = entry->second;
  Submission wanted = *run.submission;
  if (of_service && random.one_in(3)) wanted.spec.service = some_service(random);
  if (of_service && !random.one_in(4)) give_new_commands(world, wanted.spec);
  if (!of_service) wanted.spec.priority = random.one_of({0, 5});
  world.note(fmt::format("a client applies run {} again {}", run.id(), of_service ? wanted.spec.commands.front() : ""));
  wanted.spec.name = run.submission->name;
  wanted.idempotency_key.clear();
  const auto same_inputs = [](const Submission& /*live*/, const Submission& /*wanted*/) { return false; };
  const Result<RunId> id = control::on_submit(world.engine(), wanted, world.now, {.inputs_differ = same_inputs});
  INSPAN_PROMISE(!id || *id == run.id(), "applying run {} again made another run", run.id());
  return true;
}

template <class Eligible>
bool stop_one(World& world, Eligible eligible) {
  const RunId* chosen = world.server ? world.random.pick(world.store.live, eligible) : nullptr;
  if (chosen == nullptr) return false;
  const RunId id = *chosen;
  const DesiredState want = world.random.one_of({DesiredState::stop, DesiredState::stop, DesiredState::kill});
  world.note(fmt::format("a client asks to {} run {}", name_of(want), id));
  world.history.stops_asked.insert(id);
  control::on_stop(world.engine(), id, want, "ann", world.now);
  world.server->stops.push_back(id);
  return true;
}

bool stop(World& world) {
  return stop_one(world, [](RunId) { return true; });
}

bool stop_service_once_settled(World& world) {
  const auto is_up = [&](RunId id) {
    return world.store.runs.at(id).state.serving && !world.history.stops_confirmed.contains(id);
  };
  return world.closing && stop_one(world, is_up);
}

// Nothing else ends a schedule.
bool stop_schedule_once_calm(World& world) {
  return world.calm && stop_one(world, [&](RunId id) {
           return !world.store.runs.at(id).spec().schedule.empty() && !world.history.stops_confirmed.contains(id);
         });
}

bool ask_why(World& world) {
  if (!world.is_between_steps()) return false;
  const RunId* id = world.random.pick(world.store.live, [&](RunId each) {
    const Run& run = world.store.runs.at(each);
    return run.state.status == Status::pending || makes_elements(run);
  });
  if (id == nullptr) return false;
  world.note(fmt::format("a client asks after run {}", *id));
  const control::State& state = world.server->state;
  const Run& run = state.runs.at(*id);
  const auto explain = makes_elements(run) ? control::children_text : control::why_pending;
  const std::string reason = explain(state, run, world.now);
  INSPAN_PROMISE(!reason.empty(), "run {} waits and nothing says why", *id);
  if (!state.scheduler.runs().contains(*id) || !world.random.one_in(4)) return true;
  const std::optional<Time> start =
      scheduler::estimate_start(state.scheduler, *id, world.now, world.settings.eviction_grace);
  INSPAN_PROMISE(!start || start >= world.now, "run {} is expected to start in the past", *id);
  for (const std::string& change : scheduler::changes_that_start(state.scheduler, *id, world.now))
    world.note("  it would start with " + change);
  return true;
}

}  // namespace

std::vector<Action> client_actions() {
  return {INSPAN_ACTION(load, 150, think_of_run),
          INSPAN_ACTION(work, 200, submit),
          INSPAN_ACTION(load, 10, stop),
          INSPAN_ACTION(work, 20, stop_schedule_once_calm),
          INSPAN_ACTION(work, 20, stop_service_once_settled),
          INSPAN_ACTION(load, 15, apply_again),
          INSPAN_ACTION(load, 10, ask_why)};
}

}  // namespace inspan::simulation
