// Where jobs' working folders are made, and their removal a stated time after their jobs end. Nothing here blocks.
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

// A finished job's working folder. It has a note in the agent's data folder, which is named for when it expires.
struct KeptFolder {
  std::string path;
  Time ended_at;
  Time expires_at;
  AttemptKey
      key;  // A note of an older agent has only the path and the times, and what the folder's name tells of this.
  std::string project;
  std::string run;
  std::string user;
  bool may_be_resumed = false;  // It is a dev environment's, and that environment's next start would take it up.
};
INSPAN_FIELDS(KeptFolder, path, ended_at, expires_at, key, project, run, user, may_be_resumed)

KeptFolder kept_folder_of(const attempt::Record& record, const AttemptKey& key);

// The folder that the job really had, which for one of a gang may not be the record's. It can block.
std::string actual_folder(const KeptFolder& folder);

// Makes a folder that every account can pass through, if it is not there. It can block.
Result<> make_work_root(const std::string& root);

class WorkFolders {
 public:
  struct Kept {
    KeptFolder folder;
    os::Steady::time_point due;  // A jump of the wall clock does not move it.
    std::optional<Measurement> size;
    bool is_noted = true;
  };

  // `given_root` may be empty.
  WorkFolders(net::Loop& loop, const std::string& data_folder, std::string given_root);

  // A folder that the account can pass through.
  const std::string& root_for(const Account& account) const;

  // The agent's own comes first. Another is made only when a job needs it.
  std::vector<std::string> roots() const;

  // Makes the job's root. A job that keeps its folder takes up what it left here, if that is the latest, and otherwise
  // the way is cleared for the server's copy.
  void prepare(attempt::Launch launch, const api::Resumption& resumption,
               std::function<void(Result<attempt::Launch>)> done);

  void release(const attempt::Record& record, const AttemptKey& key);

  // Deletes a folder now, whether or not it has been released. `done` learns whether there was one, and it is gone.
  void remove(const KeptFolder& folder, std::function<void(bool)> done = nullptr);

  // The same for a folder that may be made again at once, such as a cache. It is moved out of the way first.
  void discard(const std::string& path);

  // Deletes all of the run's that have been released. `done` learns whether they are gone.
  void purge(const std::string& cluster, RunId run, std::function<void(bool)> done);

  // `then` is called once every folder that has been released so far is among the `kept`, and each that is being
  // removed is gone.
  void when_settled(net::Callback then);

  const std::map<std::string, Kept>& kept() const { return kept_; }
  void set_size(const KeptFolder& folder, const Measurement& size);

  // For other work on the disk of the working folders. It is done in order with theirs.
  BlockingQueue& disk() { return disk_; }

 private:
  void keep(const KeptFolder& folder, bool is_noted);
  void write_note(const KeptFolder& folder);
  void delete_now(const KeptFolder& folder, const std::function<void(bool)>& done);
  void sweep();
  void sweep_by(os::Steady::time_point due);

  std::string notes_;
  std::string root_;
  std::string others_root_;
  std::map<std::string, Kept> kept_;  // by path
  net::Timer timer_;
  os::Steady::time_point next_sweep_ = os::Steady::time_point::max();
  BlockingQueue disk_;
  BlockingQueue deleter_;  // A folder can have millions of files, and no job's start waits for their deletion.
};

}  // namespace inspan::agent
