// Keeps when a node fell idle, as `os::uptime` gives it, so that its idle time goes on when the agent is restarted.
#pragma once

#include <optional>
#include <string>

#include "agent/disk/blocking_queue.h"
#include "base/types/quantity.h"

namespace inspan::agent {

class IdleClock {
 public:
  IdleClock(const std::string& folder, BlockingQueue& disk);

  // What was last noted, if that was since this boot.
  std::optional<Duration> noted() const { return noted_; }
  void note(std::optional<Duration> idle_since);

 private:
  BlockingQueue& disk_;
  std::string path_;
  std::string boot_;
  std::optional<Duration> noted_;
};

}  // namespace inspan::agent
