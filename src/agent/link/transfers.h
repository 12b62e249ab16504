// Fetches uploads from the server into the node's cache, and takes outputs to it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/attempt/folder.h"
#include "base/net/link.h"

namespace inspan::agent {

// Work that is under way carries on over a new connection. No `done` is called before the call that took it returns.
class Transfers {
 public:
  using Done = std::function<void(Result<>)>;

  // `folder` is the cache's own.
  static std::unique_ptr<Transfers> make(net::Loop& loop, std::string folder);
  virtual ~Transfers() = default;

  // The api::kFileChannel of each new connection.
  virtual void on_channel(const net::ChannelPtr& channel) = 0;

  // For Job::blob_folder.
  virtual std::string blob_folder(const std::string& project) const = 0;

  virtual void fetch(const AttemptKey& key, const attempt::Job& job, Done done) = 0;

  // It fails only if the server will never take them.
  virtual void deliver(const AttemptKey& key, const attempt::Folder& folder, const std::string& outputs, Done done) = 0;

  // Ends either; its `done` is not called.
  virtual void cancel(const AttemptKey& key) = 0;

  // The attempt has ended, so the cache may delete what was fetched for it.
  virtual void release(const AttemptKey& key) = 0;

  virtual bool is_under_way(const AttemptKey& key) const = 0;

  // Why an attempt's outputs wait on this node. It is empty while they move.
  virtual std::string why_stuck(const AttemptKey& key) const = 0;
};

}  // namespace inspan::agent
