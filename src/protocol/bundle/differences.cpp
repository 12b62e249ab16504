#include "protocol/bundle/differences.h"

#include <fcntl.h>

#include <deque>
#include <filesystem>
#include <set>

#include "base/os/file.h"
#include "base/text/text.h"

namespace inspan::bundle {
namespace {

constexpr std::size_t kMaxExamples = 3;
constexpr int kMaxLinksFollowed = 40;

// The limits are those of the Git LFS specification.
constexpr std::string_view kLfsPointerStart = "version https://git-lfs.github.com/spec/";
constexpr Bytes kMinLfsPointerSize{120};
constexpr Bytes kMaxLfsPointerSize{1024};

std::string sentence_for(Difference kind, const std::string& examples) {
  switch (kind) {
    case Difference::link_leads_out:
      return fmt::format(
          "these links lead out of what is sent, so they work only where the job can see their targets: {}; to send a "
          "link's content, name the link under `files`",
          examples);
    case Difference::lfs_pointer:
      return fmt::format(
          "the job gets Git LFS pointers, and not the content, for {}; install git-lfs and run `git lfs pull`",
          examples);
    case Difference::empty_submodule:
      return fmt::format("these submodules are empty in the job, since they are not checked out: {}", examples);
    case Difference::not_checked_out:
      return fmt::format("these are not sent, since they are outside the sparse checkout: {}", examples);
    case Difference::ignored_by_git:
      return fmt::format("these are not sent, since git ignores them: {}; `files` can send them", examples);
    case Difference::ignored_by_rules:
      return fmt::format("these are not sent, since an ignore file lists them: {}", examples);
    case Difference::sent_although_ignored:
      return fmt::format("`files` sends these although .gitignore lists them: {}; .inspanignore can keep them back",
                         examples);
    case Difference::git_credentials:
      return fmt::format("these are not sent, since they have git's credentials: {}; `repos` sends a repo without them",
                         examples);
    case Difference::hard_link:
      return fmt::format("these hard links arrive as separate copies: {}", examples);
    case Difference::assumed_unchanged:
      return fmt::format("to spare sending them twice, git in the job assumes that these stay unchanged: {}", examples);
    case Difference::no_git:
      return fmt::format("git will not work in the job's copy of {}", examples);
  }
  return examples;
}

// Resolves a link within the listing as the job's kernel will. Returns false if that leaves the upload's top folder or
// reaches no entry.
bool leads_to_an_entry(const FileListing& listing, const Entry& link) {
  std::string place(folder_of(link.path));
  std::deque<std::string> names{std::string(base_name(link.path))};
  for (int followed = 0; !names.empty();) {
    const std::string name = std::move(names.front());
    names.pop_front();
    if (name.empty() || name == ".") continue;
    const auto next = listing.found().find(name == ".." ? std::string(folder_of(place)) : path_in(place, name));
    if (next == listing.found().end()) return false;
    const Entry& entry = next->second.entry;
    if (entry.kind != Kind::link) {
      place = entry.path;
      continue;
    }
    if (entry.target.starts_with('/') || ++followed > kMaxLinksFollowed) return false;
    const std::filesystem::path target(entry.target);
    const std::vector<std::string> parts(target.begin(), target.end());
    names.insert(names.begin(), parts.begin(), parts.end());
  }
  return true;
}

bool is_lfs_pointer(const FileListing::FoundEntry& file) {
  if (file.entry.size < kMinLfsPointerSize || file.entry.size > kMaxLfsPointerSize) return false;
  return os::open_file(file.source, O_RDONLY | O_NONBLOCK).and_then([&](const os::Fd& opened) {
    return os::read_at(opened, file.source, 0, kLfsPointerStart.size());
  }) == kLfsPointerStart;
}

}  // namespace

std::string Differences::shown(std::string_view path) const {
  const std::string inside = folder_ + "/";
  if (path.size() > inside.size() && path.starts_with(inside)) path.remove_prefix(inside.size());
  return in_quotes(path);
}

void Differences::add(Difference kind, std::string example) {
  Examples& examples = found_[kind];
  ++examples.count;
  if (examples.first.size() < kMaxExamples) examples.first.push_back(std::move(example));
}

std::vector<std::string> Differences::notices() const {
  std::vector<std::string> notices;
  for (const auto& [kind, examples] : found_) {
    std::vector<std::string> parts = examples.first;
    if (const std::int64_t more = examples.count - std::ssize(parts); more > 0)
      parts.push_back(fmt::format("{} more", more));
    notices.push_back(sentence_for(kind, listed(parts)));
  }
  return notices;
}

// A link that is dangling here is no difference, since it arrives just as it was.
bool leads_out(const FileListing& listing, const FileListing::FoundEntry& found) {
  std::error_code ignored;
  return found.entry.kind == Kind::link && !leads_to_an_entry(listing, found.entry) &&
         std::filesystem::exists(found.source, ignored);
}

void find_differences(const FileListing& listing, Differences& differences) {
  std::set<std::pair<dev_t, ino_t>> files;
  for (const auto& [name, found] : listing.found()) {
    const Entry& entry = found.entry;
    if (leads_out(listing, found)) {
      differences.add(Difference::link_leads_out,
                      fmt::format("{} -> {}", differences.shown(found.source), in_quotes(entry.target)));
    } else if (entry.kind == Kind::file) {
      if (!files.emplace(found.device, found.inode).second) differences.add_path(Difference::hard_link, found.source);
      if (is_lfs_pointer(found)) differences.add_path(Difference::lfs_pointer, found.source);
    }
  }
}

}  // namespace inspan::bundle
