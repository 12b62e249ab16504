#include "agent/disk/disk_scan.h"

#include <algorithm>
#include <utility>

#include "agent/attempt/temp_folder_path.h"
#include "agent/container/client.h"
#include "base/os/clock.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using policy::DiskHolding;
using policy::DiskUse;
using Kind = DiskHolding::Kind;

DiskUse droppable_log(const std::string& log_folder) {
  const logs::Segments segments(log_folder);
  DiskUse sum;
  const std::int64_t end = droppable_end(segments);
  for (const std::int64_t start : segments.starts()) {
    if (start < end) sum += {Bytes{os::file_size(segments.path(start)).value_or(0)}, 1};
  }
  return sum;
}

// Returns the size of what a container has written outside its mounts.
DiskUse writable_layer(const attempt::Record& record) {
  const auto details = container::call(
      *record.engine,
      {.path = fmt::format("containers/{}/json", record.container), .query = {{"size", "1"}}, .timeout = 20s});
  return {Bytes{container::number_at(details.value_or(nullptr), "/SizeRw")}};
}

}  // namespace

std::int64_t droppable_end(const logs::Segments& segments) {
  const std::vector<std::int64_t> starts = segments.starts();
  return starts.empty() ? 0 : starts.back();
}

void DiskScan::add(DiskHolding holding, HoldingSource source) {
  holdings.push_back(std::move(holding));
  sources.push_back(std::move(source));
}

void DiskScan::add_folder(const KeptFolder& folder, const TreeUsage& size) {
  if (size.device != reading.device) return;
  add({folder.may_be_resumed ? Kind::environment : Kind::folder, folder.user, size.use, size.recent,
       os::trusted_now() - folder.ended_at},
      {folder});
}

DiskUse DiskScan::stray_writes_of(Attempt& own, const std::string& work_folder) const {
  own.writer.own_folders = {work_folder, own.temp_folder, own.folder.path};
  own.writer.known_folders.merge(own.history.folders);
  const DiskUse found = measure_stray_writes(own.writer, reading.device);
  own.history.folders = own.writer.known_folders;
  return found;
}

// Returns an upper bound on what a job has written lately. A large file counts as new once a byte is added to it. But a
// job cannot have written more than its growth since it was first measured, plus what the disk had lost before then.
DiskUse DiskScan::most_written(const DiskUse& use, JobHistory& history) const {
  const DiskUse free = policy::free_of(reading.disk);
  if (!history.first || reading.at - history.first->at > 10min) {
    history.first = {reading.at, use, free};
    return use;
  }
  DiskUse most = use - history.first->use;
  return most += drop.lost - (history.first->free - free);
}

void DiskScan::add_attempt(std::size_t position) {
  Attempt& own = attempts[position];
  KeptFolder folder = kept_folder_of(own.record, own.key);
  if (!folder.path.empty()) folder.path = actual_folder(folder);
  own.temp_folder = attempt::actual_temp_folder(own.record, own.writer.supervisor);
  const TreeUsage files = measure_tree(own.folder.path, drop.since);
  const bool has_files_here = files.device == reading.device;
  const DiskUse log =
      has_files_here && (own.is_over || !own.outruns_truncation) ? droppable_log(own.folder.log()) : DiskUse();
  add({Kind::log, folder.user, log}, {{}, position});
  if (own.delivery != DeliveryState::none && has_files_here) {
    add({own.delivery == DeliveryState::refused ? Kind::refused_outputs : Kind::outputs, folder.user,
         measure_tree(own.folder.outputs()).use},
        {{}, position});
  }
  const TreeUsage work = measure_tree(folder.path, drop.since);
  if (own.is_over) {
    const DiskUse stray = own.writer.written ? stray_writes_of(own, folder.path) : DiskUse();
    add({Kind::stray, folder.user, stray, stray}, {{}, position});
    return add_folder(folder, work);
  }

  DiskUse elsewhere = stray_writes_of(own, folder.path);
  if (own.record.engine && std::ranges::count(reading.disk.uses, "engine") > 0) elsewhere += writable_layer(own.record);
  DiskHolding job{Kind::job, folder.user, elsewhere, elsewhere};
  for (const TreeUsage& part : {files, work, measure_tree(own.temp_folder, drop.since)}) {
    if (part.device != reading.device) continue;
    job.use += part.use;
    job.recent += part.recent;
  }
  job.use = job.use - log;
  job.recent = policy::least_of(job.recent - log, most_written(job.use, own.history));
  if (own.is_saving) job.recent = {};
  add(std::move(job), {{}, position});
}

void DiskScan::measure() {
  for (WorkFolders::Kept& each : kept) {
    // A folder is measured only once, unless its job was running during the latest drop in free space.
    if (!each.size || each.folder.ended_at >= drop.since) each.size = measure_tree(each.folder.path, drop.since);
    add_folder(each.folder, *each.size);
    each.size->recent = {};
  }
  was_ample = policy::level_of(reading.disk, true) == policy::DiskLevel::ample;
  if (!was_ample) {
    for (std::size_t position = 0; position < attempts.size(); ++position) add_attempt(position);
    if (const TreeUsage size = measure_tree(cache); size.device == reading.device)
      add({.kind = Kind::cache, .use = size.use}, {});
  }
  fillers = policy::fillers_among(reading.disk, holdings, drop.lost);
  // Space that was freed during the scan counts. Space that was taken does not, since whoever took it may not have been
  // measured.
  const Result<DiskReading> later = read_disk(reading.disk.path);
  if (!later) return;
  reading.disk.free_bytes = std::max(reading.disk.free_bytes, later->disk.free_bytes);
  reading.disk.free_inodes = std::max(reading.disk.free_inodes, later->disk.free_inodes);
  to_delete = policy::to_reclaim(reading.disk, holdings, drop.lost);
  is_for_cap = to_delete.empty();
  if (is_for_cap) to_delete = policy::over_cap(reading.disk, holdings);
}

}  // namespace inspan::agent
