// Notes which files a job has open for writing, to tell after a bad end which of them may be half written. Nothing on
// the disk shows that, since the kernel closes a dead process's files like any others.
#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "core/model/attempt.h"
#include "protocol/bundle/snapshot.h"

namespace inspan::supervisor {

class WriterWatch {
 public:
  // A file that stays open for `log_age` counts as a log.
  explicit WriterWatch(Duration log_age) : log_age_(log_age) {}

  // Looks are a second apart, or more for a job with very many descriptors.
  bool is_look_due() const { return os::Steady::now() >= next_look_; }
  void look(const std::vector<pid_t>& processes);

  // Call these just before the job is first signalled, and just before it is first killed.
  void on_stop(const std::vector<pid_t>& processes);
  void on_kill(const std::vector<pid_t>& processes);
  bool has_seen_kill() const { return at_kill_.has_value(); }

  std::vector<bundle::Suspicion> suspicions(const ExitStatus& ending) const;

 private:
  struct Sighting {
    Time at;
    std::map<std::string, Time>
        open_since;  // By path. Files that are only appended to cannot be torn, and are not here.
  };

  Sighting sight(const std::vector<pid_t>& processes) const;
  void suspect(const Sighting& sighting, std::optional<Time> written_until,
               std::vector<bundle::Suspicion>& suspicions) const;

  Duration log_age_;
  os::Steady::time_point next_look_;
  std::deque<Sighting> recent_;
  std::optional<Sighting> at_stop_;
  std::optional<Sighting> at_kill_;
};

}  // namespace inspan::supervisor
