// Notes which files a job has open for writing, to tell after a bad end which of them may be half written. Nothing on
// the disk shows that, since the kernel closes a dead process's files like any others.
#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "core/model/attempt.h"
#include "protocol/bundle/snapshot.h"

namespace inspan::supervisor {

class WriterWatch {
 public:
  // A file that stays open for `log_age` is no part of a save. Looks are at least `interval` apart.
  WriterWatch(std::function<std::vector<pid_t>()> processes, Duration log_age, Duration interval)
      : processes_(std::move(processes)), log_age_(log_age), interval_(interval) {}

  // Looks take at most a hundredth of a processor, so they are rarer for a job with very many descriptors.
  os::Steady::time_point next_look() const { return next_look_; }
  void look();

  // Returns when a program, and not a mere tool such as cp, last ended with a file open.
  Time last_writer_death() const { return last_writer_death_; }

  // Call these just before the job is first signalled, and just before it is first killed.
  void on_stop();
  void on_kill();
  bool has_seen_kill() const { return at_kill_.has_value(); }

  std::vector<bundle::Suspicion> suspicions(const ExitStatus& ending) const;

 private:
  struct OpenFile {
    pid_t writer = 0;
    Time since;
    bundle::Doubt doubt = bundle::Doubt::torn;
    bool is_of_tool = false;
  };

  struct Sighting {
    Time at;
    std::map<std::string, OpenFile> files;  // By path.
  };

  // The end of a process that had been seen writing, with the files that it had open at the look before.
  struct Death {
    Sighting before;
    Time noticed_at;
  };

  void note_deaths(Time now);

  std::function<std::vector<pid_t>()> processes_;
  Duration log_age_;
  Duration interval_;
  os::Steady::time_point next_look_;
  Sighting latest_;
  std::set<pid_t> writers_;  // The live processes that have been seen writing.
  std::deque<Death> deaths_;
  Time last_writer_death_;
  std::optional<Sighting> at_stop_;
  std::optional<Sighting> at_kill_;
};

}  // namespace inspan::supervisor
