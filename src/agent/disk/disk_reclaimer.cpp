#include "agent/disk/disk_reclaimer.h"

#include <algorithm>
#include <utility>

#include "agent/jobs/watchdog.h"
#include "base/os/log.h"
#include "base/text/text.h"
#include "protocol/logs/segments.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using policy::DiskHolding;
using policy::DiskLevel;
using Kind = DiskHolding::Kind;

constexpr Duration kCapInterval = 1min;
constexpr Duration kTimeToMeasure = 2s;
constexpr Duration kTruncationWindow = 1min;
constexpr std::size_t kMaxTruncations = 2;

}  // namespace

DiskReclaimer::DiskReclaimer(net::Loop& loop, const std::string& data_folder, Supervisors& supervisors,
                             WorkFolders& folders, Handlers handlers)
    : loop_(loop),
      cache_folder_(data_folder + "/cache"),
      supervisors_(supervisors),
      folders_(folders),
      handlers_(std::move(handlers)),
      ballast_(folders.disk(), data_folder),
      scan_thread_(loop) {}

void DiskReclaimer::update(const std::vector<DiskReading>& disks) {
  start_due_scans(disks);
  const auto log_waits = [](const LocalAttempt* attempt) { return attempt->progress.log_is_stuck; };
  for (const DiskReading& reading : disks) {
    if (std::ranges::count(reading.disk.uses, "data") > 0)
      ballast_.update(reading.disk, std::ranges::any_of(supervisors_.live(), log_waits));
  }
}

void DiskReclaimer::start_due_scans(const std::vector<DiskReading>& disks) {
  const auto now = os::Steady::now();
  std::erase_if(truncations_, [&](const auto& truncation) { return now - truncation.second > kTruncationWindow; });
  for (const DiskReading& reading : disks) {
    DiskState& watched = watched_[reading.device];
    watched.free_room.add(reading.at, reading.disk);
    const DiskLevel level = policy::level_of(reading.disk, true);
    if (level == DiskLevel::full)
      full_disk_history_.on_full(reading.disk, watched.free_room.latest_drop(reading.disk).lost.bytes);
    if (level == DiskLevel::ample) watched.jobs.clear();
    if (is_busy_) continue;
    const bool is_due = std::exchange(watched.level, level) < level || now >= watched.next_scan;
    const std::size_t kept = folders_.kept().size();
    if (!is_due || (level == DiskLevel::ample && (kept == 0 || !policy::may_be_over_cap(reading.disk, kept)))) continue;
    is_busy_ = true;
    folders_.after_pending_work([this, reading, level] {
      scan_thread_.run(
          [scan = prepare_scan(reading, watched_[reading.device])]() mutable {
            scan.measure();
            return std::move(scan);
          },
          [this, level, began = os::Steady::now()](const DiskScan& scan) {
            if (!scan.was_ample) record_fillers(scan);
            reclaim(scan);
            // A disk that stays low spends at most a tenth of its time in scans that free nothing.
            const auto ended = os::Steady::now();
            auto& next = watched_[scan.reading.device].next_scan =
                scan.to_delete.empty() ? ended + (ended - began) * 9 : ended;
            if (level == DiskLevel::ample) next += kCapInterval;
            is_busy_ = false;
          });
    });
  }
}

void DiskReclaimer::examine(const std::vector<DiskReading>& disks, net::Callback then) {
  const auto is_full = [](const DiskReading& reading) {
    return policy::level_of(reading.disk, true) == DiskLevel::full;
  };
  if (std::ranges::none_of(disks, is_full)) return then();
  start_due_scans(disks);
  loop_.after(kTimeToMeasure, std::move(then));
}

// Gathers, on the event loop, all that a scan needs to know of the node's folders and attempts.
DiskScan DiskReclaimer::prepare_scan(const DiskReading& reading, const DiskState& watched) const {
  DiskScan scan;
  scan.reading = reading;
  scan.drop = watched.free_room.latest_drop(reading.disk);
  scan.cache = handlers_.needs_cache() ? "" : cache_folder_;
  scan.kept.reserve(folders_.kept().size());
  for (const auto& [path, kept] : folders_.kept()) scan.kept.push_back(kept);
  for (const LocalAttempt* attempt : supervisors_.all()) {
    if (attempt->record.pod) continue;
    const Progress& progress = attempt->progress;
    const std::optional<ExitStatus>& ending = progress.ending ? progress.ending : progress.exit;
    const bool has_job_ended = supervisors_.has_job_ended(attempt->key);
    const std::vector<pid_t> processes = !ending || has_job_ended ? live_processes(*attempt) : std::vector<pid_t>();
    WritingJob writer{.processes = ending ? std::vector<pid_t>() : processes,
                      .supervisor = attempt->supervisor,
                      .since = std::max({scan.drop.since, progress.started_at.value_or(os::now()), killed_at_}),
                      .written = ending ? ending->written : std::nullopt};
    if (writer.written) writer.known_folders.insert(progress.folder);
    // A killed job's supervisor cannot finish on a full disk, so the deletion of its folder must not wait for that.
    const bool is_over = progress.ending || supervisors_.is_killed_over_disk(attempt->key);
    const bool is_saving = has_job_ended && !processes.empty();
    const auto history = watched.jobs.find(attempt->key);
    scan.attempts.push_back({attempt->key, attempt->folder, attempt->record, std::move(writer),
                             history == watched.jobs.end() ? JobHistory() : history->second,
                             handlers_.delivery_of(attempt->key), is_over, outruns_truncation(attempt->key),
                             is_saving});
  }
  return scan;
}

void DiskReclaimer::record_fillers(const DiskScan& scan) {
  const std::vector<bool> are_largest = policy::of_largest_user(scan.reading.disk, scan.holdings);
  for (std::size_t position = 0; position < scan.holdings.size(); ++position) {
    const DiskHolding& holding = scan.holdings[position];
    const DiskScan::HoldingSource& source = scan.sources[position];
    if (holding.kind == Kind::cache) continue;
    const bool is_folder = holding.kind == Kind::folder || holding.kind == Kind::environment;
    const AttemptKey& key = is_folder ? source.folder.key : scan.attempts[source.attempt].key;
    using enum FullDiskHistory::Involvement;
    if (scan.fillers[position]) {
      full_disk_history_.on_measured(key, are_largest[position] ? filler : bystander);
    } else if (!is_folder && !scan.attempts[source.attempt].writer.processes.empty()) {
      full_disk_history_.on_measured(key, bystander);
    }
  }
}

// Deletes, truncates or kills what the scan has chosen.
void DiskReclaimer::reclaim(const DiskScan& scan) {
  for (const WorkFolders::Kept& kept : scan.kept) folders_.set_size(kept.folder, *kept.size);
  std::map<AttemptKey, JobHistory>& histories = watched_[scan.reading.device].jobs;
  histories.clear();
  for (const DiskScan::Attempt& attempt : scan.attempts) histories[attempt.key] = attempt.history;
  const NodeDisk& disk = scan.reading.disk;
  const bool by_inodes = policy::lacks_inodes(disk);
  const std::string shortage = fmt::format("the disk was running out of {}", by_inodes ? "inodes" : "room");
  for (const std::size_t position : scan.to_delete) {
    const DiskHolding& holding = scan.holdings[position];
    const DiskScan::HoldingSource& source = scan.sources[position];
    switch (holding.kind) {
      case Kind::cache:
        if (!handlers_.needs_cache()) folders_.discard(cache_folder_);
        break;
      case Kind::folder:
      case Kind::environment:
        remove_folder(source.folder, holding.use.bytes,
                      scan.is_for_cap ? "finished jobs' folders took over half of the disk" : shortage);
        break;
      case Kind::refused_outputs:
      case Kind::outputs:
        drop_outputs(scan.attempts[source.attempt].key, scan.attempts[source.attempt].folder, shortage);
        break;
      case Kind::log:
        truncate_log(scan.attempts[source.attempt].key, scan.attempts[source.attempt].folder.log());
        break;
      case Kind::stray:
        break;
      case Kind::job: {
        const DiskScan::Attempt& offender = scan.attempts[source.attempt];
        killed_at_ = os::now() + kTimeToMeasure;
        supervisors_.kill_over_disk(
            offender.key,
            fmt::format("killed for filling its node's disk: it had {} on {}, which has {} in all",
                        by_inodes ? counted(holding.use.inodes, "file") : to_text(holding.use.bytes), disk.path,
                        by_inodes ? counted(*disk.total_inodes, "inode") : to_text(disk.total_bytes)));
        if (!offender.temp_folder.empty()) folders_.remove({.path = offender.temp_folder});
        break;
      }
    }
  }
}

void DiskReclaimer::remove_folder(const KeptFolder& folder, Bytes size, const std::string& cause) {
  folders_.remove(folder, [this, removal = FolderRemoval{folder.key.run, folder.project, folder.run, folder.path, size,
                                                         cause}](bool is_gone) {
    if (!is_gone) return;
    log::warn("{} ({}) was deleted, since {}", removal.path, to_text(removal.size), removal.cause);
    handlers_.on_removal(removal);
  });
}

void DiskReclaimer::drop_outputs(const AttemptKey& key, const attempt::Folder& folder, const std::string& cause) {
  if (handlers_.delivery_of(key) == DeliveryState::none) return;
  log::warn("the outputs of attempt {} are dropped, since {}", to_text(key), cause);
  handlers_.abandon_outputs(key, "on its node, " + cause);
  scan_thread_.post([path = folder.outputs()] { std::ignore = os::remove_tree(path); });
}

void DiskReclaimer::truncate_log(const AttemptKey& key, const std::string& log_folder) {
  log::warn("the disk is full, so output of attempt {} that the server has not taken is dropped", to_text(key));
  truncations_.emplace(key, os::Steady::now());
  supervisors_.add_notice(key,
                          "part of its output was dropped, since it filled its node's disk before the server took it");
  scan_thread_.post([segments = logs::Segments(log_folder)] { segments.drop_before(droppable_end(segments)); });
}

// Returns whether the job's log grows faster than truncation frees space.
bool DiskReclaimer::outruns_truncation(const AttemptKey& key) const {
  return truncations_.count(key) >= kMaxTruncations;
}

}  // namespace inspan::agent
