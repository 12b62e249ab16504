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

// The Server owns the coalescer. Any thread may use it.
class SharedAnswers {
 public:
  // The read phase runs on the engine's thread. It returns the render phase, which runs once on a request thread and
  // returns the answer's JSON.
  using Finish = std::function<Result<std::string>(Readers&)>;
  using Survey = std::function<Finish(const control::State&)>;

  // Answers the call, together with the others that wait under the same `key`. Only a read that has yet to begin is
  // shared, so an answer is never older than its request. Calls with the same `key` must be allowed to see the same
  // things; see `visibility_key_of`.
  void answer(Call& call, const std::string& question, Survey survey);

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::shared_ptr<Call>>> waiting_;
};

// Returns a text that is the same for all callers who may see the same projects.
Result<std::string> audience_of(const Call& call, Readers& store);

}  // namespace inspan::server
