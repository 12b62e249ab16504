// Between Kubernetes and inspan's server: kube-scheduler's extender, and the watches that keep both sides' books alike.
#pragma once

#include <thread>

#include "base/os/mailbox.h"
#include "kube/api/client.h"
#include "kube/census.h"
#include "kube/line.h"

namespace inspan::kube {

// It lives on the loop's thread. Calls to Kubernetes block, so they have threads of their own.
class Broker {
 public:
  using Answered = std::function<void(const Json&)>;

  Broker(net::Loop& loop, Access access, const std::vector<net::Address>& servers, const std::string& token,
         std::string scheduler);
  ~Broker();
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;

  // The extender's two verbs. The first leaves the one node that inspan has chosen, or none.
  void filter(const Json& asked, const Answered& answer);
  void bind(const Json& asked, Answered answer);

  // What keeps it from placing pods, if anything.
  std::string trouble() const;

 private:
  struct Binding {
    Census::Name pod;
    std::string node;
    Answered answer;
    Time due;
  };

  void note(const std::string& part, const Result<>& outcome);
  void follow(const std::string& path, const std::function<void()>& on_start,
              const std::function<void(const Json&)>& on_listed, const std::function<void()>& on_end,
              const std::function<void(const Json&, bool)>& on_change);
  void follow_pods();
  void follow_quotas();
  void follow_server();
  void do_chores();
  void offer_ahead(const std::vector<api::PodOffer>& offers);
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
  std::vector<Binding> bindings_;  // that wait for their agents
  std::map<std::string, std::string> troubles_;
  net::Timer chores_due_{loop_};
  net::Timer watch_due_{loop_};
  os::Mailbox<std::function<void()>> calls_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::kube
