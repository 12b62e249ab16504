// Frees the disk space of the deleted chunks in a folder's blob store, where a pack otherwise lasts as long as its last
// chunk. The code is in folder_blob_store.cpp, beside the format of packs.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "base/types/result.h"

namespace inspan::bundle {

// Rewrites each pack of which more than a third is deleted chunks, so that a store takes at most one and a half times
// the size of its content. A pack that has one of the `scrubbed` chunks is rewritten if it has any deleted chunk. The
// drafts that a killed process has left are deleted too.
//
// Any thread or process may read the store meanwhile, and a crash loses nothing. But only this process may write to the
// store, and only the calling thread may collect its garbage.
Result<> repack(const std::string& folder, const std::set<std::string>& scrubbed,
                const std::function<bool()>& stop_asked);

}  // namespace inspan::bundle
