// How a supervisor and its agent pass a job's saved files to each other, through the attempt's folder. Either may
// restart or go first, since all the state is in these names:
//
//   incoming/N.wanted    A bundle's hash, and then the hashes of one batch of its chunks. The supervisor writes it.
//   incoming/N.batch     The encoded batch, which the agent has fetched. The agent then deletes N.wanted.
//   incoming/error       Why the agent could not fetch a batch, as a FetchFailure.
//   snapshots/draft/     The store into which the supervisor packs a snapshot's new chunks.
//   snapshots/HASH/      That store, while it waits to be delivered. The agent removes it once the server has it all.
//   snapshots/HASH.refused   Takes the place of a store that will never be delivered.
#pragma once

#include <string>

#include "agent/attempt/folder.h"

namespace inspan::attempt {

// While its Progress::preparing begins with this text, a supervisor may want batches.
inline constexpr const char* kPuttingBack = "putting its saved files back";

inline constexpr const char* kWantedSuffix = ".wanted";
inline constexpr const char* kBatchSuffix = ".batch";

// The first byte of incoming/error, which the message follows.
enum class FetchFailure : char { unreadable = 'u', disk_full = 'd', other = 'o' };

struct SnapshotPaths {
  explicit SnapshotPaths(const Folder& folder)
      : incoming(folder.path + "/incoming"), outgoing(folder.path + "/snapshots") {}

  std::string fetch_error() const { return incoming + "/error"; }
  std::string draft() const { return outgoing + "/draft"; }
  std::string store_of(const std::string& bundle) const { return outgoing + "/" + bundle; }
  std::string refusal_of(const std::string& bundle) const { return store_of(bundle) + ".refused"; }

  std::string incoming;
  std::string outgoing;
};

}  // namespace inspan::attempt
