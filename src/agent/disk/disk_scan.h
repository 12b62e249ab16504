// Measures what is on one of the node's disks, and asks core/policy/disk_policy.h what must go.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/disk/disks.h"
#include "agent/disk/stray_writes.h"
#include "agent/disk/work_folders.h"
#include "protocol/logs/segments.h"

namespace inspan::agent {

// Why the outputs of an attempt that has ended stay on the node. Those that are moving will soon leave by themselves.
enum class Delivery : std::uint8_t { none, awaits_server, refused };

// Where the part of a log ends that can be dropped. Its supervisor may be writing the last segment.
std::int64_t cuttable_end(const logs::Segments& segments);

// What the earlier surveys of a disk that is low have seen of one job.
struct JobHistory {
  struct Baseline {
    Time at;
    policy::DiskUse use;
    policy::DiskUse free;  // of the disk
  };

  std::optional<Baseline> first;
  std::set<std::string> folders;  // It has been seen to write there.
};

struct DiskSurvey {
  struct Attempt {
    AttemptKey key;
    attempt::Folder folder;
    attempt::Record record;
    Writer writer;
    JobHistory history;
    Delivery delivery = Delivery::none;
    bool is_over = false;       // Its folder is no longer in use.
    bool outruns_cuts = false;  // Its log then counts as the job itself.
    bool is_saving = false;     // If its outputs do not fit, saving them fails, and its folder still has them.
  };

  // What a holding stands for: a folder, or one of the `attempts`.
  struct Subject {
    KeptFolder folder;
    std::size_t attempt = 0;
  };

  DiskReading reading;
  policy::Drop drop;
  std::string cache;  // Empty while it is needed.
  std::vector<WorkFolders::Kept> kept;
  std::vector<Attempt> attempts;

  // `measure` fills these in. It can block.
  std::vector<policy::Holding> holdings;
  std::vector<Subject> subjects;  // These and the next are in the order of the holdings.
  std::vector<bool> fillers;
  std::vector<std::size_t> doomed;
  bool was_ample = false;
  bool is_for_cap = false;

  void measure();

 private:
  void add(policy::Holding holding, Subject subject);
  void add_folder(const KeptFolder& folder, const Measurement& size);
  void add_attempt(std::size_t position);
  policy::DiskUse stray_writes_of(Attempt& own, const std::string& work_folder) const;
  policy::DiskUse most_written(const policy::DiskUse& use, JobHistory& history) const;
};

}  // namespace inspan::agent
