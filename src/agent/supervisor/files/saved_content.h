// Gets the chunks of saved files from the server, through the agent. See attempt/snapshot_exchange.h.
//
// Only the supervisor can tell which files are already in place, so nothing is fetched before it asks. A few batches
// are on their way at a time, so the node needs no room for a second copy.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/snapshot_exchange.h"
#include "protocol/bundle/batch.h"

namespace inspan::supervisor {

class SavedContent {
 public:
  // `on_wait` is called repeatedly during a wait, and ends it by failing.
  SavedContent(const attempt::Folder& folder, std::function<Result<>()> on_wait);
  ~SavedContent();
  SavedContent(const SavedContent&) = delete;
  SavedContent& operator=(const SavedContent&) = delete;

  // Announces a chunk. Chunks must then be taken in the same order, though any may be skipped.
  void expect(const std::string& bundle, const bundle::ChunkRef& chunk);

  // Returns the next batch that has this chunk.
  Result<bundle::Batch> take(const std::string& hash);

  // Returns the bundle that the server could not read, if that is why `take` failed.
  const std::optional<std::string>& unreadable() const { return unreadable_; }

 private:
  struct Request {
    std::string bundle;
    std::string hashes;
    bundle::BatchBudget budget;
    std::string path;  // The request's files without their suffix, once the agent has been asked.
  };

  Result<> ask_ahead();
  Result<bundle::Batch> wait_for(const Request& request);

  attempt::SnapshotPaths paths_;
  std::function<Result<>()> on_wait_;
  std::deque<Request> requests_;
  int asked_ = 0;
  bundle::Batch latest_;
  std::optional<std::string> unreadable_;
};

}  // namespace inspan::supervisor
