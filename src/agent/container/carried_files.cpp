#include "agent/container/carried_files.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <utility>

#include "agent/attempt/earlier_folders.h"
#include "protocol/bundle/manifest.h"
#include "protocol/session/sockets.h"

namespace inspan::container {
namespace {

constexpr const char* kCarriedName = "/carried";
constexpr const char* kMovedName = "/moved";
constexpr const char* kCopiedName = "/copied";
// The attempt's end waits for the copy, and so may another run. What is not copied by then is downloaded.
constexpr Duration kMaxCopyTime = std::chrono::seconds(20);

std::string normal_path(const std::string& working_dir, const std::string& path) {
  const std::filesystem::path normal = (std::filesystem::path(working_dir) / path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

// The image's user is not known outside the container, so a mirror's folders are open to all. The folder `carried`
// keeps other accounts out.
bool make_open_folder(const std::string& folder) {
  return os::make_folder(folder) && ::chmod(folder.c_str(), 0777) == 0;
}

// Returns the checkpoint and the outputs, but for those that outlast the container anyway.
std::map<std::string, std::string> paths_to_carry(const attempt::Job& job, const Layout& layout) {
  const std::string& start = layout.probe.working_dir;
  const bool start_lasts = start == fmt::format("{}/run", init::kWritableFolder) &&
                           std::ranges::count(layout.spec.mounts, init::kWritableFolder, &Mount::target) > 0;
  std::map<std::string, std::string> paths;
  const auto add = [&](const std::string& given) {
    const std::string path = normal_path(start, given);
    const auto is_in = [&](const std::string& top) { return bundle::is_at_or_within(path, normal_path("/", top)); };
    if (path == "/" || std::ranges::any_of(layout.probe.volumes, is_in)) return;
    if (!start_lasts || given.starts_with('/') || !is_in(start)) paths.emplace(path, given);
  };
  if (job.checkpoint) add(job.checkpoint->path);
  std::ranges::for_each(job.outputs, add);
  return paths;
}

// Has the container replace a mirror's contents, with the job's rights.
void fill_mirror(const InitLink& link, bundle::MirrorRequest request) {
  auto ends = session::socket_pair();
  if (!ends || !link.send({.copy = std::move(request)}, ends->second)) return;
  ends->second.close();
  pollfd helper{ends->first.get(), POLLIN, 0};
  ::poll(&helper, 1, static_cast<int>(kMaxCopyTime.count()));
}

}  // namespace

CarriedFiles::CarriedFiles(const attempt::Record& record, const attempt::Job& job, Layout& layout) {
  if (job.is_environment || (!record.may_restart && job.saved.own.empty() && job.saved.peers.empty())) return;
  paths_ = paths_to_carry(job, layout);
  if (paths_.empty()) return;
  if (!record.may_restart) paths_.clear();
  for (const std::string& volume : layout.probe.volumes) volumes_.push_back(normal_path("/", volume));

  const std::string folder = node_folder_of(job) + kCarriedName;
  if (!os::make_folder(node_folder_of(job)) || !os::make_folder(folder)) return;
  const std::string copied = folder + kCopiedName;
  earlier_folders_ = attempt::earlier_work_folders(job);
  for (const std::string& earlier : earlier_folders_) {
    if (std::rename((earlier + kCarriedName + kCopiedName).c_str(), copied.c_str()) == 0) break;
  }
  if (!make_open_folder(copied)) return;
  folder_ = folder;
  layout.spec.mounts.push_back({copied, init::kCopiedFolder});
}

void CarriedFiles::move_in(const InitLink& link, const Layout& layout) {
  for (const Mount& mount : layout.spec.mounts) mount_points_.push_back(normal_path("/", mount.target));
  if (!folder_.empty()) layer_ = WritableLayer::of(link.pid());
  for (const std::string& earlier : earlier_folders_) {
    if (!layer_ || layer_->move_in(earlier + kCarriedName + kMovedName, init::kMovedFolder)) return;
  }
}

void CarriedFiles::drop_unused(const InitLink& link) const {
  if (folder_.empty() || earlier_folders_.empty()) return;
  for (const char* mirror : {init::kMovedFolder, init::kCopiedFolder}) fill_mirror(link, {.mirror = mirror});
}

bool CarriedFiles::move_out(const std::string& path) const {
  // The layer has only an empty folder in the place of a mount.
  const auto is_inside = [&](const std::string& mount_point) { return bundle::is_at_or_within(mount_point, path); };
  if (!layer_ || std::ranges::any_of(mount_points_, is_inside)) return false;
  std::string target = folder_ + kMovedName;
  for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
    if (!make_open_folder(target)) return false;
    target += "/" + name.string();
  }
  return layer_->move_out(path, target);
}

void CarriedFiles::take_out(const InitLink& link) const {
  if (folder_.empty()) return;
  // No path is moved into a folder that was moved, since the job may have left links there.
  std::vector<std::string> kept;
  bundle::MirrorRequest copy{.exceptions = volumes_, .mirror = init::kCopiedFolder};
  for (const auto& [path, given] : paths_) {
    if (std::ranges::any_of(kept, std::bind_front(bundle::is_at_or_within, path))) continue;
    if (!move_out(path)) copy.paths.push_back(given);
    kept.push_back(path);
  }
  if (!copy.paths.empty()) fill_mirror(link, std::move(copy));
}

void CarriedFiles::tidy() const {
  if (folder_.empty()) return;
  for (const char* name : {kMovedName, kCopiedName, ""}) ::rmdir((folder_ + name).c_str());
}

}  // namespace inspan::container
