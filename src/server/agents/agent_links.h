// The connections from agents: their messages go to the engine and the keepers, and the engine's orders go to them.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/net/link.h"
#include "base/os/system.h"
#include "core/control/control.h"
#include "core/model/people.h"
#include "protocol/api/link.h"
#include "server/store/database.h"

namespace inspan::server {

struct Server;

class AgentLinks {
 public:
  explicit AgentLinks(Server& server) : server_(server) {}

  // On the loop's thread, for a connection that has shown the node's token.
  void accept(const Token& token, net::Upgraded connection);

  // On the loop's thread. Null if the node is not connected.
  net::ChannelPtr open_channel(const std::string& node, const std::string& name);

  // On the loop's thread. It extends the nodes' leases over a restart, and calls `then` there, once or more, when the
  // agents have them or a few seconds have passed.
  void announce_stop(const net::Callback& then);

  // A server that may have lost the lead to a standby must renew no lease. This is asked on the loop's thread.
  std::function<bool()> leads = [] { return true; };

  // On the engine's thread.
  void carry_out(const control::State& state, store::Database& db, const control::Outcome& outcome);

  // From any thread.
  Duration pace() const { return pace_; }
  void hang_up_all();
  void watch_samples(const std::string& node, const AttemptKey& key);

 private:
  class Session;

  void set_pace(const control::State& state, const control::Outcome& outcome);
  void await_receipts(const net::Callback& then);
  void with_session(LinkId link, std::function<void(Session&)> use);

  Server& server_;
  std::atomic<Duration> pace_ = api::kUsualPace;
  os::Steady::time_point pace_holds_until_;  // the engine's
  std::size_t orders_at_this_pace_ = 0;      // likewise
  LinkId last_link_ = 0;
  std::map<LinkId, std::shared_ptr<Session>> sessions_;
  std::map<std::string, LinkId> newest_;  // by node
};

}  // namespace inspan::server
