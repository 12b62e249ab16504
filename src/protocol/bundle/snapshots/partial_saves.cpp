#include "protocol/bundle/snapshots/partial_saves.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <utility>

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;

// Returns the name in lower case, with # for each number.
std::string pattern_of(std::string_view name) {
  std::string pattern;
  for (const unsigned char letter : name) {
    if (std::isdigit(letter) == 0) {
      pattern += static_cast<char>(std::tolower(letter));
    } else if (!pattern.ends_with('#')) {
      pattern += '#';
    }
  }
  return pattern;
}

// Other numbered folders, such as rank-1 beside rank-0, are not versions of one thing.
bool is_numbered_by_step(const std::string& pattern) {
  constexpr std::array kWords{"step", "checkpoint", "ckpt", "epoch", "iter"};
  const auto has = [&](const char* word) { return pattern.find(word) != std::string::npos; };
  return pattern == "#" || (has("#") && !has("rank") && std::ranges::any_of(kWords, has));
}

struct FolderContent {
  std::set<std::string> patterns;  // The patterns of the job's own files, since the number of shards may vary.
  bool is_empty = true;
  bool has_written_file = false;
  bool has_torn_file = false;
};

FolderContent content_of(const SnapshotListing& listing, const std::string& folder,
                         const std::function<FileOrigin(const Entry&)>& origin_of) {
  FolderContent content;
  for (auto each = listing.found.find(folder); each != listing.found.end() && is_at_or_within(each->first, folder);
       ++each) {
    const Entry& entry = each->second.entry;
    if (entry.kind == Kind::folder) continue;
    content.is_empty = false;
    const FileOrigin origin = origin_of(entry);
    if (origin != FileOrigin::peer)
      content.patterns.insert(pattern_of(std::string_view(entry.path).substr(folder.size())));
    if (origin != FileOrigin::written) continue;
    const auto unfinished = listing.unfinished.find(entry.path);
    content.has_written_file = true;
    content.has_torn_file |= unfinished != listing.unfinished.end() && is_part_of_save(unfinished->second);
  }
  return content;
}

}  // namespace

std::vector<std::vector<std::string>> series_among(const std::vector<std::string>& folders) {
  std::map<std::string, std::vector<std::string>> by_pattern;
  for (const std::string& name : folders) {
    const std::string pattern = pattern_of(base_name(name));
    if (is_numbered_by_step(pattern)) by_pattern[path_in(folder_of(name), pattern)].push_back(name);
  }
  std::vector<std::vector<std::string>> series;
  for (auto& [pattern, members] : by_pattern) {
    // This puts 10 after 9.
    std::ranges::stable_sort(members, {}, &std::string::size);
    series.push_back(std::move(members));
  }
  return series;
}

std::vector<std::string> partial_saves(const SnapshotListing& listing,
                                       const std::function<FileOrigin(const Entry&)>& origin_of) {
  std::vector<std::string> all;
  for (const auto& [name, found] : listing.found) {
    if (found.entry.kind == Kind::folder && listing.is_in_checkpoint(name) && name != listing.checkpoint)
      all.push_back(name);
  }
  std::vector<std::string> partial;
  for (const std::vector<std::string>& folders : series_among(all)) {
    const std::string& folder = folders.back();
    if (std::ranges::any_of(partial, [&](const std::string& other) { return is_at_or_within(folder, other); }))
      continue;
    const FolderContent last = content_of(listing, folder, origin_of);
    const FolderContent before =
        folders.size() > 1 ? content_of(listing, folders[folders.size() - 2], origin_of) : last;
    const bool lacks_files =
        last.patterns.size() < before.patterns.size() && std::ranges::includes(before.patterns, last.patterns);
    // Renaming a folder changes its ctime, and not its mtime.
    const FileListing::FoundEntry& own = listing.found.at(folder);
    const bool was_renamed = own.changed_at > time_at(own.entry.time);
    if (last.is_empty || last.has_torn_file || (last.has_written_file && lacks_files && !was_renamed))
      partial.push_back(folder);
  }
  return partial;
}

std::optional<std::string> next_to_overwrite(const SnapshotListing& listing, const std::map<std::string, Entry>& known,
                                             const std::vector<Time>& cuts) {
  constexpr Duration kLongestGapInSave = 15s;
  const Entry* last = listing.last_written();
  const auto last_before = last == nullptr ? known.end() : known.find(last->path);
  if (last_before == known.end() || last_before->second.time == last->time) return std::nullopt;
  for (const auto& [name, before] : known) {
    const auto found = listing.found.find(name);
    if (found == listing.found.end() || !listing.is_state(found->second.entry)) continue;
    const Duration gap = time_at(before.time) - time_at(last_before->second.time);
    if (gap < 0s || gap > kLongestGapInSave) continue;
    const Duration age = time_at(last->time) - time_at(found->second.entry.time);
    const auto is_in_gap = [&](Time cut) {
      return cut >= time_at(last->time) - 20ms && cut <= time_at(last->time) + gap * 2 + 100ms;
    };
    if ((found->second.entry.time == before.time || age > gap * 2 + 1s) && std::ranges::any_of(cuts, is_in_gap))
      return found->second.source;
  }
  return std::nullopt;
}

}  // namespace inspan::bundle
