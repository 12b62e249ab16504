// Measures what is on one of the node's disks, and asks core/policy/disk_policy.h what must be deleted.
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

// Why the outputs of an ended attempt stay on the node. Outputs that are moving count as `none`, since they will soon
// leave by themselves.
enum class DeliveryState : std::uint8_t { none, awaits_server, refused };

// Returns the position up to which a log can be dropped. The last segment stays, since the supervisor may be writing
// it.
std::int64_t droppable_end(const logs::Segments& segments);

// What the earlier scans of a low disk have seen of one job.
struct JobHistory {
  struct Baseline {
    Time at;
    policy::DiskUse use;
    policy::DiskUse free;  // The disk's free space.
  };

  std::optional<Baseline> first;
  std::set<std::string> folders;  // The folders in which the job has been seen to write.
};

// A scan of one disk. The DiskReclaimer fills in the inputs on the event loop, and calls `measure` on another thread.
struct DiskScan {
  struct Attempt {
    AttemptKey key;
    attempt::Folder folder;
    attempt::Record record;
    WritingJob writer;
    JobHistory history;
    DeliveryState delivery = DeliveryState::none;
    bool is_over = false;             // The attempt's working folder is no longer in use.
    bool outruns_truncation = false;  // Truncation cannot keep up, so the log counts as part of the job itself.
    // The job is saving its outputs. If they do not fit, the saving fails, and the job's folder still has them.
    bool is_saving = false;
    std::string temp_folder;  // The job's real TMPDIR, if it has one. `measure` fills this in.
  };

  // What a holding stands for: a kept folder, or an index into `attempts`.
  struct HoldingSource {
    KeptFolder folder;
    std::size_t attempt = 0;
  };

  DiskReading reading;
  policy::FreeSpaceDrop drop;
  std::string cache;  // The upload cache's folder, or empty while the cache is needed.
  std::vector<WorkFolders::Kept> kept;
  std::vector<Attempt> attempts;

  // The results, which `measure` fills in. That call can block.
  std::vector<policy::DiskHolding> holdings;
  std::vector<HoldingSource> sources;  // This list and `fillers` are in the order of `holdings`.
  std::vector<bool> fillers;
  // The indices of the holdings that must go.
  std::vector<std::size_t> to_delete;
  bool was_ample = false;
  bool is_for_cap = false;

  void measure();

 private:
  void add(policy::DiskHolding holding, HoldingSource source);
  void add_folder(const KeptFolder& folder, const TreeUsage& size);
  void add_attempt(std::size_t position);
  policy::DiskUse stray_writes_of(Attempt& own, const std::string& work_folder) const;
  policy::DiskUse most_written(const policy::DiskUse& use, JobHistory& history) const;
};

}  // namespace inspan::agent
