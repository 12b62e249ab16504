// The ways into a running job: for its agent, and for the other jobs of its run.
#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "agent/attempt/runtime.h"
#include "base/os/process.h"

namespace inspan::supervisor {

class Doors {
 public:
  // Before the job starts. A peer that knocks early waits.
  static Result<Doors> open(const attempt::Folder& folder, const attempt::Job& job);

  void add_to(std::vector<pollfd>& watched) const;

  // After the poll, with what it gave. Never blocks.
  void answer(const std::vector<pollfd>& watched, attempt::Runtime& runtime);

  // In a run on a terminal, this carries the command's output in place of the job's standard output.
  os::Pipe terminal_log;

 private:
  struct Unproven {
    os::Fd socket;
    std::string nonce;
    std::string heard;
  };

  Doors(os::Fd for_agent, os::Fd for_peers, attempt::Gang gang)
      : for_agent_(std::move(for_agent)), for_peers_(std::move(for_peers)), gang_(std::move(gang)) {}

  // Gives whether the caller has more to say.
  bool hear(Unproven& caller, attempt::Runtime& runtime) const;

  os::Fd for_agent_;  // in a folder that only the agent's account can enter
  os::Fd for_peers_;  // none in a run of one job
  attempt::Gang gang_;
  std::vector<Unproven> unproven_;  // the oldest first
};

}  // namespace inspan::supervisor
