#include "core/control/runs/pods.h"

#include <algorithm>

#include "core/control/journal.h"
#include "core/control/nodes/gpus.h"
#include "core/control/nodes/nodes.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/outcome.h"
#include "core/control/runs/runs.h"
#include "core/scheduler/placement/fit.h"

namespace inspan::control {
namespace {

// A project's time limits are left out, since nothing would enforce them on a pod.
Run& admit_pod(State& state, Submission submission, Time now) {
  const Pod& pod = *submission.origin.pod;
  RunSpec& spec = submission.spec;
  const ProjectPolicy* policy = state.scheduler.policy_of(submission.project);
  spec.priority = policy == nullptr ? 0 : policy->limits.default_priority;
  spec.preemptible = spec.preemptible.value_or(policy != nullptr && policy->preemptible);
  submission.user = kPodUser;
  submission.idempotency_key = pod.uid;
  submission.name = pod.name;
  while (state.by_name.contains({submission.project, submission.name}))
    submission.name += fmt::format("-{}", state.next_run);
  return admit(state, std::move(submission), {}, now);
}

void set_pod(State& state, Run& run, const Pod& pod) {
  Submission changed = *run.submission;
  changed.origin.pod = pod;
  run.submission = std::make_shared<const Submission>(std::move(changed));
  journal_of(state).new_runs.insert(run.id());
  mark_changed(state, run);
}

Grant grant_for(const Resources& asked, const Hardware& hardware, const std::vector<FoundDevice>& devices) {
  const scheduler::Load least = scheduler::DemandPart{asked}.least();
  Grant grant{.cpus = std::min(least.cpus, hardware.cpus), .memory = std::min(least.memory, hardware.memory)};
  for (const FoundDevice& device : devices) {
    const auto gpu = std::ranges::find(hardware.gpus, device.uuid, &Gpu::uuid);
    if (gpu == hardware.gpus.end() || std::ranges::count(grant.devices, device.uuid, &DeviceGrant::uuid) > 0) continue;
    const scheduler::DeviceUse use = scheduler::share_of(device.share, *gpu, 0);
    const bool shared = use.memory < gpu->memory;
    grant.devices.push_back(
        {gpu->uuid, gpu->index, gpu->name, shared ? use.memory : gpu->total_memory(), use.compute, use.part, shared});
  }
  if (hardware.price) grant.price = prorated_price(hardware, grant.gpus(), grant.cpus, grant.memory);
  grant.reasons.emplace_back("gpu: as its annotations say, since it was placed already");
  return grant;
}

}  // namespace

Run* find_pod(State& state, const std::string& project, const std::string& uid) {
  const auto found = state.by_idempotency_key.find({project, kPodUser, uid});
  return found == state.by_idempotency_key.end() ? nullptr : &state.runs.at(found->second);
}

void on_pod_offered(State& state, Submission submission, const std::vector<std::string>& allowed, Time now) {
  Pod& pod = *submission.origin.pod;
  const std::set<std::string_view> is_allowed(allowed.begin(), allowed.end());
  for (const auto& [name, node] : state.nodes) {
    if (pod.hold.empty() && node.record.hardware.pods != PodMode::none && !is_allowed.contains(name))
      pod.wishes.barred.push_back(name);
  }
  Run* run = find_pod(state, submission.project, pod.uid);
  if (run == nullptr) return void(admit_pod(state, std::move(submission), now));
  if (run->state.status == Status::pending) {
    if (run->submission->origin.pod == pod) return;
    dequeue(state, *run, now);
    set_pod(state, *run, pod);
    enqueue(state, *run, now);
  } else if (run->state.status == Status::provisioning && !is_allowed.contains(run->jobs.front().node)) {
    set_pod(state, *run, pod);
    interrupt(state, *run, fmt::format("it was not bound to {}", run->jobs.front().node), RetryCause::eviction, now);
  }
}

void on_pod_found(State& state, Submission submission, const std::string& node, const std::vector<FoundDevice>& devices,
                  Time now) {
  const auto host = state.nodes.find(node);
  if (host == state.nodes.end() || host->second.record.hardware.pods == PodMode::none) return;
  Run* known = find_pod(state, submission.project, submission.origin.pod->uid);
  Run& run = known != nullptr ? *known : admit_pod(state, std::move(submission), now);
  if (run.state.status != Status::pending) return;
  const Placement placement{node, grant_for(run.spec().resources, host->second.record.hardware, devices)};
  dequeue(state, run, now);
  state.scheduler.restore_run(scheduler::Request::of(*run.submission), {placement}, scheduler::Phase::running, now,
                              now);
  assign(state, run, {placement}, now);
}

void on_pod_ended(State& state, Run& run, Status status, std::optional<int> exit_code, const std::string& reason,
                  Time now) {
  if (is_final(run.state.status)) return;
  run.state.exit_code = exit_code;
  if (run.state.status == Status::pending) {
    dequeue(state, run, now);
    return finish(state, run, status, run.state.reason.starts_with("evicted") ? run.state.reason : reason, now);
  }
  // If inspan had the pod deleted, its reason for that stays the cause.
  std::optional<Outcome>& verdict = run.state.verdict;
  verdict = verdict ? Outcome{verdict->status, 0, verdict->reason} : Outcome{status, 0, reason};
  stop_attempts(state, run, DesiredState::stop, reason, now);
}

void on_other_pods(State& state, const std::string& node, OtherPods others, Time now) {
  const auto found = state.nodes.find(node);
  if (found == state.nodes.end() || found->second.record.hardware.pods == PodMode::none) return;
  if (std::exchange(found->second.record.other_pods, others) == others) return;
  journal_of(state).nodes.insert(node);
  withhold_gpus(state, found->second, now);
  update_schedulability(state, found->second, now);
}

}  // namespace inspan::control
