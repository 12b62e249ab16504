#include "protocol/bundle/snapshots/survey.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/os/file.h"
#include "protocol/bundle/snapshots/local_copy.h"

namespace inspan::bundle {
namespace {

namespace fs = std::filesystem;

class Surveyor {
 public:
  explicit Surveyor(const SurveyRequest& request) : request_(request) {}

  Result<Finding> look_at(const Entry& entry) {
    const bool is_top = top_.empty();
    if (is_top) top_ = entry.path;
    if (!blocked_.empty() && is_at_or_within(entry.path, blocked_)) return Finding::different;
    const std::string path = rebase_path(entry.path, top_, request_.path);
    struct stat status{};
    // As when it was saved, the named path may be a link, but no link inside it is followed.
    const bool is_there = (is_top && ::stat(path.c_str(), &status) == 0) || ::lstat(path.c_str(), &status) == 0;
    if (is_there && is_as_saved(path, status, entry)) return Finding::in_place;
    if (is_there && !is_ours(path)) {
      blocked_ = entry.path;
      return Finding::different;
    }
    if (is_there) INSPAN_CHECK(os::remove_tree(path));
    std::error_code code;
    if (is_top) fs::create_directories(fs::path(path).parent_path(), code);
    if (entry.kind == Kind::folder) return make_folder(path, entry);
    return entry.kind == Kind::file && move_from_earlier_folder(path, entry) ? Finding::in_place : Finding::wanted;
  }

 private:
  static bool is_as_saved(const std::string& path, const struct stat& status, const Entry& entry) {
    std::error_code code;
    if (entry.kind == Kind::link) return S_ISLNK(status.st_mode) && fs::read_symlink(path, code) == entry.target;
    return entry.kind == Kind::folder ? S_ISDIR(status.st_mode) : is_same_file(status, entry);
  }

  bool is_ours(const std::string& path) const {
    std::error_code code;
    const fs::path folder = fs::canonical(fs::absolute(path, code).parent_path(), code);
    return !code && request_.scratch.holds(folder / base_name(path));
  }

  static Result<Finding> make_folder(const std::string& path, const Entry& entry) {
    const std::string shown = in_quotes(path);
    // Another job of the gang may be making the same folder on a shared disk.
    if (::mkdir(path.c_str(), entry.mode | S_IRWXU) != 0 && errno != EEXIST) return os::system_failure("create", shown);
    return Finding::in_place;
  }

  bool move_from_earlier_folder(const std::string& path, const Entry& entry) const {
    const auto from_folder = [&](const std::string& folder) {
      return !path.starts_with('/') && move_from(folder, path_in(folder, path), path, entry);
    };
    const auto from_mirror = [&](const std::string& mirror) {
      return move_from(mirror, mirror + os::absolute(path), path, entry);
    };
    return std::ranges::any_of(request_.earlier_folders, from_folder) ||
           std::ranges::any_of(request_.mirrors, from_mirror);
  }

  bool move_from(const std::string& folder, const std::string& earlier, const std::string& path,
                 const Entry& entry) const {
    struct stat status{};
    if (::lstat(earlier.c_str(), &status) != 0 || !is_same_file(status, entry)) return false;
    // A path can lead out of that folder, to a file that is not inspan's to move.
    std::error_code code;
    if (!Scratch{.folders = {folder}}.holds(fs::canonical(earlier, code))) return false;
    if (std::rename(earlier.c_str(), path.c_str()) == 0) return true;
    // Elsewhere than in inspan's own storage, a copy that was cut short would stay for good.
    if (errno != EXDEV || !is_ours(path) || !copy_with_time(earlier, path)) return false;
    fs::remove(earlier, code);
    return true;
  }

  const SurveyRequest& request_;
  std::string top_;
  std::string blocked_;  // The latest entry whose place is taken, which leaves none for what is inside it.
};

}  // namespace

Result<std::vector<Entry>> receive_entries(Wire& wire) {
  std::vector<Entry> entries;
  while (true) {
    INSPAN_TRY(message, wire.receive());
    if (message.type == MessageType::end) return entries;
    std::string_view body = message.body;
    INSPAN_TRY(entry, take_entry(body));
    entries.push_back(std::move(entry));
  }
}

Result<> survey(Wire& wire, const SurveyRequest& request) {
  INSPAN_TRY(entries, receive_entries(wire));
  const auto heartbeat = wire.heartbeat();
  Surveyor surveyor(request);
  std::string findings;
  for (const Entry& entry : entries) {
    INSPAN_CHECK(heartbeat());
    INSPAN_TRY(finding, surveyor.look_at(entry));
    findings += static_cast<char>(finding);
  }
  return wire.send(MessageType::end, findings);
}

}  // namespace inspan::bundle
