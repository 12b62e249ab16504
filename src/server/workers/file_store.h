// The server's uploads and outputs, by project and by content, on threads of their own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/net/link.h"
#include "config/cluster/server_settings.h"
#include "core/model/run.h"
#include "protocol/bundle/store.h"
#include "server/store/database.h"

namespace inspan::server {

struct Server;

// All that some bundles are made of, and so all that someone who may read them may ask for.
struct Contents {
  std::unordered_set<std::string> chunks;
  Bytes size;
};

std::vector<std::string> bundles_of(const std::vector<Upload>& uploads);

// Why a bundle that was kept is gone.
std::string expiry_text(const config::ServerSettings& settings);

// Makes an error for want of room say that it is the server that has none.
Error as_servers(const Error& error);

class FileKeeper {
 public:
  static Result<std::unique_ptr<FileKeeper>> open(Server& server);
  virtual ~FileKeeper() = default;

  virtual void stop() = 0;

  // On the loop's thread: the api::kFileChannel of an agent's connection.
  virtual void serve_agent(const std::string& node, const net::ChannelPtr& channel) = 0;

  // On a worker's thread, before a submission is taken: all of it is on disk, well formed and within the limits.
  virtual Result<> check_uploads(const Submission& submission) = 0;

  // The rest is for any thread. Work that waits for the disk goes here, so that it holds up no other request.
  virtual void post(std::function<void(store::Database& state)> work) = 0;

  // Both count as a use of the bundles, and fail as `not_found` if one has expired. `read` gives an encoded batch.
  virtual Result<std::shared_ptr<const Contents>> contents(const bundle::Store& store,
                                                           const std::vector<std::string>& bundles) = 0;
  Result<std::string> read(const bundle::Store& store, const std::vector<std::string>& bundles,
                           const std::vector<std::string>& chunks);
};

}  // namespace inspan::server
