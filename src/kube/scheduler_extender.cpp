#include "kube/scheduler_extender.h"

#include <condition_variable>

#include "base/os/log.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::kube {
namespace {

using namespace std::chrono_literals;
namespace bj = boost::json;
using json::text_at;

constexpr int kApiThreads = 32;
constexpr Duration kPrepareTimeout = 20s;
constexpr const char* kServerWatch = "following inspan's server";

std::string path_of(const PodReconciler::PodRef& pod) {
  return fmt::format("/api/v1/namespaces/{}/pods/{}", pod.name_space, pod.name);
}

// Returns a filter result that refuses all the nodes. kube-scheduler puts the reason in an event on the pod. The nodes
// are marked unresolvable, because kube-scheduler would gain nothing by preempting pods.
Json refusal(const std::vector<std::string>& nodes, const std::string& reason) {
  bj::object reasons;
  for (const std::string& node : nodes) reasons[node] = "inspan: " + reason;
  return bj::object{{"NodeNames", bj::array()}, {"FailedAndUnresolvableNodes", reasons}};
}

}  // namespace

SchedulerExtender::SchedulerExtender(net::Loop& loop, ClientConfig access, const std::vector<net::Address>& servers,
                                     const std::string& token, std::string scheduler)
    : loop_(loop),
      kubernetes_(std::move(access), stopping_.get_token()),
      reconciler_(std::move(scheduler)),
      place_client_(loop, servers, token, 10s),
      report_client_(loop, servers, token, 10s),
      watch_client_(loop, servers, token, api::kLongPollTimeout + 10s) {
  threads_.emplace_back([this] { watch_pods(); });
  threads_.emplace_back([this] { watch_quotas(); });
  for (int count = 0; count < kApiThreads; ++count) {
    threads_.emplace_back([this] {
      while (const auto taken = calls_.take(1, 1h)) {
        for (const auto& call : *taken) call();
      }
    });
  }
  watch_server();
  reconcile();
}

SchedulerExtender::~SchedulerExtender() {
  stopping_.request_stop();
  calls_.close();
}

void SchedulerExtender::record_status(const std::string& part, const Result<>& outcome) {
  if (outcome && problems_.erase(part) > 0) log::info("{} works again", part);
  if (!outcome && std::exchange(problems_[part], outcome.error().message) != outcome.error().message)
    log::warn("{}: {}", part, outcome.error().message);
}

std::string SchedulerExtender::problem() const {
  if (reconciler_.is_ready()) return {};
  return problems_.empty() ? "it is starting" : problems_.begin()->first + ": " + problems_.begin()->second;
}

void SchedulerExtender::list_and_watch(const std::string& path, const std::function<void()>& on_start,
                                       const std::function<void(const Json&)>& on_listed,
                                       const std::function<void()>& on_end,
                                       const std::function<void(const Json&, bool)>& on_change) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const auto tell = [&](const Result<>& outcome) {
    loop_.post([this, path, outcome] { record_status("watching " + path, outcome); });
  };
  for (Result<std::string> version = fail(Error()); !stopping_.stop_requested();) {
    if (!version) {
      version = kubernetes_.list(path, {}, on_start, on_listed);
      if (version) on_end();
    }
    const Result<> watched =
        version.and_then([&](std::string& from) { return kubernetes_.watch(path, from, on_change); });
    const bool expired = version && !watched && watched.error().kind == ErrorKind::not_found;
    if (expired) version = fail(watched.error());
    if (!stopping_.stop_requested()) tell(expired ? Result<>() : watched);
    sleeper.wait_for(lock, stopping_.get_token(), watched || expired ? 100ms : 2000ms, [] { return false; });
  }
}

void SchedulerExtender::watch_pods() {
  std::vector<PodInfo> all;
  Time began;
  list_and_watch(
      "/api/v1/pods", [&] { std::tie(all, began) = std::pair(std::vector<PodInfo>(), os::now()); },
      [&](const Json& pod) { all.push_back(parse_pod(pod)); },
      [&] {
        loop_.post([this, listed = std::exchange(all, {}), began]() mutable {
          reconciler_.on_pods(std::move(listed), began, os::now());
        });
      },
      [&](const Json& pod, bool gone) {
        loop_.post(
            [this, info = parse_pod(pod), gone]() mutable { reconciler_.on_pod(std::move(info), gone, os::now()); });
      });
}

void SchedulerExtender::watch_quotas() {
  std::map<std::pair<std::string, std::string>, GpuQuota> all;
  const auto key_of = [](const Json& quota) {
    return std::pair(text_at(quota, "/metadata/namespace"), text_at(quota, "/metadata/name"));
  };
  const auto put = [&](const Json& quota) {
    const GpuQuota own = parse_quota(quota);
    if (own.memory || own.compute) all[key_of(quota)] = own;
  };
  const auto tell = [&] { loop_.post([this, all] { reconciler_.on_quotas(all); }); };
  list_and_watch(
      "/api/v1/resourcequotas", [&] { all.clear(); }, put, tell,
      [&](const Json& quota, bool gone) {
        const bool mattered = all.erase(key_of(quota)) > 0;
        if (!gone) put(quota);
        if (mattered || all.contains(key_of(quota))) tell();
      });
}

void SchedulerExtender::watch_server() {
  watch_client_.call(api::kWatchPods, cursor_, {}, [this](Result<api::PodChanges> changes) {
    record_status(kServerWatch, changes ? Result<>() : fail(changes.error()));
    // The pause lets changes gather into one answer.
    watch_timer_.set(changes ? 20ms : 1000ms, [this] { watch_server(); });
    if (!changes) return;
    cursor_ = changes->next;
    reconciler_.on_changes(std::move(*changes), os::now());
    std::erase_if(bindings_, [this](PendingBinding& binding) { return try_binding(binding); });
  });
}

void SchedulerExtender::call_later(const char* verb, const std::string& path, Json body,
                                   std::function<void(const Result<>&)> done) {
  calls_.put([this, verb, path, body = std::move(body), done = std::move(done)] {
    const Result<> outcome = kubernetes_.call(verb, path, body).and_then([](const Reply& reply) {
      return reply.ok() ? Result<>() : fail(reply.refusal());
    });
    loop_.post([done, outcome] { done(outcome); });
  });
}

void SchedulerExtender::reconcile() {
  reconcile_timer_.set(250ms, [this] { reconcile(); });
  std::erase_if(bindings_, [this](PendingBinding& binding) { return try_binding(binding); });
  if (!report_client_.is_idle() || problems_.contains(kServerWatch)) return;
  const PodReconciler::Actions actions = reconciler_.actions(os::now());
  const auto noted = [this](const char* part) {
    return [this, part](const Result<>& outcome) {
      if (outcome || outcome.error().kind != ErrorKind::not_found) record_status(part, outcome);
    };
  };
  for (const PodReconciler::PodRef& pod : actions.to_delete)
    call_later("DELETE", path_of(pod), bj::object{{"preconditions", bj::object{{"uid", pod.uid}}}},
               noted("deleting pods"));
  // kube-scheduler retries a pod when the pod changes, so an annotation wakes it. The patch goes to the status
  // subresource, because the right to write that is separate, and covers no pod's spec.
  const bj::object annotations{{"inspan.io/woken", std::to_string(os::now().time_since_epoch().count())}};
  for (const PodReconciler::PodRef& pod : actions.to_wake)
    call_later("PATCH", path_of(pod) + "/status",
               bj::object{{"metadata", bj::object{{"uid", pod.uid}, {"annotations", annotations}}}},
               noted("waking pods"));
  const api::PodUpdates& news = actions.news;
  if (news.ended.empty() && news.found.empty() && news.held.empty() && news.nodes.empty()) return;
  report_client_.call(api::kReportPodUpdates, {}, news, [this](const Result<api::None>& told) {
    record_status("telling inspan's server", told ? Result<>() : fail(told.error()));
  });
}

void SchedulerExtender::filter(const Json& asked, const Respond& answer) {
  std::vector<std::string> nodes;
  for (const Json& node : array_at(asked, "/NodeNames")) nodes.push_back(text_at(node, ""));
  PodInfo pod = parse_pod(object_at(asked, "/Pod"));
  if (!pod.asks_for_gpus) return answer(bj::object{{"NodeNames", array_at(asked, "/NodeNames")}});
  if (!reconciler_.is_ready()) return answer(refusal(nodes, problem()));
  const Result<api::PodRequest> pod_request = reconciler_.pod_request(std::move(pod), nodes, os::now());
  if (!pod_request) return answer(refusal(nodes, pod_request.error().message));
  const std::string& uid = pod_request->pod.uid;
  const auto send = [this, answer, nodes, uid](const api::PodState& state) {
    if (!is_placed_among(state, nodes)) return answer(refusal(nodes, state.reason));
    reconciler_.on_node_chosen(uid);
    answer(bj::object{{"NodeNames", bj::array(1, Json(state.node))}});
  };
  if (const api::PodState* known = reconciler_.state_of(uid); known != nullptr && is_placed_among(*known, nodes)) {
    send(*known);
  } else {
    place_client_.call(api::kPlacePod, {}, *pod_request,
                       [this, answer, send, nodes, uid](const Result<api::PodState>& state) {
                         state ? reconciler_.on_state(*state, os::now()) : reconciler_.on_unanswered(uid);
                         state ? send(*state) : answer(refusal(nodes, state.error().message));
                       });
  }
  if (!problems_.contains(kServerWatch)) send_ahead(reconciler_.requests_ahead(uid, nodes, os::now()));
}

// These requests use the same client as the other pod requests, so that a guessed request never arrives after the real
// one.
void SchedulerExtender::send_ahead(const std::vector<api::PodRequest>& pod_requests) {
  if (pod_requests.empty()) return;
  place_client_.call(api::kReportPodUpdates, {}, api::PodUpdates{.held = pod_requests},
                     [this, pod_requests](const Result<api::None>& told) {
                       if (told) return;
                       for (const api::PodRequest& pod_request : pod_requests)
                         reconciler_.on_unanswered(pod_request.pod.uid);
                     });
}

void SchedulerExtender::bind(const Json& asked, Respond answer) {
  PendingBinding binding{{text_at(asked, "/PodNamespace"), text_at(asked, "/PodName"), text_at(asked, "/PodUID")},
                         text_at(asked, "/Node"),
                         std::move(answer),
                         os::now() + kPrepareTimeout};
  if (!try_binding(binding)) bindings_.push_back(std::move(binding));
}

// The kubelet fails a pod for good if its devices are not ready, so the binding waits until they are.
bool SchedulerExtender::try_binding(PendingBinding& binding) {
  const api::PodState* state = reconciler_.state_of(binding.pod.uid);
  const bool is_there = state != nullptr && state->node == binding.node;
  if (is_there && state->phase == api::PodPhase::placed && os::now() < binding.due) return false;
  const auto finish = [answer = std::move(binding.answer)](const Result<>& bound) {
    answer(bj::object{{"Error", bound ? "" : "inspan: " + bound.error().message}});
  };
  const bool has_gpus = state != nullptr || reconciler_.asks_for_gpus(binding.pod.uid);
  if (has_gpus && (!is_there || state->phase != api::PodPhase::prepared)) {
    finish(fail(ErrorKind::unavailable, "{} is not ready for it", binding.node));
    return true;
  }
  // A single write binds the pod and records its grant.
  bj::object metadata{{"name", binding.pod.name}, {"uid", binding.pod.uid}};
  if (has_gpus) metadata["annotations"] = bj::object{{kDevicesAnnotation, annotation_of(state->devices)}};
  call_later("POST", path_of(binding.pod) + "/binding",
             bj::object{{"metadata", metadata}, {"target", bj::object{{"kind", "Node"}, {"name", binding.node}}}},
             finish);
  return true;
}

}  // namespace inspan::kube
