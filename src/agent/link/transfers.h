// Fetches uploads from the server into the node's cache, relays saved files to supervisors, and delivers outputs and
// snapshots to the server.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/attempt/folder.h"
#include "base/net/link.h"

namespace inspan::agent {

// The node's file transfers, which the Agent calls on the event loop. A transfer that is under way carries on over a
// new connection. No `done` is called before the call that took it returns.
class Transfers {
 public:
  using Done = std::function<void(Result<>)>;

  // Creates the implementation. `folder` is the cache's folder.
  static std::unique_ptr<Transfers> make(net::Loop& loop, std::string folder);
  virtual ~Transfers() = default;

  // Takes the api::kFileChannel of each new connection.
  virtual void on_channel(const net::ChannelPtr& channel) = 0;

  // Returns the project's folder in the cache, for Job::blob_folder.
  virtual std::string blob_folder(const std::string& project) const = 0;

  virtual void fetch(const AttemptKey& key, const attempt::Job& job, Done done) = 0;

  // Delivers an attempt's outputs. The delivery is retried unless the server will never take them.
  virtual void deliver(const AttemptKey& key, const attempt::Folder& folder, const std::string& outputs, Done done) = 0;

  // These two are the halves of attempt/snapshot_exchange.h. Their errors have no preface.
  virtual void relay(const AttemptKey& key, const std::string& incoming_folder, Done done) = 0;
  virtual void deliver_snapshot(const AttemptKey& key, const std::string& store, const std::string& bundle,
                                Done done) = 0;

  // Cancels the attempt's fetch or delivery, whose `done` is then not called.
  virtual void cancel(const AttemptKey& key) = 0;

  // Lets the cache delete what was fetched for an attempt that has ended.
  virtual void release(const AttemptKey& key) = 0;

  virtual bool is_under_way(const AttemptKey& key) const = 0;

  // Returns why an attempt's outputs wait on this node, or an empty string while they move.
  virtual std::string why_stuck(const AttemptKey& key) const = 0;
};

}  // namespace inspan::agent
