// Frees space on the node's disks, both under disk pressure and when the server orders a run's folders purged, and
// tells the server what was deleted.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/disk/disk_reclaimer.h"
#include "agent/disk/removal_journal.h"
#include "agent/jobs/launch.h"

namespace inspan::agent {

// The owner of the DiskReclaimer, the RemovalJournal and the purges. The Agent calls it on the event loop, and no
// method blocks.
class DiskManager {
 public:
  struct Dependencies {
    const HostInfo& host;
    AgentSync& sync;
    BlockingQueue& data_disk;
    Supervisors& supervisors;
    WorkFolders& work_folders;
    std::function<bool()> has_starting_attempts;  // Whether any attempt has yet to be given to `supervisors`.
    std::function<DeliveryState(const AttemptKey&)> delivery_of;
    std::function<void(const AttemptKey&, const std::string& cause)> abandon_outputs;
    net::Callback on_change;  // Called when `sync` has something new to report.
  };

  DiskManager(net::Loop& loop, const std::string& data_folder, Dependencies dependencies);

  // Brings the journal of removals up to date. Call it once a second.
  void tick() { removals_.save(); }

  // Takes new readings of the disks, and reclaims space on those that are low.
  void on_readings(const std::vector<DiskReading>& disks) { reclaimer_.update(disks); }

  // Purges each run's folders once the node has none of the run's attempts left. An attempt that was replaced may have
  // to be killed first, so call this after every batch of orders, even one that names no run.
  void purge(const std::vector<RunId>& runs);

  // Returns the folders that hold the live jobs' TMPDIRs.
  std::set<std::string> temp_roots() const;

  DiskReclaimer& reclaimer() { return reclaimer_; }

 private:
  bool needs_cache() const;
  void start_due_purges();

  Dependencies dependencies_;
  RemovalJournal removals_;
  DiskReclaimer reclaimer_;
  std::map<RunId, bool> purges_;  // The runs whose folders must be purged, and whether each purge has begun.
  net::Timer purge_retry_timer_;
};

}  // namespace inspan::agent
