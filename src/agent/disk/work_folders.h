// Chooses where jobs' working folders go, and removes each folder a stated time after its job has ended.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"
#include "agent/disk/blocking_queue.h"
#include "agent/disk/disks.h"
#include "base/net/loop.h"
#include "base/os/system.h"

namespace inspan::agent {

// A finished job's working folder. It is stored as an expiry file in the agent's data folder, whose name begins with
// the time of expiry.
struct KeptFolder {
  std::string path;
  Time ended_at;
  Time expires_at;
  AttemptKey
      // An older agent's expiry file has only the path and the times, so the key has only what the folder's name tells.
      key;
  std::string project;
  std::string run;
  std::string user;
  bool may_be_resumed = false;  // The folder is a dev environment's, and that environment's next start would reuse it.
};
INSPAN_FIELDS(KeptFolder, path, ended_at, expires_at, key, project, run, user, may_be_resumed)

KeptFolder kept_folder_of(const attempt::Record& record, const AttemptKey& key);

// Returns the folder that the job really had, which for a job of a gang may not be the record's. The call can block.
std::string actual_folder(const KeptFolder& folder);

// Creates a folder that every account can pass through, if it is missing. The call can block.
Result<> make_work_root(const std::string& root);

// The manager of the node's working folders. The Agent calls it on the event loop. No method blocks, since the work on
// disk runs on two BlockingQueues.
class WorkFolders {
 public:
  struct Kept {
    KeptFolder folder;
    os::Steady::time_point due;  // When the folder is deleted. A jump of the wall clock does not move this time.
    std::optional<TreeUsage> size;
    bool has_expiry_file = true;
  };

  // Loads the expiry files that earlier agents left. `given_root` is the value of --work-dir, and may be empty.
  WorkFolders(net::Loop& loop, const std::string& data_folder, std::string given_root);

  // Returns a root for working folders that the account can pass through.
  const std::string& root_for(const Account& account) const;

  // Returns the roots, with the agent's own first. A second root is created only when a job needs it.
  std::vector<std::string> roots() const;

  // Creates the job's root. A job that keeps its folder reuses what it left on this node, if that is the latest copy.
  // Otherwise any older copy is moved aside to make way for the server's.
  void prepare(attempt::Launch launch, const api::PreviousWorkFolder& resumption,
               std::function<void(Result<attempt::Launch>)> done);

  // Starts the retention period of a finished attempt's folder. An empty folder is removed at once.
  void release(const attempt::Record& record, const AttemptKey& key);

  // Deletes a folder now, whether or not it has been released. `done` gets true if the folder existed and is now gone.
  void remove(const KeptFolder& folder, std::function<void(bool)> done = nullptr);

  // Deletes a folder that may be created again at once, such as a cache. The folder is moved out of the way first.
  void discard(const std::string& path);

  // Deletes all of the run's folders that have been released. `done` learns whether they are gone.
  void purge(const std::string& cluster, RunId run, std::function<void(bool)> done);

  // Calls `then` once every folder that has been released so far is in `kept`, and each that is being removed is gone.
  void after_pending_work(net::Callback then);

  const std::map<std::string, Kept>& kept() const { return kept_; }
  void set_size(const KeptFolder& folder, const TreeUsage& size);

  // Returns the queue for other work on the disk of the working folders. Such work is done in order with this class's
  // own.
  BlockingQueue& disk() { return disk_; }

 private:
  void keep(const KeptFolder& folder, bool has_expiry_file);
  void write_expiry_file(const KeptFolder& folder);
  void delete_now(const KeptFolder& folder, const std::function<void(bool)>& done);
  void sweep();
  void schedule_sweep(os::Steady::time_point due);

  std::string expiry_folder_;
  std::string root_;
  std::string others_root_;
  std::map<std::string, Kept> kept_;  // The released folders, by path.
  net::Timer timer_;
  os::Steady::time_point next_sweep_ = os::Steady::time_point::max();
  BlockingQueue disk_;
  // Deletions have their own queue, so that no job's start waits for a folder with millions of files.
  BlockingQueue deleter_;
};

}  // namespace inspan::agent
