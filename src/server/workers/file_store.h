// Access to the server's uploads and outputs, which are stored by project and addressed by content. The work is done on
// threads of its own.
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

// All the chunks that some bundles are made of. Someone who may read the bundles may ask for these and no others.
struct BundleContents {
  std::unordered_set<std::string> chunks;
  Bytes size;
};

std::vector<std::string> bundles_of(const std::vector<Upload>& uploads);

// Returns the message that explains why a bundle that was once stored is gone.
std::string expiry_text(const config::ServerSettings& settings);

// Rewords a `no_space` error to say that it is the server's disk that is full.
Error as_server_disk_full(const Error& error);

// A pool of threads for work on uploads and outputs, with a cache of bundles' contents. The Server owns it.
class FileStore {
 public:
  static Result<std::unique_ptr<FileStore>> open(Server& server);
  virtual ~FileStore() = default;

  virtual void stop() = 0;

  // Serves the api::kFileChannel of an agent's connection. Call it on the event loop's thread.
  virtual void serve_agent(const std::string& node, const net::ChannelPtr& channel) = 0;

  // Checks that all of a submission's uploads are on disk, well formed and within the limits. Call it on a request
  // thread, before the submission is accepted.
  virtual Result<> check_uploads(const Submission& submission) = 0;

  // Runs `work` on one of the pool's threads. Work that waits for the disk goes here, so that it holds up no other
  // request. Any thread may call this and the functions below.
  virtual void post(std::function<void(store::Database& state)> work) = 0;

  // Return what the bundles are made of, and some of their chunks as an encoded batch. Both count as a use of the
  // bundles, and fail as `not_found` if one has expired.
  virtual Result<std::shared_ptr<const BundleContents>> contents(const bundle::Store& store,
                                                                 const std::vector<std::string>& bundles) = 0;
  Result<std::string> read(const bundle::Store& store, const std::vector<std::string>& bundles,
                           const std::vector<std::string>& chunks);
};

}  // namespace inspan::server
