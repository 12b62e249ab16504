// The policy for disk pressure on a node: when a disk counts as low or full, and whose data is evicted from it.
//
// The user who holds the most gives up space first. That user loses the folders of their finished jobs and the outputs
// that the server refuses. On a full disk they also lose whatever else the server has not taken yet, and the live job
// that is filling the disk.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "core/model/condition.h"

namespace inspan::policy {

struct DiskUse {
  Bytes bytes;
  std::int64_t inodes = 0;

  DiskUse& operator+=(const DiskUse& other) {
    bytes += other.bytes;
    inodes += other.inodes;
    return *this;
  }

  // Neither figure goes below zero.
  friend DiskUse operator-(const DiskUse& a, const DiskUse& b) {
    return {std::max(a.bytes - b.bytes, Bytes()), std::max<std::int64_t>(a.inodes - b.inodes, 0)};
  }
};

inline DiskUse least_of(const DiskUse& a, const DiskUse& b) {
  return {std::min(a.bytes, b.bytes), std::min(a.inodes, b.inodes)};
}

inline DiskUse free_of(const NodeDisk& disk) {
  return {disk.free_bytes, disk.free_inodes.value_or(0)};
}

enum class DiskLevel : std::uint8_t {
  ample,
  low,   // The agent reclaims space.
  full,  // The node takes no work, and a job that goes on filling the disk is killed.
};

// Returns the disk's level, with hysteresis: a disk that `was_full` needs more space to leave that level than it needed
// to stay out of it.
DiskLevel level_of(const NodeDisk& disk, bool was_full = false);

// Returns whether the disk has so little space left that writes are likely to have failed.
bool has_run_out(const NodeDisk& disk);

// Returns whether the disk is shorter of inodes than of bytes.
bool lacks_inodes(const NodeDisk& disk);

// The period in which a disk lost the last of its free space. Jobs that wrote during that period are filling the disk,
// and those that wrote before it are not.
struct FreeSpaceDrop {
  Time since;
  DiskUse lost;
};

// A disk's free space over the last ten minutes.
class FreeSpaceHistory {
 public:
  void add(Time at, const NodeDisk& disk);

  // Returns the drop since the disk last had a whole headroom more free space than now, where the headroom is what a
  // disk needs in order not to be low. If it never had, the drop is measured from the most that it had.
  FreeSpaceDrop latest_drop(const NodeDisk& disk) const;

 private:
  std::deque<std::pair<Time, DiskUse>> readings_;
};

// Something on the disk that the node could delete or kill to free space.
struct DiskHolding {
  // A user's holdings are evicted in this order.
  enum class Kind : std::uint8_t {
    cache,            // Uploads that can be fetched again. They are no user's, and go before all else.
    folder,           // The working folder of a finished job.
    environment,      // The folder that a stopped dev environment would start with again.
    refused_outputs,  // A finished job's outputs, for which the server has no room.
    log,              // What can be cut from a log that the server has not taken yet.
    outputs,          // A finished job's outputs that wait for the server to return.
    job,              // Everything else that a live job has.
    stray,            // What a job that has ended left in folders that are not the node's to delete.
  };

  Kind kind = Kind::folder;
  std::string user;
  DiskUse use;
  DiskUse recent;  // The part of `use` that the job has written during the latest FreeSpaceDrop.
  Duration age{};  // The time since a folder's job ended.
};

// Returns, for each holding, whether it is among those that took the space that the disk has `lost`. None is, unless
// jobs account for half of that space.
std::vector<bool> fillers_among(const NodeDisk& disk, const std::vector<DiskHolding>& holdings, const DiskUse& lost);

// Returns, for each holding, whether it belongs to the user who has the most bytes on the disk. A job is not blamed for
// filling a disk on which another user has more. On a disk that lacks inodes, bytes excuse nobody, so every holding
// counts.
std::vector<bool> of_largest_user(const NodeDisk& disk, const std::vector<DiskHolding>& holdings);

// Returns whether finished jobs' folders could be past their cap, which is half of the disk. The test needs no
// measurement of the folders.
bool may_be_over_cap(const NodeDisk& disk, std::size_t folders);

// Both functions return the positions of the holdings that must go: `over_cap` to keep finished jobs' folders within
// their cap, and `to_reclaim` to relieve a low or full disk. A live job is chosen only if it is filling the disk.
std::vector<std::size_t> over_cap(const NodeDisk& disk, const std::vector<DiskHolding>& holdings);
std::vector<std::size_t> to_reclaim(const NodeDisk& disk, const std::vector<DiskHolding>& holdings,
                                    const DiskUse& lost = {});

}  // namespace inspan::policy
