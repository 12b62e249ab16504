// Renews the node's lease with the server, and passes each renewal to the supervisors of leased attempts.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "agent/attempt/freezer.h"
#include "agent/attempt/local_attempt.h"
#include "agent/link/message_sink.h"
#include "base/net/loop.h"
#include "base/os/file.h"
#include "core/policy/attempt_lease.h"

namespace inspan::agent {

// The agent's end of the lease. It also freezes a job whose lease has expired, in case the job's supervisor is stuck.
// A fenced job can outlast its lease on its peers' word, which only its supervisor hears. So the agent freezes such a
// job only when it has no contact with the server and its supervisor is seen to be stuck.
// The Agent owns it, and calls it on the event loop.
class LeaseRenewer {
 public:
  LeaseRenewer(net::Loop& loop, MessageSink& server_link)
      : server_link_(server_link), next_request_(loop), next_expiry_(loop), next_probe_(loop) {}

  // Handles a message from the server. Call it for every message, after a welcome's hello has been sent and before
  // orders are carried out.
  void on_message(const api::FromServer& message);

  void on_attempt_changed(const LocalAttempt& attempt);

  // Adds the agent's version, its support for leases and the origins of its attempts to a hello.
  void fill_hello(Hello& hello) const;

 private:
  // A leased attempt whose supervisor has opened its `lease` FIFO.
  struct Holder {
    os::Fd pipe;
    AttemptLease lease;  // The lease as the attempt's supervisor has it.
    cgroups::Group group;
    int supervisor = 0;
    bool has_held = false;  // Until this is set, the supervisor may have a lease from an earlier agent.
    bool frozen_here = false;
    bool is_fenced = false;  // The remaining fields are for a fenced job only.
    Duration contact_until{};
    std::optional<Duration> probed_at;  // When the supervisor was sent the last probe.
    bool owes_news_of_freeze = false;   // The job was frozen here, and its supervisor has yet to be told.

    attempt::FreezeTarget job() const;
  };

  void request_renewal();
  void on_renewal(const LeaseRenewal& renewal);
  static bool forward_renewal(Holder& holder, const LeaseRenewal& renewal);
  void freeze_overdue();
  bool has_fenced_job() const;
  void probe_supervisors();
  static void probe(Holder& holder);

  MessageSink& server_link_;
  net::Timer next_request_;
  net::Timer next_expiry_;
  net::Timer next_probe_;
  AttemptLease lease_;
  std::optional<Duration> length_;  // The length of the last renewal on this connection.
  bool has_renewed_ = false;
  std::map<AttemptKey, Holder> holders_;
  std::map<AttemptKey, AttemptOrigin> origins_;
  std::set<AttemptKey> killed_;  // The attempts that were ordered killed. Their leases are never renewed again.
};

}  // namespace inspan::agent
