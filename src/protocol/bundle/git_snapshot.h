// Makes the .git that goes with an uploaded work tree, so that `git rev-parse HEAD`, `git status` and `git diff` give
// the same answers in the job as here.
//
// The snapshot is a shallow repo of the one commit, with the work tree's index, branch and tags, and its remotes
// without their credentials. Nothing else is copied from the real .git, so the snapshot has no history, hook, stash or
// other setting. Its objects are loose and its bytes depend only on those inputs, so an upload sends only the objects
// that are new.
#pragma once

#include <string>

#include "protocol/bundle/differences.h"

namespace inspan::bundle {

// Which blobs of unchanged files the snapshot includes. Each is a second copy of a file that is sent anyway. With
// `within_budget` only a limited number of the smallest are included, and the other files are marked assume-unchanged.
enum class UnchangedBlobs : std::uint8_t { within_budget, all };

// Makes `destination`/.git. If `work_tree` is a subfolder of a repo, git in the job takes that subfolder for the top,
// and has nothing of the rest.
Result<> make_git_snapshot(const std::string& work_tree, const std::string& destination, UnchangedBlobs copies,
                           Differences& differences);

}  // namespace inspan::bundle
