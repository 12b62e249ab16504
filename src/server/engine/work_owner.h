// Says whose work a piece of work is, so that the server's threads can share their time fairly.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace inspan::server {

using CpuTime = std::chrono::nanoseconds;

// This is the CPU time that the calling thread has used. It leaves out waits for a disk, which are no caller's doing.
CpuTime thread_cpu_time();

// The work of one lane is done in order, and lanes take turns.
struct Lane {
  std::string name;       // It is empty for the server's own work, which has no limits.
  bool is_paced = false;  // The work gets only a part of the threads' time, even if they have nothing else to do.
};

// Work that continues a request goes ahead of its lane's new requests.
enum class Arrival : std::uint8_t { fresh, continuing };

// A lane that holds much memory for requests `in_progress` starts no more of them. One whose caller has left much
// `unsent`, by not reading its answers, does no work at all.
enum class Held : std::uint8_t { in_progress, unsent };

template <class Item, class Clock = std::chrono::steady_clock>
class FairQueue;

// While this lives, whatever the thread gives to the engine is in that lane.
class LaneScope {
 public:
  explicit LaneScope(const Lane& lane);
  ~LaneScope();
  LaneScope(const LaneScope&) = delete;
  LaneScope& operator=(const LaneScope&) = delete;

  static Lane current();

 private:
  const Lane* outer_;
};

}  // namespace inspan::server
