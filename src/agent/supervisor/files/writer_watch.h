// Notes which files a job has open for writing, and how their writers end, to tell which files may be half written.
// Nothing on the disk shows that, since the kernel closes a dead process's files like any others.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/supervisor/exit_watch.h"
#include "base/os/system.h"
#include "core/model/attempt.h"
#include "protocol/bundle/snapshots/snapshot.h"

namespace inspan::supervisor {

class WriterWatch {
 public:
  // A file that stays open for `log_age`, and hardly grows, is no part of a save. Looks are at least `interval` apart.
  WriterWatch(std::function<std::vector<pid_t>()> processes, Duration log_age, Duration interval)
      : processes_(std::move(processes)), log_age_(log_age), interval_(interval) {}

  // Looks take at most a hundredth of a processor, so they are rarer for a job with very many descriptors.
  os::Steady::time_point next_look() const { return next_look_; }
  void look();

  // Returns when a writer last died in a way that casts doubt on files.
  Time last_bad_death() const { return last_bad_death_; }
  // Returns when a program last ended with a file open, and the kernel has not told how.
  Time last_unexplained_death() const;
  // Says how a writer was killed before the job was told to stop, if one was.
  const std::string& killing() const { return killing_; }

  // Call these just before the job is first signalled, and just before it is first killed.
  void on_stop();
  void on_kill();
  bool has_seen_kill() const { return at_kill_.has_value(); }

  // Adds the suspicions and cuts that hold however the job ends.
  void add_doubts(bundle::SnapshotRequest& request) const;
  // Adds those that follow from how the job has ended. `was_signalled` says that a signal made it fail.
  void add_doubts(bundle::SnapshotRequest& request, const ExitStatus& ending, bool was_signalled) const;

 private:
  struct OpenFile {
    pid_t writer = 0;
    Time since;  // Since when the file has been open, and written no further than a little past `position`.
    Bytes position;
    bundle::Doubt doubt = bundle::Doubt::torn;
    std::int64_t inode = 0;
  };

  struct Sighting {
    Time at;
    std::map<std::string, OpenFile> files;  // By path.
  };

  // A process that has been seen writing.
  struct Writer {
    ExitWatch exit;
    std::string name;
    std::uint64_t caught = 0;  // As in attempt::Process.
  };

  // The end of a writer, with the files that it had open at the look before.
  struct Death {
    Sighting before;
    Time noticed_at;
    std::optional<Writer> writer;  // This is kept while the kernel may yet tell the status.
    bool is_of_tool = false;       // The writer ends the moment that it has written its file, as cp does.
  };

  void watch_writer(pid_t pid);
  void note_deaths(Time now);
  bool judge(Death& death);
  static void suspect(const Sighting& sighting, std::optional<Time> written_until,
                      std::vector<bundle::Suspicion>& suspicions);

  std::function<std::vector<pid_t>()> processes_;
  Duration log_age_;
  Duration interval_;
  os::Steady::time_point next_look_;
  Sighting latest_;
  std::set<std::string> logs_;
  std::map<pid_t, Writer> writers_;
  std::deque<Death> unjudged_;  // The deaths whose status is unknown, so that the job's own must stand for it.
  std::vector<bundle::Suspicion> torn_;
  std::vector<Time> cuts_;
  Time last_bad_death_;
  std::string killing_;
  std::optional<Sighting> at_stop_;
  std::optional<Sighting> at_kill_;
};

}  // namespace inspan::supervisor
