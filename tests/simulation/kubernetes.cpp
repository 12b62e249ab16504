// Ordinary pods: kube-scheduler, which asks for their places, the kubelet, and the census that reports their ends.
#include <algorithm>
#include <bit>

#include "core/control/runs/pods.h"
#include "simulation/actions.h"
#include "simulation/room.h"

namespace inspan::simulation {
namespace {

const std::string& uid_of(const KubePod& pod) {
  return pod.submission.origin.pod->uid;
}

const Run* stored_run(const World& world, const KubePod& pod) {
  const auto id = world.store.by_key.find(uid_of(pod));
  return id == world.store.by_key.end() ? nullptr : &world.store.runs.at(id->second);
}

bool has_process(const World& world, const KubePod& pod) {
  return pod.bound && world.processes_on(world.store.attempts.at(*pod.bound).node).contains(*pod.bound);
}

bool is_over(const World& world, const KubePod& pod) {
  return pod.deleted || (pod.bound && !has_process(world, pod));
}

// As the server does it: a pod is one run for good.
bool is_open(const World& world, const KubePod& pod) {
  const Run* run = stored_run(world, pod);
  return !pod.bound && !pod.deleted && (run == nullptr || !is_final(run->state.status));
}

template <class Eligible>
KubePod* pick_pod(World& world, Eligible eligible) {
  auto* entry = world.random.pick(world.pods, [&](const auto& each) { return eligible(each.second); });
  return entry == nullptr ? nullptr : &entry->second;
}

KubePod* pick_open_pod(World& world) {
  return world.server ? pick_pod(world, [&](const KubePod& each) { return is_open(world, each); }) : nullptr;
}

bool create_pod(World& world) {
  if (!world.has_pods || world.pods.size() >= 4) return false;
  Random& random = world.random;
  const std::string uid = fmt::format("p{:07}", ++world.keys_made);
  world.note("Kubernetes has a new pod, " + uid);
  const int count = random.one_of({1, 1, 2});
  RunSpec spec{.resources = {.gpu = GpuRequest{.count = {count, count}}}};
  if (random.one_in(2)) spec.resources.gpu->share = Share{.compute = MilliGpus{250}};
  if (random.one_in(3)) spec.preemptible = true;
  world.pods[uid] = {{.project = random.one_of({"main", "vision"}),
                      .spec = std::move(spec),
                      .origin = {.pod = Pod{uid, random.one_of({"train", "worker"}), "main"}}}};
  return true;
}

void offer(World& world, const KubePod& pod, bool is_held, bool is_node_specific) {
  Submission submission = pod.submission;
  std::vector<std::string> allowed;
  std::string text;
  for (const Machine& machine : world.machines) {
    if (!is_held && !(is_node_specific && world.random.one_in(3))) text += " " + allowed.emplace_back(machine.name);
  }
  if (is_held) submission.origin.pod->hold = "kube-scheduler has no node for it";
  world.note(fmt::format("kube-scheduler allows {}:{}", uid_of(pod), text));
  control::State& state = world.engine();
  const Run* run = control::find_pod(state, submission.project, uid_of(pod));
  if (run != nullptr && !run->jobs.empty() && std::ranges::count(allowed, run->jobs.front().node) == 0)
    world.doom(run->id());
  control::on_pod_offered(state, std::move(submission), allowed, world.now);
}

bool offer_pod(World& world) {
  const KubePod* pod = pick_open_pod(world);
  if (pod == nullptr) return false;
  const bool is_held = world.random.one_in(8);
  offer(world, *pod, is_held, world.random.one_in(2));
  return true;
}

bool offer_pod_once_calm(World& world) {
  if (!world.calm || !world.is_between_steps()) return false;
  const KubePod* pod = pick_pod(world, [&](const KubePod& each) {
    const Run* run = stored_run(world, each);
    return is_open(world, each) &&
           (run == nullptr || (run->state.status == Status::pending && !run->submission->origin.pod->hold.empty()));
  });
  if (pod != nullptr) offer(world, *pod, false, false);
  return pod != nullptr;
}

// It would be booked anywhere. This one is put on a free GPU, so that the other promises still hold.
bool find_placed_pod(World& world) {
  const KubePod* pod = pick_open_pod(world);
  // After a restore, the scheduler does not show every GPU that is in use.
  if (pod == nullptr || world.server->state.is_paused()) return false;
  const scheduler::NodeIndex& node_index = world.server->state.scheduler.node_index();
  const auto* entry = world.random.pick(node_index.by_name(), [&](const auto& each) {
    const scheduler::Node& node = node_index.node(each.second);
    return node.ready() && node.whole != 0 && node.hardware->pods != PodMode::none;
  });
  if (entry == nullptr) return false;
  const scheduler::Node& node = node_index.node(entry->second);
  const control::FoundDevice device{node.hardware->gpus[std::countr_zero(node.whole)].uuid,
                                    {.compute = MilliGpus{250}}};
  world.note(fmt::format("another scheduler has put {} on {}", uid_of(*pod), node.name));
  control::State& state = world.engine();
  const Run* before = control::find_pod(state, pod->submission.project, uid_of(*pod));
  const bool is_news = before == nullptr || before->state.status == Status::pending;
  control::on_pod_found(state, pod->submission, entry->first, {device}, world.now);
  if (is_news)
    world.history.found.insert(control::find_pod(state, pod->submission.project, uid_of(*pod))->jobs.at(0).key);
  return true;
}

// Once the agent has its share ready, whatever the server has decided since.
bool bind_pod(World& world) {
  if (world.pods.empty()) return false;
  for (Machine& machine : world.machines) {
    for (const auto& [key, progress] : machine.disk) {
      const std::optional<Pod>& own = world.store.runs.at(key.run).submission->origin.pod;
      const auto entry = own && !progress.ending ? world.pods.find(own->uid) : world.pods.end();
      if (entry == world.pods.end() || entry->second.bound || entry->second.deleted) continue;
      Taken taken;
      taken.add(world.store.attempts.at(key).grant);
      entry->second.deleted = !taken.within(machine.hardware);
      world.note(fmt::format("the kubelet of {} {} {} as {}", machine.name,
                             entry->second.deleted ? "rejects" : "starts", own->uid, to_text(key)));
      if (entry->second.deleted) return true;
      entry->second.bound = key;
      start_process(world, machine, key);
      return true;
    }
  }
  return false;
}

bool delete_pod(World& world) {
  KubePod* pod = pick_pod(world, [](const KubePod& each) { return !each.bound && !each.deleted; });
  if (pod == nullptr) return false;
  world.note("a user deletes " + uid_of(*pod));
  pod->deleted = true;
  return true;
}

bool report_pod_ended(World& world) {
  if (!world.is_between_steps()) return false;
  const KubePod* pod = pick_pod(world, [&](const KubePod& each) {
    const Run* run = stored_run(world, each);
    return run != nullptr && !is_final(run->state.status) && (!run->state.verdict || run->state.verdict->setback) &&
           is_over(world, each);
  });
  if (pod == nullptr) return false;
  Status status = pod->deleted ? Status::terminated : Status::failed;
  if (pod->bound && world.history.succeeded.contains(*pod->bound)) status = Status::done;
  world.note(fmt::format("the census says that {} is {}", uid_of(*pod), name_of(status)));
  Run& run = *control::find_pod(world.engine(), pod->submission.project, uid_of(*pod));
  world.doom(run.id());
  control::on_pod_ended(world.engine(), run, status, std::nullopt, "its pod has ended", world.now);
  return true;
}

bool forget_pod(World& world) {
  if (!world.is_between_steps()) return false;
  const KubePod* pod = pick_pod(world, [&](const KubePod& each) {
    const Run* run = stored_run(world, each);
    return run == nullptr ? each.deleted : is_final(run->state.status) && !has_process(world, each);
  });
  if (pod == nullptr) return false;
  world.note("Kubernetes forgets " + uid_of(*pod));
  world.pods.erase(world.pods.find(uid_of(*pod)));
  return true;
}

bool change_other_pods(World& world) {
  Machine* machine =
      world.random.pick(world.machines, [](const Machine& each) { return each.hardware.pods != PodMode::none; });
  if (machine == nullptr) return false;
  world.note("the other pods change on " + machine->name);
  machine->other_pods = {kCore * world.random.one_of({0, 1, 8}), kGigabyte * world.random.one_of({0, 1, 16})};
  return true;
}

bool report_other_pods(World& world) {
  if (!world.has_pods || !world.is_between_steps()) return false;
  const Machine* machine = world.random.pick(world.machines, [&](const Machine& each) {
    const auto node = world.store.nodes.find(each.name);
    return node != world.store.nodes.end() && node->second.hardware.pods != PodMode::none &&
           node->second.other_pods != each.other_pods;
  });
  if (machine == nullptr) return false;
  world.note("the census counts the other pods on " + machine->name);
  control::on_other_pods(world.engine(), machine->name, machine->other_pods, world.now);
  return true;
}

}  // namespace

std::vector<Action> kubernetes_actions() {
  return {INSPAN_ACTION(load, 40, create_pod),          INSPAN_ACTION(load, 40, offer_pod),
          INSPAN_ACTION(work, 40, offer_pod_once_calm), INSPAN_ACTION(load, 5, find_placed_pod),
          INSPAN_ACTION(work, 100, bind_pod),           INSPAN_ACTION(load, 4, delete_pod),
          INSPAN_ACTION(work, 100, report_pod_ended),   INSPAN_ACTION(work, 100, forget_pod),
          INSPAN_ACTION(load, 3, change_other_pods),    INSPAN_ACTION(work, 200, report_other_pods)};
}

}  // namespace inspan::simulation
