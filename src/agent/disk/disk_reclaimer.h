// Reclaims space on the node's disks, as the kubelet's eviction does under disk pressure. It scans a disk that runs
// low, and carries out what core/policy/disk_policy.h decides.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/disk/ballast.h"
#include "agent/disk/blocking_queue.h"
#include "agent/disk/disk_scan.h"
#include "agent/disk/full_disk_history.h"
#include "agent/disk/work_folders.h"
#include "agent/jobs/supervisors.h"
#include "base/os/system.h"
#include "core/model/orders.h"

namespace inspan::agent {

// The reclaimer for all of the node's disks. It is called on the event loop, and one scan at a time runs on its own
// thread.
class DiskReclaimer {
 public:
  struct Handlers {
    std::function<bool()> needs_cache;  // Whether any attempt may yet read the cache of uploads.
    std::function<void(FolderRemoval)> on_removal;
    std::function<DeliveryState(const AttemptKey&)> delivery_of;
    std::function<void(const AttemptKey&, const std::string& cause)> abandon_outputs;
  };

  DiskReclaimer(net::Loop& loop, const std::string& data_folder, Supervisors& supervisors, WorkFolders& folders,
                Handlers handlers);

  // Starts a scan if one is due. Call it about once a second. A disk with ample space is scanned only if finished jobs'
  // folders may be over their cap.
  void update(const std::vector<DiskReading>& disks);

  // These two methods explain a job's failure by a full disk. If one of the disks is full, `examine` allows time for a
  // scan before it calls `then`.
  void examine(const std::vector<DiskReading>& disks, net::Callback then);
  void amend_exit_status(const AttemptKey& key, Progress& progress) const {
    full_disk_history_.amend_exit_status(key, progress);
  }

 private:
  struct DiskState {
    policy::DiskLevel level = policy::DiskLevel::ample;
    os::Steady::time_point next_scan;
    policy::FreeSpaceHistory free_room;
    std::map<AttemptKey, JobHistory> jobs;
  };

  void start_due_scans(const std::vector<DiskReading>& disks);
  DiskScan prepare_scan(const DiskReading& reading, const DiskState& watched) const;
  void record_fillers(const DiskScan& scan);
  void reclaim(const DiskScan& scan);
  void remove_folder(const KeptFolder& folder, Bytes size, const std::string& cause);
  void drop_outputs(const AttemptKey& key, const attempt::Folder& folder, const std::string& cause);
  void truncate_log(const AttemptKey& key, const std::string& log_folder);
  bool outruns_truncation(const AttemptKey& key) const;

  net::Loop& loop_;
  std::string cache_folder_;
  Supervisors& supervisors_;
  WorkFolders& folders_;
  Handlers handlers_;
  Ballast ballast_;
  bool is_busy_ = false;
  std::map<dev_t, DiskState> watched_;
  std::multimap<AttemptKey, os::Steady::time_point> truncations_;  // The truncations of logs in the last minute.
  Time killed_at_;  // When a job was last killed. The files that it has left must not count against another job.
  FullDiskHistory full_disk_history_;
  BlockingQueue scan_thread_;
};

}  // namespace inspan::agent
