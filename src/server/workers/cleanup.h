// The janitor's chores, and what they share. All of it is for the janitor's thread.
//
// Each chore deletes first, then records the loss, and takes the item off the inventory last. So a full disk has room
// for the record, and a chore that is cut short is done again.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "server/server.h"
#include "server/store/inventory.h"
#include "server/workers/losses.h"

namespace inspan::server {

// Keeps a chore whose cost grows with what is stored to a tenth of the time.
class Throttle {
 public:
  bool is_due() const { return os::Steady::now() >= due_; }

  // The chore is next due after `pause` at the earliest.
  Result<> run(Duration pause, const std::function<Result<>()>& chore);

 private:
  os::Steady::time_point due_;
};

struct Cleanup {
  Server& server;
  store::Database& state;
  store::Inventory inventory;
  const std::atomic<bool>& stopping;
  Throttle evictions;

  // Makes a change on the engine's thread, and waits for its commit. The change must own all that it uses.
  Result<> commit(std::function<Result<>(Step&)> change) const;
  Result<> announce(std::vector<Loss> losses) const;

  // Takes items off the inventory, and postpones others to their new `since`.
  Result<> settle(const std::vector<store::Item>& removed, const std::vector<store::Item>& postponed = {});
};

// In stocktaking.cpp.

// Takes into the inventory what the state database has gained.
Result<> take_stock(Cleanup& cleanup);

// Counts the logs that were being written when the server started.
Result<> count_live_logs(Cleanup& cleanup);

// Moves to the inventory the logs that got pieces after their attempts had ended.
Result<> close_late_logs(Cleanup& cleanup);

// In retention.cpp. Each does a bounded amount of work, and returns whether there may be more.

Result<bool> trim_logs(Cleanup& cleanup);
Result<bool> expire_logs(Cleanup& cleanup);
Result<bool> expire_history(Cleanup& cleanup);

// One pass over history that is past its cap, which may take many steps.
class HistoryPruner {
 public:
  Result<bool> step(Cleanup& cleanup);

 private:
  bool is_under_way_ = false;
  Time began_at_;
  std::set<std::string> exhausted_;  // The users who have nothing left that may go.
  os::Steady::duration spent_{};
  os::Steady::time_point due_;
};

// In file_retention.cpp.

// Deletes the files that have expired, and counts the rest.
Result<> sweep_files(Cleanup& cleanup);

Result<> evict_uploads(Cleanup& cleanup, const std::string& user, Bytes wanted);

// Deletes those of these bundles that no live run needs, at once, and returns what that freed. The keys are shelves.
Result<Bytes> remove_bundles(Cleanup& cleanup, const std::map<std::string, std::vector<std::string>>& bundles);

// Counts a shelf again. A use whose bundle is gone leaves the inventory, and outputs are then marked as expired.
Result<> recount(Cleanup& cleanup, const std::string& shelf);

}  // namespace inspan::server
