// Puts back the files that a run's earlier attempts have saved, before the job starts.
//
// Each job gets its own files and those of its peers, as it would on a shared file system. So a gang in which only rank
// 0 saves can load its checkpoint on every node.
#pragma once

#include <optional>
#include <string>

#include "agent/attempt/runtime.h"
#include "agent/supervisor/files/known_files.h"
#include "protocol/bundle/outputs.h"

namespace inspan::supervisor {

struct Restored {
  Result<KnownFiles> known;
  std::optional<std::string> unreadable;  // As in ExitStatus::unreadable_snapshot.
  bool found_differences = false;         // Some saved files were not put back, since others are in their places.
};

Restored restore_snapshots(attempt::Runtime& runtime, const attempt::Job& job, const AttemptKey& key,
                           const attempt::Folder& folder, const bundle::Scratch& scratch,
                           const attempt::PrepareContext& context);

}  // namespace inspan::supervisor
