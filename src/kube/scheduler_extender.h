// The link between Kubernetes and inspan's server: kube-scheduler's extender, and the watches that keep both sides'
// records of pods alike.
#pragma once

#include <thread>

#include "base/os/mailbox.h"
#include "kube/api/client.h"
#include "kube/pod_reconciler.h"
#include "kube/server_client.h"

namespace inspan::kube {

// The I/O around a `PodReconciler`. It lives on the event loop's thread. Calls to Kubernetes block, so they have
// threads of their own.
class SchedulerExtender {
 public:
  using Respond = std::function<void(const Json&)>;

  SchedulerExtender(net::Loop& loop, ClientConfig access, const std::vector<net::Address>& servers,
                    const std::string& token, std::string scheduler);
  ~SchedulerExtender();
  SchedulerExtender(const SchedulerExtender&) = delete;
  SchedulerExtender& operator=(const SchedulerExtender&) = delete;

  // These functions serve the extender's two verbs. `filter` leaves the one node that inspan has chosen, or none.
  void filter(const Json& asked, const Respond& answer);
  void bind(const Json& asked, Respond answer);

  // Returns what keeps the extender from placing pods, or an empty string if nothing does.
  std::string problem() const;

 private:
  struct PendingBinding {
    PodReconciler::PodRef pod;
    std::string node;
    Respond answer;
    Time due;
  };

  // Records whether one activity works, and logs each change.
  void record_status(const std::string& part, const Result<>& outcome);
  // Lists the objects at `path` and then watches them, as an informer does, until the extender stops. It lists them
  // again whenever the watch has expired. It blocks, and calls the handlers on its own thread.
  void list_and_watch(const std::string& path, const std::function<void()>& on_start,
                      const std::function<void(const Json&)>& on_listed, const std::function<void()>& on_end,
                      const std::function<void(const Json&, bool)>& on_change);
  void watch_pods();
  void watch_quotas();
  void watch_server();
  void reconcile();
  void send_ahead(const std::vector<api::PodRequest>& pod_requests);
  // Returns false if the binding must wait longer for the node's agent. Otherwise it binds the pod or answers with an
  // error.
  bool try_binding(PendingBinding& binding);
  void call_later(const char* verb, const std::string& path, Json body, std::function<void(const Result<>&)> done);

  net::Loop& loop_;
  std::stop_source stopping_;
  Client kubernetes_;
  PodReconciler reconciler_;
  ServerClient place_client_;
  ServerClient report_client_;
  ServerClient watch_client_;
  api::PodParams cursor_;
  std::vector<PendingBinding> bindings_;  // The bindings that wait for their nodes' agents.
  std::map<std::string, std::string> problems_;
  net::Timer reconcile_timer_{loop_};
  net::Timer watch_timer_{loop_};
  os::Mailbox<std::function<void()>> calls_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::kube
