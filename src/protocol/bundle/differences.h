// Collects the ways in which the files that a job gets differ from its user's own, so that each kind of difference is
// reported once.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/bundle/file_listing.h"

namespace inspan::bundle {

enum class Difference : std::uint8_t {
  link_leads_out,
  lfs_pointer,
  empty_submodule,
  not_checked_out,
  ignored_by_git,
  ignored_by_rules,
  sent_although_ignored,
  git_credentials,
  hard_link,
  assumed_unchanged,
  no_git,
};

class Differences {
 public:
  // Makes paths below this folder appear relative to it.
  void show_paths_from(const std::string& folder) { folder_ = folder; }
  std::string shown(std::string_view path) const;

  void add(Difference kind, std::string example);
  void add_path(Difference kind, std::string_view path) { add(kind, shown(path)); }

  // Returns one sentence for each kind that was added, with its first few examples.
  std::vector<std::string> notices() const;

 private:
  struct Examples {
    std::vector<std::string> first;
    std::int64_t count = 0;
  };

  std::string folder_;
  std::map<Difference, Examples> found_;
};

// Returns whether an entry is a symbolic link to something that exists but is not in the listing.
bool leads_out(const FileListing& listing, const FileListing::FoundEntry& found);

// Finds the symbolic links that lead to something which is not in the listing, the hard links, and the files that only
// point at content in Git LFS.
void find_differences(const FileListing& listing, Differences& differences);

}  // namespace inspan::bundle
