// A cache of shortened copies of the largest submissions, so that a list of runs need not read and parse them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/model/run.h"

namespace inspan::server {

// A list of runs shows so much of each run.
inline constexpr std::size_t kVariablesListed = 100;
inline constexpr int kUnplacedJobsListed = 8;
inline constexpr std::size_t kMaxShownCommandLength = 2000;

// Any thread may use it.
class AbridgedRuns {
 public:
  struct Abridged {
    std::shared_ptr<const Submission> submission;  // The shortened copy is good only for the run's entry in a list.
    int env_count = 0;
    Bytes size;
  };

  // Caches a shortened copy of the submission, if it is large. Call it for every submission that is committed.
  void put(const Submission& submission);
  std::optional<Abridged> find(RunId run) const;

 private:
  mutable std::mutex mutex_;
  std::map<RunId, Abridged> entries_;
  Bytes size_;
};

// Returns whether the submission is so large that it should be handled neither on the engine's thread nor in bulk.
bool is_large(const Submission& submission);

}  // namespace inspan::server
