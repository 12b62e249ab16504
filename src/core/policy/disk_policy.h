// When a node's disk counts as full, and who gives up room on it.
//
// The user who holds the most pays first: with the folders of their finished jobs and the outputs that the server
// refuses, and on a full disk with whatever else the server has not taken yet and with the live job that is filling it.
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
  low,   // Room is won back.
  full,  // The node takes no work, and a job that goes on filling the disk is killed.
};

// A disk that `was_full` needs more room to leave that level than it needed to stay out of it.
DiskLevel level_of(const NodeDisk& disk, bool was_full = false);

// Whether it has so little left that writes are likely to have failed.
bool has_run_out(const NodeDisk& disk);

// Whether it is inodes that it is shortest of, and not bytes.
bool lacks_inodes(const NodeDisk& disk);

// How a disk has lost the last of its room. Who wrote during that time is filling it, and who wrote before is not.
struct Drop {
  Time since;
  DiskUse lost;
};

// A disk's free room over the last ten minutes.
class FreeRoomHistory {
 public:
  void add(Time at, const NodeDisk& disk);

  // It goes back to when the disk had as much more room as a disk needs not to be low, or else to when it had the most.
  Drop latest_drop(const NodeDisk& disk) const;

 private:
  std::deque<std::pair<Time, DiskUse>> readings_;
};

// Something on the disk that the node could be rid of.
struct Holding {
  // A user's holdings go in this order.
  enum class Kind : std::uint8_t {
    cache,            // Uploads that can be fetched again. It is no user's, and goes before all else.
    folder,           // The working folder of a finished job.
    environment,      // The folder that a stopped dev environment would start with again.
    refused_outputs,  // A finished job's outputs, for which the server has no room.
    log,              // What can be cut from a log that the server has not taken yet.
    outputs,          // A finished job's outputs that wait for the server to return.
    job,              // All else that a live job has.
    stray,            // What a job that has ended left in folders that are not the node's to delete.
  };

  Kind kind = Kind::folder;
  std::string user;
  DiskUse use;
  DiskUse recent;  // The part of it that its job has written during the latest Drop.
  Duration age{};  // Since a folder's job ended.
};

// Which of the holdings are what has taken the room that the disk has `lost`. None is, unless jobs account for half of
// that.
std::vector<bool> fillers_among(const NodeDisk& disk, const std::vector<Holding>& holdings, const DiskUse& lost);

// Which of the holdings belong to the user who has the most bytes on the disk. A job is not blamed for filling a disk
// on which another user has more. On a disk that lacks inodes, bytes excuse nobody, so every holding counts.
std::vector<bool> of_largest_user(const NodeDisk& disk, const std::vector<Holding>& holdings);

// Finished jobs' folders may take half of a disk. This tells, without measuring them, whether they could be past that.
bool may_be_over_cap(const NodeDisk& disk, std::size_t folders);

// These two give the positions of the holdings that must go. Of live jobs, only fillers are among them.
std::vector<std::size_t> over_cap(const NodeDisk& disk, const std::vector<Holding>& holdings);
std::vector<std::size_t> to_reclaim(const NodeDisk& disk, const std::vector<Holding>& holdings,
                                    const DiskUse& lost = {});

}  // namespace inspan::policy
