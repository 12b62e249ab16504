#include "agent/supervisor/files/snapshot_restorer.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "agent/attempt/earlier_folders.h"
#include "agent/init/protocol.h"
#include "agent/supervisor/files/file_putter.h"
#include "agent/supervisor/files/saved_content.h"
#include "base/text/text.h"
#include "protocol/bundle/snapshots/partial_saves.h"

namespace inspan::supervisor {
namespace {

// A job may need every peer's shard to load its own, so it gets them all unless they would fill half of the disk.
Bytes room_for_saved_files(const attempt::Job& job) {
  const Bytes free = os::free_space(os::parent_of(job.work_folder)).value_or(Bytes());
  return std::max(job.terms.max_outputs, Bytes{free.value / 2});
}

class Restorer {
 public:
  Restorer(os::Fd socket, const attempt::Job& job, const AttemptKey& key, const attempt::Folder& folder,
           const bundle::Scratch& scratch, const attempt::PrepareContext& context)
      : job_(job),
        key_(key),
        top_(snapshot_top(key)),
        scratch_(scratch),
        notices_(context.progress.notices),
        putter_(std::move(socket), context, attempt::kPuttingBack),
        content_(folder, [this] { return putter_.check_stop_and_publish(); }) {}

  Result<KnownFiles> run() {
    for (const std::string& hash : job_.saved.own) INSPAN_CHECK(add(hash, true));
    for (const std::string& hash : job_.saved.peers) {
      if (std::ranges::count(job_.saved.own, hash) == 0) INSPAN_CHECK(add(hash, false));
    }
    if (job_.checkpoint) {
      if (job_.saved.is_behind || job_.saved.is_doubtful) leave_out_folders_of_only_some();
      INSPAN_CHECK(set_aside_half_save());
      INSPAN_CHECK(put_back(job_.checkpoint->path));
    }
    for (const std::string& path : job_.outputs) INSPAN_CHECK(put_back(path));
    return finish();
  }

  bool found_differences() const {
    return std::ranges::any_of(saved_, [](const auto& entry) { return entry.second.is_different; });
  }
  const std::optional<std::string>& unreadable() const { return content_.unreadable(); }

 private:
  struct Saved {
    bundle::Entry entry;
    const std::string* bundle = nullptr;
    bool is_own = false;
    bool is_different = false;  // Something else is in its place, and stays there.
  };

  // Merges a snapshot into those before it. The version that the job itself wrote wins, and otherwise the newest.
  Result<> add(const std::string& hash, bool is_own) {
    const bundle::Fetch fetch = [&](const std::vector<bundle::ChunkRef>& chunks) {
      for (const bundle::ChunkRef& chunk : chunks) content_.expect(hash, chunk);
      return content_.take(chunks.back().hash);
    };
    // The limit may have been lowered since the snapshot was taken.
    bundle::SizeTally tally = bundle::SizeTally::of_snapshot({std::numeric_limits<std::int64_t>::max()});
    INSPAN_TRY(entries, bundle::load(hash, fetch, tally));
    Bytes added;
    for (const bundle::Entry& entry : entries) added += saved_.contains(entry.path) ? Bytes() : entry.size;
    if (!is_own && size_ + added > room_) {
      if (!std::exchange(has_left_out_, true)) {
        notices_.push_back(
            fmt::format("it gets only some of its peers' saved files, since the node's disk has room for only {} of "
                        "them and a new save",
                        to_text(room_)));
      }
      return {};
    }
    size_ += added;
    const bool adopts = is_own && std::ranges::count(job_.saved.peers, hash) > 0;
    for (bundle::Entry& entry : entries) {
      if (is_own) known_.chunks.insert(entry.chunks.begin(), entry.chunks.end());
      if (entry.kind == bundle::Kind::folder) savers_[entry.path].insert(&hash);
      const auto above = saved_.find(std::string(bundle::folder_of(entry.path)));
      if (entry.path != top_ && (above == saved_.end() || above->second.entry.kind != bundle::Kind::folder)) continue;
      const auto [place, is_new] = saved_.try_emplace(entry.path);
      const Saved& other = place->second;
      entry.is_adopted |= adopts && entry.kind != bundle::Kind::folder;
      if (is_new || ((!other.is_own || other.entry.is_adopted) && other.entry.kind == entry.kind &&
                     entry.time > other.entry.time))
        place->second = {std::move(entry), &hash, is_own};
    }
    return {};
  }

  // Leaves out the last folder of a series if only some of the jobs that saved into the one before have saved into it.
  void leave_out_folders_of_only_some() {
    const std::string checkpoint = bundle::path_in(top_, bundle::output_name(job_.checkpoint->path));
    std::vector<std::string> folders;
    for (const auto& [name, savers] : savers_) {
      if (name != checkpoint && bundle::is_at_or_within(name, checkpoint)) folders.push_back(name);
    }
    for (const std::vector<std::string>& series : bundle::series_among(folders)) {
      const auto& last = savers_.at(series.back());
      const auto& before = series.size() > 1 ? savers_.at(series[series.size() - 2]) : last;
      if (last.size() >= before.size() || !std::ranges::includes(before, last)) continue;
      std::erase_if(saved_, [&](const auto& each) { return bundle::is_at_or_within(each.first, series.back()); });
      notices_.push_back(fmt::format("only some of its jobs had saved {}, so that folder is not put back",
                                     bundle::in_quotes(bundle::rebase_path(series.back(), top_, ""))));
    }
  }

  Result<> set_aside_half_save() {
    constexpr std::size_t kLongestNotice = 600;
    std::vector<bundle::Entry> entries;
    entries.reserve(saved_.size());
    for (const auto& [name, saved] : saved_) entries.push_back(saved.entry);
    const bundle::SnapshotRequest listing{
        .top = top_, .checkpoint = job_.checkpoint->path, .scratch = scratch_, .job = key_.job};
    INSPAN_TRY(notice, putter_.tidy({listing, key_.number, job_.own_since.value_or(began_), began_}, entries));
    if (!notice.empty()) notices_.push_back(printable(notice.substr(0, kLongestNotice)));
    return {};
  }

  std::vector<std::string> earlier_folders() const {
    if (!job_.container) return attempt::earlier_work_folders(job_);
    return {fmt::format("{}/{}/run", init::kWritableFolder, attempt::kEarlierFolderName)};
  }

  std::vector<std::string> mirrors() const {
    if (!job_.container) return {};
    return {init::kMovedFolder, init::kCopiedFolder};
  }

  Result<> put_back(const std::string& path) {
    const std::string name = bundle::path_in(top_, bundle::output_name(path));
    std::vector<Saved*> chosen;
    std::vector<bundle::Entry> entries;
    for (auto each = saved_.find(name); each != saved_.end() && bundle::is_at_or_within(each->first, name); ++each) {
      chosen.push_back(&each->second);
      entries.emplace_back(each->second.entry).path = bundle::rebase_path(each->first, name, "saved");
    }
    if (entries.empty()) return {};
    INSPAN_TRY(findings, putter_.survey({path, scratch_, earlier_folders(), mirrors()}, entries));
    if (std::ranges::count(findings, static_cast<char>(bundle::Finding::in_place)) == std::ssize(findings)) return {};
    std::vector<bundle::Entry> wanted;
    for (std::size_t at = 0; at < entries.size(); ++at) {
      const auto finding = static_cast<bundle::Finding>(findings[at]);
      chosen[at]->is_different = finding == bundle::Finding::different;
      if (chosen[at]->is_different ||
          (finding == bundle::Finding::in_place && entries[at].kind != bundle::Kind::folder))
        continue;
      const bundle::Entry& entry = wanted.emplace_back(std::move(entries[at]));
      for (std::size_t index = 0; index < entry.chunks.size(); ++index)
        content_.expect(*chosen[at]->bundle, {entry.chunks[index], entry.size_of_chunk(index)});
    }
    if (wanted.empty()) return {};
    return putter_.put({.path = path}, wanted, [&](const auto& chunks) { return content_.take(chunks.front().hash); });
  }

  KnownFiles finish() {
    std::vector<std::string> different;
    for (auto& [path, saved] : saved_) {
      if (saved.is_different) different.push_back(bundle::rebase_path(path, top_, ""));
      if (saved.is_own) {
        known_.own[path] = std::move(saved.entry);
      } else {
        known_.borrowed.push_back(std::move(saved.entry));
      }
    }
    if (!different.empty()) {
      notices_.push_back(fmt::format(
          "it keeps {} that it found in place of the saved {}, such as {}, since inspan did not make that folder; "
          "`inspan cp --checkpoint` has the saved version",
          counted(std::ssize(different), "file"), different.size() == 1 ? "one" : "ones",
          bundle::in_quotes(different.front())));
    }
    known_.true_at = os::now();
    return std::move(known_);
  }

  const attempt::Job& job_;
  AttemptKey key_;
  Time began_ = os::now();
  std::string top_;
  const bundle::Scratch& scratch_;
  std::vector<std::string>& notices_;
  FilePutter putter_;
  SavedContent content_;
  std::map<std::string, Saved, bundle::PathOrder> saved_;
  std::map<std::string, std::set<const std::string*>> savers_;  // The bundles that have each folder.
  Bytes size_;
  Bytes room_ = room_for_saved_files(job_);
  bool has_left_out_ = false;
  KnownFiles known_;
};

}  // namespace

Restored restore_snapshots(attempt::Runtime& runtime, const attempt::Job& job, const AttemptKey& key,
                           const attempt::Folder& folder, const bundle::Scratch& scratch,
                           const attempt::PrepareContext& context) {
  if (job.saved.own.empty() && job.saved.peers.empty() && (!job.checkpoint || key.number == 1)) return {KnownFiles()};
  Result<os::Fd> socket = start_file_helper(runtime);
  if (!socket) return {fail(socket.error())};
  context.progress.preparing = attempt::kPuttingBack;
  context.publish();
  Restorer restorer(std::move(*socket), job, key, folder, scratch, context);
  Result<KnownFiles> known = restorer.run().map_error([](const Error& error) {
    return Error{error.kind, "its saved files could not be put back: " + describe_file_error(error)};
  });
  context.progress.preparing.clear();
  return {std::move(known), restorer.unreadable(), restorer.found_differences()};
}

}  // namespace inspan::supervisor
