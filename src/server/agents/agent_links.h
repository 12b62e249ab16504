// The server's end of the agents' connections, which are called links. Agents' messages go to the engine and to the log
// and sample writers, and the engine's orders go to the agents.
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
#include "server/agents/assignment.h"
#include "server/agents/gauge_cache.h"
#include "server/auth/identity.h"
#include "server/store/database.h"
#include "server/workers/file_access.h"
#include "server/workers/log_writer.h"
#include "server/workers/sample_writer.h"

namespace inspan::server {

// The connections live on the event loop's thread, and each function says which thread may
// call it.
class AgentLinks {
 public:
  struct Dependencies {
    net::Loop& loop;
    Engine& engine;
    const ClusterIdentity& cluster;
    AssignmentSources assignments;
    LogWriter& logs;
    SampleWriter& samples;
    GaugeCache& gauges;
    const FileAccess& files;
    // Is asked on the event loop's thread before each renewal. A server that may have lost the lead to a standby must
    // renew no lease.
    std::function<bool()> is_leader;
  };

  explicit AgentLinks(Dependencies dependencies) : uses_(std::move(dependencies)) {}

  // Takes over a connection that has shown a node's token. Call it on the event loop's thread.
  void accept(const Token& token, net::Upgraded connection);

  // Opens a channel to the node's agent, or returns null if the node is not connected. Call it on the event loop's
  // thread.
  net::ChannelPtr open_channel(const std::string& node, const std::string& name);

  // Extends the nodes' leases so that they last over a restart of the server. It calls `then`, once or more, when the
  // agents have the new leases or after a few seconds. Both run on the event loop's thread.
  void announce_stop(const net::Callback& then);

  // Sends a committed step's assignments and orders, and closes the links that the core asked to close. Call it on the
  // engine's thread.
  void on_committed(const control::State& state, store::Database& db, const control::StepResult& outcome);

  // Any thread may call these three. The sample interval is how often agents are to send their samples.
  Duration sample_interval() const { return sample_interval_; }
  void hang_up_all();
  void watch_samples(const std::string& node, const AttemptKey& key);

 private:
  class AgentConnection;

  void update_sample_interval(const control::State& state, const control::StepResult& outcome);
  void await_lease_acks(const net::Callback& then);
  void with_connection(LinkId link, std::function<void(AgentConnection&)> use);

  const Dependencies uses_;
  std::atomic<Duration> sample_interval_ = api::kDefaultSampleInterval;
  os::Steady::time_point interval_valid_until_;  // Only the engine's thread uses this.
  std::size_t orders_since_update_ = 0;          // Only the engine's thread uses this.
  LinkId last_link_;
  std::map<LinkId, std::shared_ptr<AgentConnection>> connections_;
  std::map<std::string, LinkId> link_by_node_;  // Each node's newest link.
};

}  // namespace inspan::server
