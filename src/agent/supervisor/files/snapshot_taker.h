// Keeps a job's checkpoint and outputs for the run's next attempt: puts back what earlier attempts saved, takes
// snapshots while the job runs, and takes a last one when it has ended. The agent delivers them to the server.
//
// While the job runs, a child process does the packing. So neither the job nor the supervisor's loop waits for a disk.
#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/runtime.h"
#include "agent/supervisor/files/snapshot_packer.h"
#include "agent/supervisor/files/writer_watch.h"

namespace inspan::supervisor {

// For a job with nothing to save, every method does nothing.
class SnapshotTaker {
 public:
  SnapshotTaker(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Record& record,
                const attempt::Folder& folder, std::string temp_folder, Progress& progress);

  // Puts the saved files back. Call it once the uploads are in place.
  Result<> restore(const attempt::PrepareContext& context);
  const std::optional<std::string>& unreadable() const { return unreadable_; }

  // Does what is due. Call it at each turn of the loop. A snapshot is taken only while the job runs undisturbed.
  void tick(bool is_undisturbed);
  os::Steady::time_point next_due() const;
  void add_poll_fds(std::vector<pollfd>& watched) const;

  // Call these just before the job is signalled to stop, and just before it is killed. Repeating them does no harm.
  void on_stop();
  void on_kill();

  // Takes the last snapshot of a job that has ended. Once that has taken long, `on_slow` is called repeatedly.
  // `was_signalled` says that a signal made the job fail.
  void finish(const ExitStatus& ending, bool was_signalled, const std::function<void()>& on_slow);

 private:
  // The child process that is packing a snapshot.
  struct Packer {
    pid_t pid = 0;
    os::Fd result;
  };

  bundle::SnapshotRequest request() const;
  bool react_to_deaths();
  Result<> start_packer();
  void read_packer();
  bool has_packer_ended() const;
  void kill_packer();
  void take(const PackedSnapshot& packed);
  Result<> hand_over(Snapshot snapshot);
  void note_empty_checkpoint();
  void report_problem(const std::string& problem);
  void check_delivery();
  void schedule_next();

  attempt::Runtime& runtime_;
  const attempt::Job& job_;
  const attempt::Folder& folder_;
  AttemptKey key_;
  attempt::SnapshotPaths paths_;
  std::string temp_folder_;
  Progress& progress_;
  bool saves_;
  WriterWatch writers_;
  KnownFiles known_;
  std::optional<KnownFiles> undelivered_;  // Becomes `known_` once the server has the latest snapshot.
  std::optional<std::string> unreadable_;
  std::optional<Packer> packer_;
  os::Steady::time_point due_ = os::Steady::time_point::max();
  int failures_ = 0;
  Time last_bad_death_;
  std::optional<Time> waits_for_exit_since_;  // The next snapshot is put off only once.
  std::vector<bundle::Suspicion> found_in_place_;
};

}  // namespace inspan::supervisor
