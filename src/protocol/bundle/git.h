// Repos, through the system's git and with its user's credentials.
#pragma once

#include <string>
#include <vector>

#include "core/model/spec.h"
#include "protocol/bundle/differences.h"
#include "protocol/bundle/git_command.h"
#include "protocol/bundle/listing.h"

namespace inspan::bundle {

// A repo's URL as it may be shown and stored.
std::string without_credentials(const std::string& url);

// Whether the file is the configuration of a repo or of its submodule, and has a password or a token in it.
bool is_git_config_with_credentials(const std::string& path);

struct IndexEntry {
  std::string mode;
  std::string object;
  std::string stage;
  std::string path;
  bool skips_work_tree = false;  // As outside a sparse checkout.
  bool assumed_unchanged = false;

  bool is_submodule() const { return mode == "160000"; }
};

// The entries below git's folder, with paths that are relative to it.
Result<std::vector<IndexEntry>> read_index(const Git& git);

struct WorkTree {
  std::string folder;
  std::string name;  // This is its path in the listing.
};

// Adds the files of a work tree that git tracks or does not ignore, as they are now. Submodules and nested repos follow
// their own rules. No .git is among them. It gives all the work trees that it met, starting with this one.
Result<std::vector<WorkTree>> add_work_tree(Listing& listing, const WorkTree& tree, Differences& differences);

// Clones into a folder that does not exist yet, with the submodules that can be had. No credential stays in it, or
// appears in an error.
Result<> clone(const Repo& repo, bool single_branch, const std::string& folder, Differences& differences);

}  // namespace inspan::bundle
