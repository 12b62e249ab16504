// The node's cache of uploads and saved folders, with a store for each project. The cache takes at most a tenth of its
// disk, apart from what the node's attempts need. It evicts the least recently used bundles of the project that has the
// most there.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "protocol/bundle/pins.h"
#include "protocol/bundle/store.h"

namespace inspan::agent {

class UploadCache {
 public:
  explicit UploadCache(std::string folder) : folder_(std::move(folder)) {}

  // These two methods may be called from any thread, and do not touch the disk.
  std::string folder_of(const std::string& project) const { return bundle::project_folder(folder_, project); }
  void stop() { stopping_ = true; }

  // Returns a store that evicts bundles to make space for what it is given. Only the thread that fetches may use the
  // store.
  bundle::Store store_in(const std::string& folder);

  // Pins an attempt's bundles, which then stay until the attempt is released. Only the thread that fetches may call
  // these.
  void hold(const AttemptKey& key, const std::string& folder, const std::vector<std::string>& bundles);
  void release(const AttemptKey& key);

  // Evicts bundles until `wanted` more bytes fit.
  void make_room(Bytes wanted);

  // Deletes what has not been used for a week, and counts the rest. The call may run beside fetches.
  void expire();

 private:
  struct Project;

  std::vector<Project> sweep(Time cutoff);

  std::string folder_;
  Time started_at_ = os::now();
  bundle::Pins pins_;
  std::atomic<std::int64_t> size_bytes_ = 0;
  std::atomic<bool> may_shrink_ = true;  // False once nothing more could be evicted, until something changes.
  std::atomic<bool> stopping_ = false;
};

}  // namespace inspan::agent
