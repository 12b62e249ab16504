#include "agent/disk/removal_journal.h"

#include <utility>
#include <vector>

#include "agent/jobs/supervisor_process.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(std::vector<inspan::FolderRemoval>);

namespace inspan::agent {

RemovalJournal::RemovalJournal(const std::string& folder, AgentSync& agent_sync, BlockingQueue& disk)
    : path_(folder + "/removals.json"), sync_(agent_sync), disk_(disk) {
  for (FolderRemoval& removal : read_json<std::vector<FolderRemoval>>(path_).value_or(std::vector<FolderRemoval>())) {
    sync_.on_removal(std::move(removal));
    ++saved_count_;
  }
}

void RemovalJournal::add(FolderRemoval removal) {
  sync_.on_removal(std::move(removal));
  is_stale_ = true;
  save();
}

void RemovalJournal::save() {
  if (is_saving_ || (!is_stale_ && saved_count_ == 0)) return;
  std::vector<FolderRemoval> removals = sync_.unconfirmed_removals();
  if (!std::exchange(is_stale_, false) && removals.size() == saved_count_) return;
  saved_count_ = removals.size();
  is_saving_ = true;
  disk_.run(
      [path = path_, all = std::move(removals)] {
        return all.empty() ? os::remove_tree(path)
                           : os::replace_file(path, json::encode(all), os::Durability::process_crash);
      },
      [this](const Result<>& saved) {
        is_saving_ = false;
        is_stale_ |= !saved;
      });
}

}  // namespace inspan::agent
