// Lets callers who ask the same of the cluster's state share one look at it, and one answer.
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

class SharedAnswers {
 public:
  // A survey runs on the engine's thread. What it gives runs once on a worker's, and gives the answer's JSON.
  using Finish = std::function<Result<std::string>(Readers&)>;
  using Survey = std::function<Finish(const control::State&)>;

  // Only a survey that has yet to begin is shared, so an answer is never older than its request. Calls that give the
  // same `question` must be allowed to see the same things; see `audience_of`.
  void answer(Call& call, const std::string& question, Survey survey);

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::shared_ptr<Call>>> waiting_;
};

// Gives the same text for callers who may see the same projects.
Result<std::string> audience_of(const Call& call, Readers& store);

}  // namespace inspan::server
