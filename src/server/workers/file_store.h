// Access to the server's uploads and outputs, which are stored by project and addressed by content. The work is done on
// threads of its own.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

#include "base/net/link.h"
#include "base/os/mailbox.h"
#include "config/cluster/server_settings.h"
#include "core/model/run.h"
#include "protocol/bundle/pins.h"
#include "protocol/bundle/store.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace inspan::server {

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

// A pool of threads for work on uploads and outputs, with a cache of bundles' contents.
class FileStore {
 public:
  // Starts one thread for each of the connections to the state database.
  FileStore(const store::Store& store, const config::ServerSettings& settings, bundle::Pins& pins,
            std::vector<store::Database> states);
  ~FileStore() { stop(); }
  FileStore(const FileStore&) = delete;
  FileStore& operator=(const FileStore&) = delete;
  void stop();

  // Checks that all of a submission's uploads are on disk, well formed and within the limits. Call it on a request
  // thread, before the submission is accepted.
  Result<> check_uploads(const Submission& submission);

  // Runs `work` on one of the pool's threads. Work that waits for the disk goes here, so that it holds up no other
  // request. Any thread may call this and the functions below.
  void post(std::function<void(store::Database& state)> work);

  // Return what the bundles are made of, and some of their chunks as an encoded batch. Both count as a use of the
  // bundles, and fail as `not_found` if one has expired.
  Result<std::shared_ptr<const BundleContents>> contents(const bundle::Store& store,
                                                         const std::vector<std::string>& bundles);
  Result<std::string> read(const bundle::Store& store, const std::vector<std::string>& bundles,
                           const std::vector<std::string>& chunks);

 private:
  struct CacheEntry {
    std::string name;
    std::shared_ptr<const BundleContents> contents;
  };

  const store::Store& store_;
  const config::ServerSettings& settings_;
  bundle::Pins& pins_;
  std::vector<store::Database> states_;
  std::mutex mutex_;
  std::list<CacheEntry> cache_;  // An LRU cache, with the most recently used first.
  std::size_t cached_chunks_ = 0;
  os::Mailbox<std::function<void(store::Database&)>> mailbox_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
