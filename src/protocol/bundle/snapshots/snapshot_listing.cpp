#include "protocol/bundle/snapshots/snapshot_listing.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <limits>
#include <set>
#include <thread>
#include <utility>

#include "base/os/system.h"
#include "protocol/bundle/snapshots/file_formats.h"
#include "protocol/bundle/snapshots/open_files.h"

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestSave = 30min;

Doubt doubt_of_long_open(std::string_view path) {
  return has_name_of_log(path) ? Doubt::growing : Doubt::lingering;
}

// Returns the request's suspicions and, while the job runs, one for each file that is open for writing.
std::vector<Suspicion> suspicions_for(const SnapshotRequest& request) {
  std::vector<Suspicion> suspicions = request.suspicions;
  for (const auto& [path, writer] : request.every ? files_being_written() : OpenFiles())
    suspicions.push_back({.path = path,
                          .doubt = writer.only_appends ? doubt_of_long_open(path) : Doubt::open,
                          .inode = static_cast<std::int64_t>(writer.inode)});
  return suspicions;
}

// A working folder has another path at each attempt, so a link within the tree at `top` is saved as a relative one.
void make_links_relative(FileListing& files, const std::string& top, const Scratch& scratch) {
  namespace fs = std::filesystem;
  std::error_code code;
  const std::string real_top = fs::canonical(top, code);
  if (code || !scratch.holds(real_top)) return;
  for (const auto& [name, found] : files.found()) {
    if (found.entry.kind != Kind::link || !is_at_or_within(found.entry.target, real_top)) continue;
    const fs::path folder = fs::canonical(os::parent_of(found.source), code);
    if (!code && is_at_or_within(folder.native(), real_top))
      files.retarget_link(name, fs::path(found.entry.target).lexically_relative(folder));
  }
}

void mark_unfinished(SnapshotListing& listing, const std::vector<Suspicion>& suspicions) {
  // Only a file with the right base name or inode is worth the calls that compare it with a suspicion's path.
  std::multimap<std::string_view, const Suspicion*> by_name;
  std::multimap<std::int64_t, const Suspicion*> by_inode;
  for (const Suspicion& suspicion : suspicions) {
    by_name.emplace(base_name(suspicion.path), &suspicion);
    by_inode.emplace(suspicion.inode, &suspicion);
  }
  for (const auto& [name, found] : listing.found) {
    if (found.entry.kind != Kind::file) continue;
    const Time written_at = time_at(found.entry.time);
    const auto inode = static_cast<std::int64_t>(found.inode);
    const auto try_each = [&, &own_name = name, &source = found.source](auto candidates) {
      for (auto [each, end] = candidates; each != end; ++each) {
        const Suspicion& suspicion = *each->second;
        std::error_code code;
        if (written_at < suspicion.from || written_at > suspicion.until.value_or(written_at)) continue;
        if (suspicion.path.empty() || std::filesystem::canonical(source, code) == suspicion.path ||
            (suspicion.inode == inode && std::filesystem::equivalent(source, suspicion.path, code)))
          listing.unfinished[own_name] = std::max(listing.unfinished[own_name], suspicion.doubt);
      }
    };
    try_each(by_name.equal_range(base_name(found.source)));
    try_each(by_name.equal_range(""));
    try_each(by_inode.equal_range(inode));
  }
  std::erase_if(listing.unfinished, [](const auto& entry) { return entry.second == Doubt::none; });
}

Result<SnapshotListing> list_once(Wire& wire, const SnapshotRequest& request) {
  SnapshotListing listing{.listed_at = os::now()};
  std::vector<std::string> paths = request.outputs;
  if (request.checkpoint) {
    listing.checkpoint = path_in(request.top, output_name(*request.checkpoint));
    paths.insert(paths.begin(), *request.checkpoint);
  }
  // The size limit is applied later, since the files that came from peers do not count.
  SizeTally tally = SizeTally::of_snapshot({std::numeric_limits<std::int64_t>::max()});
  FileListing files(tally, FileListing::Unreadable::lost, wire.heartbeat());
  for (const std::string& path : paths) {
    std::error_code code;
    if (std::filesystem::status(path, code).type() != std::filesystem::file_type::not_found)
      INSPAN_CHECK(files.add_tree(path, path_in(request.top, output_name(path))));
    make_links_relative(files, path, request.scratch);
    // What cannot be read would otherwise count as deleted.
    if (path == request.checkpoint && !files.losses().empty())
      return fail(ErrorKind::failed, "{}", files.losses().front());
  }
  INSPAN_CHECK(follow_links_to_scratch(files, request.scratch));
  listing.found = files.found();
  listing.notices = files.losses();
  std::ranges::copy(files.notices(), std::back_inserter(listing.notices));
  mark_unfinished(listing, suspicions_for(request));
  return listing;
}

// Lists each log that is still open as far as it has got, so that it survives the death of its node.
void take_in_growing_logs(SnapshotListing& listing) {
  std::erase_if(listing.unfinished, [&](const auto& unfinished) {
    const auto& [name, doubt] = unfinished;
    if (doubt != Doubt::growing) return false;
    FileListing::FoundEntry& found = listing.found.at(name);
    const std::optional<Bytes> finished = finished_part_of_log(found.source, found.entry.size);
    if (!finished) return false;
    if (std::exchange(found.entry.size, *finished) != *finished) listing.with_half_line.insert(name);
    listing.growing_logs.insert(name);
    return true;
  });
}

// Follows a checkpoint through its listings, and decides when it is at rest.
class RestWatch {
 public:
  explicit RestWatch(Duration every) : quiet_(std::clamp<Duration>(every / 10, 100ms, 5s)), patience_(log_age(every)) {}

  Duration waited() const { return std::chrono::floor<Duration>(os::Steady::now() - began_); }

  // Marks the files that have proved to be logs, and returns whether a snapshot may be taken of this listing.
  bool is_at_rest(SnapshotListing& listing) {
    std::set<std::string> open;
    for (const auto& [name, unfinished] : listing.unfinished) {
      if (unfinished == Doubt::open && listing.is_in_checkpoint(name)) open.insert(name);
    }
    if (!always_open_) always_open_ = open;
    std::erase_if(*always_open_, [&](const std::string& name) { return !open.contains(name); });
    if (is_saving(listing, open)) return false;
    if (waited() >= patience_) {
      for (const std::string& name : *always_open_) {
        listing.unfinished[name] = doubt_of_long_open(name);
        open.erase(name);
      }
    }
    // A job that never pauses gets the best snapshot that can be had.
    return waited() >= patience_ * 4 || (open.empty() && (waited() >= patience_ * 2 || is_quiet(listing)));
  }

 private:
  bool is_saving(const SnapshotListing& listing, const std::set<std::string>& open) {
    const auto now = os::Steady::now();
    bool is_growing = false;
    std::erase_if(sizes_, [&](const auto& entry) { return !open.contains(entry.first); });
    for (const std::string& name : open) {
      const Bytes size = listing.found.at(name).entry.size;
      Growth& growth = sizes_.try_emplace(name, Growth{size}).first->second;
      if (size - growth.size >= kGrowthOfSave) growth = {size, now + patience_};
      is_growing |= now < growth.counts_until;
    }
    return is_growing;
  }

  // A file system's clock may be ahead of this one, so a latest change that stays the same for long enough will do too.
  bool is_quiet(const SnapshotListing& listing) {
    Time latest;
    for (const auto& [name, found] : listing.found) {
      if (listing.is_in_checkpoint(name) && !listing.unfinished.contains(name) && !has_name_of_log(name))
        latest = std::max(latest, found.changed_at);
    }
    if (std::exchange(latest_change_, latest) != latest) seen_at_ = os::Steady::now();
    return listing.listed_at - latest >= quiet_ || os::Steady::now() - seen_at_ >= quiet_;
  }

  struct Growth {
    Bytes size;
    os::Steady::time_point counts_until;
  };

  Duration quiet_;  // The pause that is taken to end a save of several files.
  Duration patience_;
  os::Steady::time_point began_ = os::Steady::now();
  std::optional<std::set<std::string>> always_open_;
  std::map<std::string, Growth> sizes_;
  Time latest_change_;
  os::Steady::time_point seen_at_;
};

}  // namespace

bool SnapshotListing::is_state(const Entry& entry) const {
  return entry.kind == Kind::file && is_in_checkpoint(entry.path) && !unfinished.contains(entry.path) &&
         !has_name_of_log(entry.path);
}

const Entry* SnapshotListing::last_written() const {
  const Entry* last = nullptr;
  for (const auto& [name, file] : found) {
    if ((last == nullptr || file.entry.time > last->time) && is_state(file.entry)) last = &file.entry;
  }
  return last;
}

Duration log_age(Duration every) {
  return std::clamp<Duration>(every / 2, 1s, 30s);
}

Result<SnapshotListing> list_for_snapshot(Wire& wire, const SnapshotRequest& request) {
  if (!request.every) {
    INSPAN_TRY(listing, list_once(wire, request));
    take_in_growing_logs(listing);
    return std::move(listing);
  }
  for (RestWatch watch(*request.every); watch.waited() < kLongestSave;) {
    const auto began = os::Steady::now();
    INSPAN_TRY(listing, list_once(wire, request));
    if (watch.is_at_rest(listing)) {
      take_in_growing_logs(listing);
      return std::move(listing);
    }
    // The messages also tell this process at once when the supervisor has given the snapshot up.
    const auto next = os::Steady::now() + std::clamp<os::Steady::duration>((os::Steady::now() - began) * 9,
                                                                           *request.every / 1000, *request.every);
    do {
      INSPAN_CHECK(wire.show_progress());
      std::this_thread::sleep_for(40ms);
    } while (os::Steady::now() < next);
  }
  return fail(ErrorKind::failed, "the job has been writing to its checkpoint for {} without a pause",
              to_text(kLongestSave));
}

}  // namespace inspan::bundle
