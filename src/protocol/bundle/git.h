// Lists and clones repos, through the system's git and with the user's credentials.
#pragma once

#include <string>
#include <vector>

#include "core/model/spec.h"
#include "protocol/bundle/differences.h"
#include "protocol/bundle/file_listing.h"
#include "protocol/bundle/git_command.h"

namespace inspan::bundle {

// Returns a repo's URL without its credentials, so that it may be shown and stored.
std::string without_credentials(const std::string& url);

// Returns whether the file is the configuration of a repo or of a submodule, and has a password or a token in it.
bool is_git_config_with_credentials(const std::string& path);

// One entry of git's index.
struct IndexEntry {
  std::string mode;
  std::string object;
  std::string stage;
  std::string path;
  bool skips_work_tree = false;  // Git's skip-worktree bit, as on a file outside a sparse checkout.
  bool assumed_unchanged = false;

  bool is_submodule() const { return mode == "160000"; }
};

// Returns the index's entries below the folder that `git` runs in, with paths relative to that folder.
Result<std::vector<IndexEntry>> read_index(const Git& git);

struct WorkTree {
  std::string folder;
  std::string name;  // The work tree's path in the listing.
};

// Adds the files of a work tree that git tracks or does not ignore, as they are now. Submodules and nested repos follow
// their own ignore rules. No .git is added. Returns all the work trees that it met, starting with this one.
Result<std::vector<WorkTree>> add_work_tree(FileListing& listing, const WorkTree& tree, Differences& differences);

// Clones a repo into a folder that does not exist yet, with those of its submodules that can be fetched. No credential
// stays in the clone, or appears in an error.
Result<> clone(const Repo& repo, bool single_branch, const std::string& folder, Differences& differences);

}  // namespace inspan::bundle
