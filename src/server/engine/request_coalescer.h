// Request coalescing (singleflight): callers who ask the same question about the cluster share one read of its state,
// and one answer.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"
#include "server/http/request_pool.h"

namespace inspan::server {

struct Call;

// Any thread may use it.
class RequestCoalescer {
 public:
  // The read phase runs on the engine's thread. It returns the render phase, which runs once on a request thread and
  // returns the answer's JSON.
  using RenderPhase = std::function<Result<std::string>(StoreReaders&)>;
  using ReadPhase = std::function<RenderPhase(const control::State&)>;

  // Answers the call, together with the others that wait under the same `key`. Only a read that has yet to begin is
  // shared, so an answer is never older than its request. Calls with the same `key` must be allowed to see the same
  // things; see `visibility_key_of`.
  void answer(Call& call, const std::string& key, ReadPhase read_phase);

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::shared_ptr<Call>>> waiting_;
};

// Returns a text that is the same for all callers who may see the same projects.
Result<std::string> visibility_key_of(const Call& call, StoreReaders& store);

}  // namespace inspan::server
