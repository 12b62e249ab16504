// Collects the stacks of a hung job's ranks, or of its programs if it has no ranks. It tries the job's own py-spy, then
// the node's, and then settles for what the kernel says.
#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/process_table.h"
#include "agent/attempt/runtime.h"
#include "agent/supervisor/py_spy.h"
#include "base/os/system.h"
#include "base/text/masking.h"
#include "core/model/recovery.h"

namespace inspan::supervisor {

// One inspection of a job. The supervisor's poll loop drives it, and must call `advance` at least once a second.
class StackDump {
 public:
  StackDump(const attempt::Job& job, attempt::Runtime& runtime, const SecretMatcher& secrets);

  void add_poll_fds(std::vector<pollfd>& watched) const;

  // Goes on without blocking, and returns whether every stack is there. That takes at most ten seconds.
  bool advance();

  // These return the result, with the job's secrets masked: the stacks for the server, and the text for the log.
  std::vector<RankStack> stacks() const;
  std::string text() const;

 private:
  enum class Source : std::uint8_t { none, job, node, kernel };
  struct Target {
    attempt::Process process;
    Source source = Source::none;
    std::optional<PySpy> spy;
    os::Steady::time_point deadline;
    std::optional<RankStack> stack;
    std::string dump;
  };

  void try_next_source(Target& target);

  const attempt::Job& job_;
  attempt::Runtime& runtime_;
  const SecretMatcher& secrets_;
  std::vector<Target> targets_;
};

}  // namespace inspan::supervisor
