#include "protocol/bundle/snapshots/set_aside.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <thread>
#include <utility>

#include "base/json/codec.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/bundle/snapshots/file_formats.h"
#include "protocol/bundle/snapshots/partial_saves.h"
#include "protocol/bundle/snapshots/survey.h"

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;
using Names = std::set<std::string, PathOrder>;

constexpr Duration kTimeToShowLife = 5s;

// Returns the checkpoint's real path, unless it is missing or in storage that inspan has made.
std::optional<std::filesystem::path> checkpoint_of_user(const SnapshotRequest& request) {
  std::error_code code;
  std::filesystem::path real = std::filesystem::canonical(request.checkpoint.value_or(""), code);
  return code || request.scratch.holds(real) ? std::nullopt : std::optional(std::move(real));
}

std::string marks_path(const std::filesystem::path& checkpoint, int job) {
  return checkpoint.parent_path() / fmt::format(".{}.torn-{}", checkpoint.filename().string(), job);
}

// Finds half of a save in a listing, whose unfinished files are those that the last attempt has marked.
class HalfSaveFinder {
 public:
  HalfSaveFinder(const TidyRequest& request, const std::vector<Entry>& saved, SnapshotListing& listing)
      : request_(request), listing_(listing) {
    for (const Entry& entry : saved) saved_[entry.path] = entry;
    std::erase_if(listing_.unfinished,
                  [&](const auto& file) { return !is_suspect(listing_.found.at(file.first).entry); });
    for (const auto& [name, doubt] : listing_.unfinished) marked_.insert(name);
  }

  // Returns the names of the files and folders to move.
  Names find() {
    // On a shared disk, one job's search will do for the gang.
    const bool searches = request_.snapshot.job == 0;
    for (const auto& [name, found] : listing_.found) {
      if (searches && is_suspect(found.entry) && is_truncated(found.source, found.entry.size))
        listing_.unfinished[name] = Doubt::torn;
    }
    Names names = torn_files();
    const auto origin_of = [&](const Entry& entry) {
      return is_suspect(entry) ? FileOrigin::written : FileOrigin::saved;
    };
    for (const std::string& folder : searches ? partial_saves(listing_, origin_of) : std::vector<std::string>()) {
      // Folders that have only a number may as well belong to the elements of an array.
      const bool is_step = base_name(folder).find_first_not_of("0123456789") != std::string_view::npos;
      if ((is_step || has_mark(folder)) && !saved_.contains(folder) && is_of_earlier_attempt(folder))
        names.insert(folder);
    }
    return names;
  }

  bool has_mark(const std::string& name) const {
    const auto first = marked_.lower_bound(name);
    return first != marked_.end() && is_at_or_within(*first, name);
  }

 private:
  Names torn_files() const {
    Names names;
    std::optional<Time> overwritten_at;
    for (const auto& [name, doubt] : listing_.unfinished) {
      // Half a line is better than none of the lines before it.
      if (has_name_of_log(name) && !saved_.contains(name)) continue;
      names.insert(name);
      if (saved_.contains(name) && !has_name_of_log(name))
        overwritten_at = std::max(overwritten_at.value_or(Time()), time_at(listing_.found.at(name).entry.time));
    }
    // An older version of one file must not be loaded with a newer version of those beside it.
    std::set<std::string_view> folders;
    for (const auto& [name, doubt] : listing_.unfinished) folders.insert(folder_of(name));
    for (const auto& [name, found] : listing_.found) {
      if (overwritten_at && is_suspect(found.entry) && listing_.is_state(found.entry) && saved_.contains(name) &&
          folders.contains(folder_of(name)) && time_at(found.entry.time) <= *overwritten_at + 30s)
        names.insert(name);
    }
    return names;
  }

  bool is_in_time(const Entry& entry) const {
    return time_at(entry.time) >= request_.from && time_at(entry.time) <= request_.until;
  }

  bool is_of_earlier_attempt(const std::string& folder) const {
    for (auto each = listing_.found.find(folder); each != listing_.found.end() && is_at_or_within(each->first, folder);
         ++each) {
      if (!is_in_time(each->second.entry)) return false;
    }
    return true;
  }

  bool is_suspect(const Entry& entry) const {
    const auto saved = saved_.find(entry.path);
    return entry.kind == Kind::file && is_in_time(entry) &&
           (saved == saved_.end() || saved->second.size != entry.size || saved->second.time != entry.time);
  }

  const TidyRequest& request_;
  SnapshotListing& listing_;
  std::map<std::string, Entry> saved_;
  Names marked_;
};

// Returns the files and folders to move, each with its path in the checkpoint's parent and its path on the disk.
Result<std::map<std::string, std::string>> find_half_save(Wire& wire, const TidyRequest& request,
                                                          const std::vector<Entry>& saved,
                                                          const std::filesystem::path& checkpoint) {
  SnapshotRequest wanted = request.snapshot;
  wanted.suspicions = os::read_file(marks_path(checkpoint, wanted.job))
                          .and_then([](const std::string& text) { return json::decode<std::vector<Suspicion>>(text); })
                          .value_or(std::vector<Suspicion>());
  for (bool has_waited = false;; has_waited = true) {
    INSPAN_TRY(listing, list_for_snapshot(wire, wanted));
    HalfSaveFinder finder(request, saved, listing);
    const Names names = finder.find();
    const auto is_sure = [&](const std::string& name) { return finder.has_mark(name); };
    if (has_waited || std::ranges::all_of(names, is_sure)) {
      std::map<std::string, std::string> paths;
      for (const std::string& name : names) {
        const std::string path = rebase_path(name, listing.checkpoint, checkpoint.filename().string());
        paths[path] = checkpoint.parent_path() / path;
      }
      return paths;
    }
    // What has no mark may be another run's save that is going on, and then it changes.
    for (const auto end = os::Steady::now() + kTimeToShowLife; os::Steady::now() < end;
         std::this_thread::sleep_for(100ms))
      INSPAN_CHECK(wire.show_progress());
  }
}

// Returns the notice for the user, or an empty string if nothing was moved.
Result<std::string> tidy(Wire& wire, const TidyRequest& request, const std::vector<Entry>& saved) {
  const std::optional<std::filesystem::path> checkpoint = checkpoint_of_user(request.snapshot);
  if (!checkpoint) return "";
  INSPAN_TRY(paths, find_half_save(wire, request, saved, *checkpoint));
  const std::string aside = fmt::format("{}.torn/before-attempt-{}", checkpoint->string(), request.attempt);
  std::vector<std::string> moved;
  for (const auto& [path, source] : paths) {
    // What was inside a folder has gone with it.
    if (!os::exists(source)) continue;
    std::string target = path_in(aside, path);
    std::error_code code;
    std::filesystem::create_directories(os::parent_of(target), code);
    // An earlier run may have left a file of that name.
    if (os::exists(target)) target += fmt::format(".{}", request.until.time_since_epoch().count());
    if (std::rename(source.c_str(), target.c_str()) == 0) moved.push_back(path);
  }
  ::unlink(marks_path(*checkpoint, request.snapshot.job).c_str());
  if (moved.empty()) return "";
  return fmt::format("an earlier attempt had not finished saving {}{}, which is now in {}; delete that when you like",
                     in_quotes(moved.front()), moved.size() > 1 ? fmt::format(" (with {} more)", moved.size() - 1) : "",
                     in_quotes(aside));
}

}  // namespace

void mark_torn_files(const SnapshotRequest& request, const SnapshotListing& listing,
                     const std::vector<std::string>& names) {
  const std::optional<std::filesystem::path> checkpoint = checkpoint_of_user(request);
  if (!checkpoint || names.empty()) return;
  std::vector<Suspicion> marks;
  for (const std::string& name : names) {
    const FileListing::FoundEntry& found = listing.found.at(name);
    std::error_code code;
    const std::string real = std::filesystem::canonical(found.source, code);
    if (!code) marks.push_back({real, time_at(found.entry.time), time_at(found.entry.time)});
  }
  std::ignore =
      os::replace_file(marks_path(*checkpoint, request.job), json::encode(marks), os::Durability::process_crash);
}

Result<> set_aside_half_save(Wire& wire, const TidyRequest& request) {
  INSPAN_TRY(saved, receive_entries(wire));
  // A checkpoint that cannot be listed is left as it is, for the job to judge.
  return wire.send(MessageType::end, tidy(wire, request, saved).value_or(""));
}

}  // namespace inspan::bundle
