// The janitor's cleanup actions, and the context that they share. All of this is for the janitor's thread.
//
// Each action deletes first, then records the loss, and takes the item off the inventory last. So a full disk has room
// for the record, and an action that is cut short is done again.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "server/store/inventory.h"
#include "server/workers/janitor.h"
#include "server/workers/losses.h"

namespace inspan::server {

// Keeps an action whose cost grows with what is stored to a tenth of the time.
class Throttle {
 public:
  bool is_due() const { return os::Steady::now() >= due_; }

  // Runs the action. It is next due after `pause` at the earliest.
  Result<> run(Duration pause, const std::function<Result<>()>& action);

 private:
  os::Steady::time_point due_;
};

// What every cleanup action works with.
struct CleanupContext : Janitor::Dependencies {
  store::Database& state;
  store::Inventory inventory;
  const std::atomic<bool>& stopping;
  Throttle evictions;

  // Makes a change on the engine's thread, and waits for its commit. The change must own all that it uses.
  Result<> commit(std::function<Result<>(Step&)> change) const;
  // Records the losses in their attempts, each with an event.
  Result<> announce(std::vector<Loss> losses) const;

  // Takes the `removed` items off the inventory, and stores the `postponed` ones with their new `since`.
  Result<> record_in_inventory(const std::vector<store::InventoryItem>& removed,
                               const std::vector<store::InventoryItem>& postponed = {});
};

// The following are in inventory_sync.cpp.

// Adds to the inventory the runs, ended attempts and events that the state database has gained.
Result<> sync_inventory(CleanupContext& cleanup);

// Counts the logs that were being written when the server started.
Result<> count_live_logs(CleanupContext& cleanup);

// Moves to the inventory the logs that received pieces after their attempts had ended.
Result<> close_late_logs(CleanupContext& cleanup);

// The following are in retention.cpp. Each does a bounded amount of work, and returns whether there may be more.

// Deletes or cuts logs of the user who has the most, while logs take more room than they may.
Result<bool> trim_logs(CleanupContext& cleanup);
Result<bool> expire_logs(CleanupContext& cleanup);
Result<bool> expire_history(CleanupContext& cleanup);

// Prunes history that is over its size cap. One pass may take many calls of `step`.
class HistoryPruner {
 public:
  Result<bool> step(CleanupContext& cleanup);

 private:
  bool is_under_way_ = false;
  Time began_at_;
  std::set<std::string> exhausted_;  // The users who have nothing left that may be deleted.
  os::Steady::duration spent_{};
  os::Steady::time_point due_;
};

// The following are in file_retention.cpp.

// Deletes the files that have expired, and counts the rest.
Result<> sweep_files(CleanupContext& cleanup);

// Deletes uploads that no live run needs, least recently used first, if that makes room for `wanted` more from the
// user.
Result<> evict_uploads(CleanupContext& cleanup, const std::string& user, Bytes wanted);

// Deletes at once those of these bundles that no live run needs, and returns what that freed. The map's keys are the
// names of blob stores.
Result<Bytes> remove_bundles(CleanupContext& cleanup, const std::map<std::string, std::vector<std::string>>& bundles);

// Deletes snapshots that their runs have no more use for.
Result<> remove_snapshots(CleanupContext& cleanup, const std::vector<control::DroppedSnapshot>& snapshots);

// Deletes the purged runs' snapshots that no record names, and what is left of deliveries that were cut short.
Result<Bytes> remove_leftovers(CleanupContext& cleanup, const std::string& project, const std::set<RunId>& purged);

// Returns the chunks of a bundle's files, or none if the bundle cannot be read.
std::set<std::string> chunks_of(const bundle::Store& files, const std::string& hash);

// Frees the disk space of a blob store's deleted chunks, as bundle::repack describes. PostgreSQL does that by itself.
void compact(CleanupContext& cleanup, const std::string& store_name, const std::set<std::string>& scrubbed = {});

// Counts a blob store again. A use whose bundle is gone leaves the inventory, and outputs are then marked as expired.
Result<> recount(CleanupContext& cleanup, const std::string& store_name);

}  // namespace inspan::server
