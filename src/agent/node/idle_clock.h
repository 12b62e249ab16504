// Keeps on disk the time at which a node became idle, as `os::uptime` gives it, so that its idle time goes on across a
// restart of the agent.
#pragma once

#include <optional>
#include <string>

#include "agent/disk/blocking_queue.h"
#include "base/types/quantity.h"

namespace inspan::agent {

class IdleClock {
 public:
  IdleClock(const std::string& folder, BlockingQueue& disk);

  // Returns the last saved time, if it was saved since this boot.
  std::optional<Duration> saved() const { return saved_; }
  void save(std::optional<Duration> idle_since);

 private:
  BlockingQueue& disk_;
  std::string path_;
  std::string boot_;
  std::optional<Duration> saved_;
};

}  // namespace inspan::agent
