#include "agent/disk/disk_manager.h"

#include <algorithm>
#include <utility>

#include "base/os/file.h"

namespace inspan::agent {
namespace {

constexpr Duration kPurgeRetryInterval = std::chrono::seconds(10);

}  // namespace

DiskManager::DiskManager(net::Loop& loop, const std::string& data_folder, Dependencies dependencies)
    : dependencies_(std::move(dependencies)),
      removals_(data_folder, dependencies_.sync, dependencies_.data_disk),
      reclaimer_(loop, data_folder, dependencies_.supervisors, dependencies_.work_folders,
                 {.needs_cache = [this] { return needs_cache(); },
                  .on_removal =
                      [this](FolderRemoval removal) {
                        removals_.add(std::move(removal));
                        dependencies_.on_change();
                      },
                  .delivery_of = dependencies_.delivery_of,
                  .abandon_outputs = dependencies_.abandon_outputs}),
      purge_retry_timer_(loop) {}

// Returns whether an attempt may yet read the cache of uploads, which it can do until its job has started.
bool DiskManager::needs_cache() const {
  const auto has_started = [](const LocalAttempt* attempt) {
    return attempt->record.pod || attempt->progress.started_at;
  };
  return dependencies_.has_starting_attempts() || !std::ranges::all_of(dependencies_.supervisors.live(), has_started);
}

void DiskManager::purge(const std::vector<RunId>& runs) {
  for (const RunId run : runs) purges_.try_emplace(run, false);
  start_due_purges();
}

void DiskManager::start_due_purges() {
  for (auto& [run, has_begun] : purges_) {
    const auto is_of_run = [id = run](const LocalAttempt* attempt) { return attempt->key.run == id; };
    if (has_begun || std::ranges::any_of(dependencies_.supervisors.all(), is_of_run)) continue;
    has_begun = true;
    dependencies_.work_folders.purge(dependencies_.host.cluster, run, [this, id = run](bool are_gone) {
      if (!are_gone) {
        // The disk may be read-only for a while, so the purge is retried.
        purges_[id] = false;
        return purge_retry_timer_.set(kPurgeRetryInterval, [this] { start_due_purges(); });
      }
      purges_.erase(id);
      dependencies_.sync.on_purged(id);
      dependencies_.on_change();
    });
  }
}

std::set<std::string> DiskManager::temp_roots() const {
  std::set<std::string> roots;
  for (const LocalAttempt* attempt : dependencies_.supervisors.live()) {
    if (!attempt->record.temp_folder.empty()) roots.insert(os::parent_of(attempt->record.temp_folder));
  }
  return roots;
}

}  // namespace inspan::agent
