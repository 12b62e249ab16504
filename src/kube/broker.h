// The link between Kubernetes and inspan's server: kube-scheduler's extender, and the watches that keep both sides'
// records of pods alike.
#pragma once

#include <thread>

#include "base/os/mailbox.h"
#include "kube/api/client.h"
#include "kube/census.h"
#include "kube/line.h"

namespace inspan::kube {

// The I/O around a `PodReconciler`. It lives on the event loop's thread. Calls to Kubernetes block, so they have
// threads of their own.
class Broker {
 public:
  using Answered = std::function<void(const Json&)>;

  Broker(net::Loop& loop, Access access, const std::vector<net::Address>& servers, const std::string& token,
         std::string scheduler);
  ~Broker();
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;

  // These functions serve the extender's two verbs. `filter` leaves the one node that inspan has chosen, or none.
  void filter(const Json& asked, const Answered& answer);
  void bind(const Json& asked, Answered answer);

  // Returns what keeps the extender from placing pods, or an empty string if nothing does.
  std::string trouble() const;

 private:
  struct Binding {
    Census::Name pod;
    std::string node;
    Answered answer;
    Time due;
  };

  // Records whether one activity works, and logs each change.
  void note(const std::string& part, const Result<>& outcome);
  // Lists the objects at `path` and then watches them, as an informer does, until the extender stops. It lists them
  // again whenever the watch has expired. It blocks, and calls the handlers on its own thread.
  void follow(const std::string& path, const std::function<void()>& on_start,
              const std::function<void(const Json&)>& on_listed, const std::function<void()>& on_end,
              const std::function<void(const Json&, bool)>& on_change);
  void follow_pods();
  void follow_quotas();
  void follow_server();
  void do_chores();
  void offer_ahead(const std::vector<api::PodOffer>& offers);
  // Returns false if the binding must wait longer for the node's agent. Otherwise it binds the pod or answers with an
  // error.
  bool try_binding(Binding& binding);
  void call_later(const char* verb, const std::string& path, Json body, std::function<void(const Result<>&)> done);

  net::Loop& loop_;
  std::stop_source stopping_;
  Client kubernetes_;
  Census census_;
  Line placing_;
  Line telling_;
  Line watching_;
  api::PodParams cursor_;
  std::vector<Binding> bindings_;  // The bindings that wait for their nodes' agents.
  std::map<std::string, std::string> troubles_;
  net::Timer chores_due_{loop_};
  net::Timer watch_due_{loop_};
  os::Mailbox<std::function<void()>> calls_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::kube
