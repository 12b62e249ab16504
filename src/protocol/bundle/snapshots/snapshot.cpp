#include "protocol/bundle/snapshots/snapshot.h"

#include <fcntl.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/json/codec.h"
#include "protocol/bundle/snapshots/file_formats.h"
#include "protocol/bundle/snapshots/partial_saves.h"
#include "protocol/bundle/snapshots/set_aside.h"
#include "protocol/bundle/snapshots/snapshot_listing.h"

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;

// Files are opened, and small ones are read, straight after the listing. The job can then replace or delete them while
// the large ones are sent.
constexpr std::size_t kMaxOpenFiles = 512;
constexpr Bytes kSmallFile = kMegabyte;
constexpr Bytes kMaxHeldContent = kMegabyte * 16;

class SnapshotSender {
 public:
  SnapshotSender(Wire& wire, const SnapshotRequest& request) : wire_(wire), request_(request) {}

  Result<> run() {
    INSPAN_CHECK(receive_known());
    INSPAN_TRY(listing, list_for_snapshot(wire_, request_));
    listing_ = std::move(listing);
    INSPAN_CHECK(mark_truncated_files());
    if (!request_.every) mark_torn_files(request_, listing_, surely_torn_files());
    if (!request_.ended_cleanly) leave_out_partial_saves();
    INSPAN_CHECK(check_checkpoint());
    INSPAN_TRY(items, plan());
    open_early(items);
    for (Item& item : items) INSPAN_CHECK(send(item));
    for (const std::string& notice : listing_.notices) INSPAN_CHECK(wire_.send(MessageType::notice, notice));
    return wire_.send(MessageType::end, json::encode(SnapshotTimes{last_change(items), listing_.listed_at}));
  }

 private:
  struct Item {
    const FileListing::FoundEntry* found = nullptr;
    bool is_known = false;  // The known entry stands for this one.
    bool may_grow = false;
    os::Fd file;
    std::optional<std::string> content;

    bool needs_reading() const { return !is_known && found->entry.kind == Kind::file; }
    bool is_unchanged() const {
      struct stat status{};
      if (::fstat(file.get(), &status) != 0) return false;
      return may_grow ? status.st_ino == found->inode && status.st_size >= found->entry.size.value
                      : is_same_file(status, found->entry);
    }
    // The file is opened without blocking, since it may have become a FIFO since it was listed.
    void open() { file = os::Fd(::open(found->source.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)); }
  };

  Result<> receive_known() {
    while (true) {
      INSPAN_TRY(message, wire_.receive());
      if (message.type == MessageType::end) return {};
      std::string_view body = message.body;
      INSPAN_TRY(entry, take_entry(body));
      (message.type == MessageType::borrowed ? borrowed_ : known_)[entry.path] = entry;
    }
  }

  static bool matches(const std::map<std::string, Entry>& entries, const Entry& entry) {
    const auto other = entries.find(entry.path);
    if (other == entries.end() || other->second.kind != entry.kind) return false;
    if (entry.kind != Kind::file) return other->second.target == entry.target;
    return other->second.size == entry.size && other->second.time == entry.time;
  }

  bool is_saved(const Entry& entry) const { return matches(known_, entry) || matches(borrowed_, entry); }

  // This also finds what no look at the job's processes can, such as a file that another machine is writing.
  Result<> mark_truncated_files() {
    const auto heartbeat = wire_.heartbeat();
    for (const auto& [name, found] : listing_.found) {
      if (found.entry.kind != Kind::file || is_saved(found.entry)) continue;
      INSPAN_CHECK(heartbeat());
      if (is_truncated(found.source, found.entry.size)) listing_.unfinished.try_emplace(name, Doubt::torn);
    }
    return {};
  }

  // Leaves out a file that is distrusted only for the time of its last write.
  std::vector<std::string> surely_torn_files() const {
    std::set<std::string_view> seen_open;
    for (const Suspicion& suspicion : request_.suspicions) seen_open.insert(base_name(suspicion.path));
    std::vector<std::string> names(listing_.with_half_line.begin(), listing_.with_half_line.end());
    for (const auto& [name, doubt] : listing_.unfinished) {
      if (doubt == Doubt::torn && seen_open.contains(base_name(name))) names.push_back(name);
    }
    if (next_to_overwrite(listing_, known_, request_.cuts)) names.push_back(listing_.last_written()->path);
    std::erase_if(names, [&](const std::string& name) { return !listing_.is_in_checkpoint(name); });
    return names;
  }

  void leave_out_partial_saves() {
    const auto origin_of = [&](const Entry& entry) {
      if (matches(borrowed_, entry)) return FileOrigin::peer;
      return matches(known_, entry) ? FileOrigin::saved : FileOrigin::written;
    };
    for (const std::string& folder : partial_saves(listing_, origin_of)) {
      if (!request_.every) {
        listing_.notices.push_back(fmt::format("the job had not finished saving {}, so that folder is not put back",
                                               in_quotes(listing_.found.at(folder).source)));
      }
      const auto is_inside = [&](const auto& entry) { return is_at_or_within(entry.first, folder); };
      std::erase_if(listing_.found, is_inside);
      std::erase_if(listing_.unfinished, is_inside);
    }
  }

  bool has_known_file(const std::string& name) const {
    const auto known = known_.find(name);
    return known != known_.end() && known->second.kind == Kind::file;
  }

  bool has_lost_checkpoint_file() const {
    return std::ranges::any_of(known_, [&](const auto& known) {
      return known.second.kind == Kind::file && listing_.is_in_checkpoint(known.first) &&
             !listing_.found.contains(known.first);
    });
  }

  bool has_lost_most_of_checkpoint() const {
    Bytes before;
    Bytes now;
    for (const auto& [name, entry] : known_) before += listing_.is_state(entry) ? entry.size : Bytes();
    for (const auto& [name, found] : listing_.found) now += listing_.is_state(found.entry) ? found.entry.size : Bytes();
    return now * 2 < before;
  }

  // Fails unless the checkpoint is usable without its unfinished files.
  Result<> check_checkpoint() const {
    const bool has_lost_file = has_lost_checkpoint_file();
    const bool has_lost_most = has_lost_file && has_lost_most_of_checkpoint();
    // A job can outlive the death of a writer and go on saving, and then a torn file belongs to an earlier save.
    const Entry* last = listing_.last_written();
    const Time outdated_before = last == nullptr ? Time() : time_at(last->time) - (request_.ended_cleanly ? 0s : 30s);
    for (const auto& [name, doubt] : listing_.unfinished) {
      const FileListing::FoundEntry& found = listing_.found.at(name);
      // A file that seems only to linger may be a stalled save, if the job has deleted most of the last one for it.
      const bool is_stalled =
          doubt == Doubt::lingering && has_lost_most && (last == nullptr || found.entry.time >= last->time);
      if (!(is_part_of_save(doubt) || is_stalled) || !listing_.is_in_checkpoint(name) || is_saved(found.entry) ||
          (!has_lost_file && !has_known_file(name)) ||
          (doubt == Doubt::torn && time_at(found.entry.time) < outdated_before))
        continue;
      const char* torn = request_.every ? "is only half written" : "may have been half written when the job ended";
      return fail(ErrorKind::conflict, "{} {}", in_quotes(found.source),
                  doubt == Doubt::open ? "is still being written" : torn);
    }
    if (const std::optional<std::string> next = next_to_overwrite(listing_, known_, request_.cuts))
      return fail(ErrorKind::conflict, "the job was cut off in mid-save, before it had written {}", in_quotes(*next));
    const auto is_checkpoint_file = [&](const auto& found) {
      return found.second.entry.kind == Kind::file && listing_.is_in_checkpoint(found.first) &&
             !listing_.unfinished.contains(found.first);
    };
    if (!has_lost_file || std::ranges::any_of(listing_.found, is_checkpoint_file)) return {};
    return fail(ErrorKind::conflict, "the job has deleted its checkpoint {}", in_quotes(*request_.checkpoint));
  }

  // Returns what goes into the snapshot, in order. What came from a peer stays out until the job changes it.
  Result<std::vector<Item>> plan() {
    std::vector<Item> items;
    std::set<std::string_view> needed_folders;
    SizeTally tally = SizeTally::of_snapshot(request_.limit);
    bool has_content = false;
    for (auto each = listing_.found.rbegin(); each != listing_.found.rend(); ++each) {
      const auto& [name, found] = *each;
      if (matches(borrowed_, found.entry) && !needed_folders.contains(name)) continue;
      const bool is_unfinished = listing_.unfinished.contains(name);
      if (is_unfinished && !request_.every && found.changed_at >= request_.scratch.since &&
          !matches(known_, found.entry)) {
        listing_.notices.push_back(
            fmt::format("{} was being written when the job ended, so {}", in_quotes(found.source),
                        has_known_file(name) ? "its earlier version is kept" : "it is not put back"));
      }
      if (is_unfinished && !has_known_file(name)) continue;
      INSPAN_CHECK(tally.add(found.entry));
      const bool is_same =
          found.entry.kind == Kind::file && matches(known_, found.entry) && found.changed_at <= request_.known_at;
      items.push_back(
          {.found = &found, .is_known = is_unfinished || is_same, .may_grow = listing_.growing_logs.contains(name)});
      needed_folders.insert(folder_of(name));
      has_content |= found.entry.kind != Kind::folder;
    }
    if (!has_content) items.clear();
    std::ranges::reverse(items);
    return items;
  }

  static void open_early(std::vector<Item>& items) {
    std::size_t open_files = 0;
    Bytes held;
    for (Item& item : items) {
      if (!item.needs_reading() || open_files == kMaxOpenFiles) continue;
      item.open();
      const Bytes size = item.found->entry.size;
      if (item.file && size <= kSmallFile && held + size <= kMaxHeldContent) {
        Result<std::string> content = os::read_at(item.file, item.found->source, 0, size.value);
        if (content && std::ssize(*content) == size.value && item.is_unchanged()) {
          item.content = std::move(*content);
          item.file.close();
          held += size;
        }
      }
      if (item.file) ++open_files;
    }
  }

  Result<> send(Item& item) {
    Entry entry = item.found->entry;
    if (item.is_known) return wire_.send(MessageType::same, entry.path);
    // A folder's time moves with every temporary file, and would make equal snapshots differ.
    if (entry.kind == Kind::folder) entry.time = 0;
    INSPAN_CHECK(wire_.add(entry));
    if (entry.kind != Kind::file) return {};
    if (item.content) return item.content->empty() ? Result<>() : wire_.add_content(*item.content);
    const Result<> sent = send_content(item);
    item.file.close();
    return sent || listing_.is_in_checkpoint(entry.path) ? sent : wire_.send(MessageType::undo);
  }

  Result<> send_content(Item& item) {
    const std::string shown = in_quotes(item.found->source);
    if (!item.file) item.open();
    if (!item.file) return os::system_failure("read", shown);
    if (item.is_unchanged()) INSPAN_CHECK(stream_content(item.file, item.found->entry, item.found->source, wire_));
    if (item.is_unchanged()) return {};
    return fail(ErrorKind::conflict, "{} changed while it was read; write a new file, and rename it into place", shown);
  }

  // Outputs count only for a job without a checkpoint, and logs only for one that has nothing else and no peers.
  // They would hide how old the checkpoint is, and keep a gang's snapshots from matching.
  Time last_change(const std::vector<Item>& items) const {
    const bool counts_folders = has_lost_checkpoint_file();
    Time latest;
    Time latest_of_logs;
    for (const Item& item : items) {
      const Entry& entry = item.found->entry;
      const bool counts = !request_.checkpoint || listing_.is_in_checkpoint(entry.path);
      if (!counts || listing_.unfinished.contains(entry.path) || (entry.kind == Kind::folder && !counts_folders))
        continue;
      Time& of_its_kind = has_name_of_log(entry.path) ? latest_of_logs : latest;
      of_its_kind = std::max(of_its_kind, item.found->changed_at);
    }
    return std::min(latest == Time() && !request_.has_peers ? latest_of_logs : latest, listing_.listed_at);
  }

  Wire& wire_;
  const SnapshotRequest& request_;
  std::map<std::string, Entry> known_;
  std::map<std::string, Entry> borrowed_;
  SnapshotListing listing_;
};

}  // namespace

Result<> send_snapshot(Wire& wire, const SnapshotRequest& request) {
  return SnapshotSender(wire, request).run();
}

}  // namespace inspan::bundle
