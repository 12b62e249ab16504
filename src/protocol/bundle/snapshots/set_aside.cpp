#include "protocol/bundle/snapshots/set_aside.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/json/codec.h"
#include "base/os/file.h"
#include "protocol/bundle/snapshots/file_formats.h"
#include "protocol/bundle/snapshots/partial_saves.h"
#include "protocol/bundle/snapshots/survey.h"

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;

// Returns the checkpoint's real path, unless it is missing or in storage that inspan has made.
std::optional<std::filesystem::path> checkpoint_of_user(const SnapshotRequest& request) {
  std::error_code code;
  std::filesystem::path real = std::filesystem::canonical(request.checkpoint.value_or(""), code);
  return code || request.scratch.holds(real) ? std::nullopt : std::optional(std::move(real));
}

std::string marks_path(const std::filesystem::path& checkpoint, int job) {
  return checkpoint.parent_path() / fmt::format(".{}.torn-{}", checkpoint.filename().string(), job);
}

class Tidier {
 public:
  Tidier(const TidyRequest& request, const std::vector<Entry>& saved, SnapshotListing listing)
      : request_(request), listing_(std::move(listing)) {
    for (const Entry& entry : saved) saved_[entry.path] = entry;
  }

  // Returns the names of the files and folders to move.
  std::set<std::string, PathOrder> half_save() {
    // On a shared disk, one job's search will do for the gang.
    const bool searches = request_.snapshot.job == 0;
    std::erase_if(listing_.unfinished,
                  [&](const auto& file) { return !is_suspect(listing_.found.at(file.first).entry); });
    for (const auto& [name, found] : listing_.found) {
      if (searches && is_suspect(found.entry) && is_truncated(found.source, found.entry.size))
        listing_.unfinished[name] = Doubt::torn;
    }
    std::set<std::string, PathOrder> names;
    std::optional<Time> overwritten_at;
    for (const auto& [name, doubt] : listing_.unfinished) {
      // Half a line is better than none of the lines before it.
      if (has_name_of_log(name) && !saved_.contains(name)) continue;
      names.insert(name);
      if (saved_.contains(name) && !has_name_of_log(name))
        overwritten_at = std::max(overwritten_at.value_or(Time()), time_at(listing_.found.at(name).entry.time));
    }
    // An older version of one file must not be loaded with a newer version of the others.
    for (const auto& [name, found] : listing_.found) {
      if (overwritten_at && is_suspect(found.entry) && listing_.is_state(found.entry) && saved_.contains(name) &&
          time_at(found.entry.time) <= *overwritten_at + 30s)
        names.insert(name);
    }
    const auto origin_of = [&](const Entry& entry) {
      return is_suspect(entry) ? FileOrigin::written : FileOrigin::saved;
    };
    for (const std::string& folder : searches ? partial_saves(listing_, origin_of) : std::vector<std::string>()) {
      if (is_of_earlier_attempt(listing_.found.at(folder).entry) && !saved_.contains(folder)) names.insert(folder);
    }
    return names;
  }

  const SnapshotListing& listing() const { return listing_; }

 private:
  bool is_of_earlier_attempt(const Entry& entry) const {
    return time_at(entry.time) >= request_.from && time_at(entry.time) <= request_.until;
  }

  bool is_suspect(const Entry& entry) const {
    const auto saved = saved_.find(entry.path);
    return entry.kind == Kind::file && is_of_earlier_attempt(entry) &&
           (saved == saved_.end() || saved->second.size != entry.size || saved->second.time != entry.time);
  }

  const TidyRequest& request_;
  SnapshotListing listing_;
  std::map<std::string, Entry> saved_;
};

// Returns the notice for the user, or an empty string if nothing was moved.
Result<std::string> tidy(Wire& wire, const TidyRequest& request, const std::vector<Entry>& saved) {
  const std::optional<std::filesystem::path> checkpoint = checkpoint_of_user(request.snapshot);
  if (!checkpoint) return "";
  SnapshotRequest wanted = request.snapshot;
  const std::string marks = marks_path(*checkpoint, wanted.job);
  wanted.suspicions = os::read_file(marks)
                          .and_then([](const std::string& text) { return json::decode<std::vector<Suspicion>>(text); })
                          .value_or(std::vector<Suspicion>());
  INSPAN_TRY(listing, list_for_snapshot(wire, wanted));
  Tidier tidier(request, saved, std::move(listing));
  const std::filesystem::path aside = fmt::format("{}.torn/before-attempt-{}", checkpoint->string(), request.attempt);
  std::vector<std::string> moved;
  for (const std::string& name : tidier.half_save()) {
    const std::filesystem::path target =
        aside / rebase_path(name, tidier.listing().checkpoint, checkpoint->filename().string());
    const std::string& source = tidier.listing().found.at(name).source;
    // What was inside a folder has gone with it.
    if (!os::exists(source)) continue;
    std::error_code code;
    std::filesystem::create_directories(target.parent_path(), code);
    // An earlier run may have left a file of that name.
    const std::string free = os::exists(target)
                                 ? fmt::format("{}.{}", target.string(), request.until.time_since_epoch().count())
                                 : target.string();
    const std::string real = name == tidier.listing().checkpoint ? checkpoint->string() : source;
    if (std::rename(real.c_str(), free.c_str()) == 0) moved.push_back(source);
  }
  ::unlink(marks.c_str());
  if (moved.empty()) return "";
  return fmt::format("an earlier attempt had not finished saving {}{}, which is now in {}; delete that when you like",
                     in_quotes(moved.front()), moved.size() > 1 ? fmt::format(" (with {} more)", moved.size() - 1) : "",
                     in_quotes(aside.string()));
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
