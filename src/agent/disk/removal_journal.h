// Keeps on disk the early removals of working folders that the server may not have heard of, so that a restart of the
// agent leaves none unreported.
#pragma once

#include <string>

#include "agent/disk/blocking_queue.h"
#include "protocol/agent_sync/agent_sync.h"

namespace inspan::agent {

class RemovalJournal {
 public:
  // Loads the removals that an earlier agent left into `agent_sync`. `folder` is the agent's data folder.
  RemovalJournal(const std::string& folder, AgentSync& agent_sync, BlockingQueue& disk);

  void add(FolderRemoval removal);

  // Rewrites the file in the background if it is out of date.
  void save();

 private:
  std::string path_;
  AgentSync& sync_;
  BlockingQueue& disk_;
  std::size_t saved_count_ = 0;
  bool is_stale_ = false;
  bool is_saving_ = false;
};

}  // namespace inspan::agent
