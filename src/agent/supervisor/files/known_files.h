// What a supervisor knows to be saved already, so that the job's next snapshot need not read or send it again.
#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "agent/attempt/folder.h"
#include "protocol/bundle/manifest.h"

namespace inspan::supervisor {

struct KnownFiles {
  std::map<std::string, bundle::Entry> own;  // The entries of the job's last snapshot, by path.
  std::unordered_set<std::string> chunks;    // The chunks that the server keeps for that snapshot.
  std::vector<bundle::Entry> borrowed;       // The entries that were put back from peers' snapshots.
  Time true_at;
};

inline std::string snapshot_top(const AttemptKey& key) {
  return bundle::kSnapshotPrefix + to_text(key.run);
}

}  // namespace inspan::supervisor
