// The routes that inspan-kube calls to place pods, report on them and watch them.
#include <algorithm>

#include "base/text/text.h"
#include "core/control/runs/pods.h"
#include "protocol/api/link.h"
#include "protocol/api/pods.h"
#include "protocol/api/routes.h"
#include "server/auth/access.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/http/views/pod_watch_cache.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

bool is_valid(Millicores cpus, Bytes memory) {
  return cpus.value >= 0 && cpus <= kCore * 1'000'000 && memory.value >= 0 && memory <= kTerabyte * 256;
}

bool is_valid(const Share& share) {
  const auto is_part = [](const std::optional<MilliGpus>& part) {
    return !part || (part->value >= 0 && part <= kWholeGpu);
  };
  return (share.memory > Bytes{} || share.memory_part > MilliGpus{}) && is_valid({}, share.memory.value_or(Bytes{})) &&
         is_part(share.compute) && is_part(share.memory_part) && !(share.memory && share.memory_part);
}

Result<Submission> submission_of(const Sealer& sealer, const api::PodRequest& offer) {
  constexpr std::size_t kMaxPodNameLength = 253;
  const auto is_name = [](const std::string& text) {
    return !text.empty() && text.size() <= kMaxPodNameLength && text.front() != '.' &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string::npos;
  };
  INSPAN_CHECK(check_name("project", offer.project));
  const Resources& asked = offer.resources;
  const auto is_device = [](const api::PodDevice& device) { return is_valid({device.memory, device.compute}); };
  if (!is_name(offer.pod.uid) || !is_name(offer.pod.name) || !is_name(offer.pod.container) || !asked.gpu ||
      asked.gpu->count.min < 1 || asked.gpu->count.min > 1000 || (asked.gpu->share && !is_valid(*asked.gpu->share)) ||
      !asked.cpu || !asked.cpu->count.min || !asked.memory || !asked.memory->min ||
      !is_valid(*asked.cpu->count.min, *asked.memory->min) || !std::ranges::all_of(offer.devices, is_device)) {
    return fail(ErrorKind::invalid, "the pod's names or amounts make no sense");
  }
  const int count = *asked.gpu->count.min;
  Submission submission{
      .project = offer.project,
      .user = kPodUser,
      .idempotency_key = offer.pod.uid,
      .spec = {.resources = {CpuRequest{.count = {asked.cpu->count.min}}, Range<Bytes>{asked.memory->min},
                             GpuRequest{
                                 .vendor = GpuVendor::nvidia, .count = {count, count}, .share = asked.gpu->share}},
               .spread = offer.spread,
               .preemptible = offer.preemptible,
               .image = printable(offer.image)},
      .sealed = sealer.seal(json::encode(api::RunSecrets())),
      .origin = {.pod = offer.pod}};
  submission.origin.pod->wishes.barred.clear();
  return submission;
}

// Creates the pod's project if it is missing, and returns whether the pod can have a live run. A pod is one run for
// good, so the result is false if its run has ended.
Result<bool> prepare_pod(Step& step, PodWatchCache& pods, Waiters& waiters, const Submission& submission) {
  if (control::find_pod(step.state, submission.project, submission.idempotency_key) != nullptr) return true;
  INSPAN_TRY(earlier, store::find_by_idempotency_key(step.db, submission));
  if (earlier) {
    INSPAN_TRY(run, store::load_run(step.db, *earlier));
    pods.put(pod_state_of(run));
    waiters.notify({Topic::Kind::pods});
    return false;
  }
  INSPAN_TRY(project, store::find_project(step.db, submission.project));
  if (project) return true;
  control::on_audit_event(
      step.state,
      {.time = step.now, .kind = "project.added", .project = submission.project, .message = "added for its namespace"});
  return store::put_project(step.db, {submission.project}).map([] { return true; });
}

Result<> offer_pod(Step& step, PodWatchCache& pods, Waiters& waiters, const Submission& submission,
                   const api::PodRequest& offer) {
  INSPAN_TRY(open, prepare_pod(step, pods, waiters, submission));
  if (!open) return {};
  if (offer.devices.empty()) {
    control::on_pod_offered(step.state, submission, offer.nodes, step.now);
    return {};
  }
  std::vector<control::FoundDevice> devices;
  devices.reserve(offer.devices.size());
  for (const api::PodDevice& device : offer.devices) devices.push_back({device.uuid, {device.memory, device.compute}});
  if (!offer.nodes.empty()) control::on_pod_found(step.state, submission, offer.nodes.front(), devices, step.now);
  return {};
}

void answer_with_state(const CallPtr& call, api::PodState pod) {
  if (pod.phase != api::PodPhase::waiting) return call->answer(pod);
  call->engine.read([call, pod = std::move(pod)](const control::State& state) mutable {
    const auto id = state.by_idempotency_key.find({pod.project, kPodUser, pod.uid});
    const Run* run = id == state.by_idempotency_key.end() ? nullptr : &state.runs.at(id->second);
    if (run != nullptr) pod = pod_state_of(*run);
    if (run != nullptr && run->state.status == Status::pending)
      pod.reason = control::why_pending(state, *run, os::now());
    call->answer(pod);
  });
}

Result<> place_pod(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const api::PodRequest& offer,
                   const Sealer& sealer, PodWatchCache& pods) {
  INSPAN_TRY(wanted, submission_of(sealer, offer));
  call.engine.commit([&pods, &waiters = call.context.waiters, submission = wanted,
                      offer](Step& step) { return offer_pod(step, pods, waiters, submission, offer); },
                     [&pods, shared_call = call.shared_from_this(), uid = offer.pod.uid](const Result<>& taken) {
                       const std::optional<api::PodState> pod = pods.find(uid);
                       if (!taken) return shared_call->refuse(taken.error());
                       pod ? answer_with_state(shared_call, *pod)
                           : shared_call->refuse({ErrorKind::not_found, "its node takes no pods"});
                     });
  return {};
}

// Takes in what inspan-kube has seen of pods and nodes. One invalid pod does not stop the others.
Result<> report_pods(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const api::PodUpdates& news,
                     const Sealer& sealer, PodWatchCache& pods) {
  return commit_and_answer(call, [&sealer, &pods, &waiters = call.context.waiters, news](Step& step) -> Result<> {
    for (const api::PodExit& ending : news.ended) {
      Run* run = is_final(ending.status) ? control::find_pod(step.state, ending.project, ending.uid) : nullptr;
      if (run != nullptr)
        control::on_pod_ended(step.state, *run, ending.status, ending.exit_code, printable(ending.reason), step.now);
    }
    for (const std::vector<api::PodRequest>* offers : {&news.found, &news.held}) {
      for (const api::PodRequest& offer : *offers) {
        if (const auto submission = submission_of(sealer, offer))
          INSPAN_CHECK(offer_pod(step, pods, waiters, *submission, offer));
      }
    }
    for (const auto& [node, others] : news.nodes) {
      if (is_valid(others.cpus, others.memory)) control::on_other_pods(step.state, node, others, step.now);
    }
    return {};
  });
}

Result<> watch_pods(Call& call, StoreReaders& /*unused*/, const api::PodParams& params, const ClusterIdentity& cluster,
                    PodWatchCache& pods) {
  api::PodChanges changes = pods.since(params.leader == cluster.leader ? std::optional(params.after) : std::nullopt);
  if (!changes.whole && changes.next.after == params.after && call.wait_for({Topic::Kind::pods}, api::kLongPollTimeout))
    return {};
  changes.next.leader = cluster.leader;
  call.answer(changes);
  return {};
}

}  // namespace

void add_pod_routes(Router& router, const ClusterIdentity& cluster, const Sealer& sealer, PodWatchCache& pods) {
  router.add(api::kPlacePod, place_pod, sealer, pods);
  router.add(api::kReportPodUpdates, report_pods, sealer, pods);
  router.add(api::kWatchPods, watch_pods, cluster, pods);
}

}  // namespace inspan::server
