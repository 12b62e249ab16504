// Makes the .git that goes with an uploaded work tree, so that `git rev-parse HEAD`, `git status` and `git diff` give
// in the job what they give here.
//
// It is a shallow repo of the one commit, with the work tree's index, branch and tags, and its remotes without their
// credentials. Nothing is copied from the real .git but those, so it has no history, hook, stash or other setting. Its
// objects are loose and its bytes depend only on those things, so an upload sends only the objects that are new.
#pragma once

#include <string>

#include "protocol/bundle/differences.h"

namespace inspan::bundle {

// The committed content of a file that is sent unchanged is a second copy of it. With `within_budget` only so many of
// the smallest are kept, and git is told to assume that the other files stay unchanged.
enum class SecondCopies : std::uint8_t { within_budget, all };

// Makes `destination`/.git. If `work_tree` is a subfolder of a repo, git takes it for the top and has nothing of the
// rest.
Result<> make_git_snapshot(const std::string& work_tree, const std::string& destination, SecondCopies copies,
                           Differences& differences);

}  // namespace inspan::bundle
