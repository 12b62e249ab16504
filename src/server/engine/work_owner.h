// Says whom each piece of work is for, so that the server's threads can share their time fairly between callers.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace inspan::server {

using CpuTime = std::chrono::nanoseconds;

// Returns the CPU time that the calling thread has used. That leaves out waits for a disk, which are no caller's doing.
CpuTime thread_cpu_time();

// The party that work is charged to in a FairQueue: a user, all agents together, or an anonymous address. It is a flow,
// in the terms of fair queueing. One owner's work is done in order, and owners share the time.
struct WorkOwner {
  std::string name;  // The name is empty for the server's own work, which has no limits.
  bool is_throttled =
      false;  // Throttled work gets only a part of the threads' time, even if they have nothing else to do.
};

// Work that continues a request goes ahead of its owner's new requests.
enum class Arrival : std::uint8_t { fresh, continuing };

// The kinds of memory that are charged to an owner. An owner with much memory in requests that are `in_progress` starts
// no more of them. An owner that has left much `unsent`, by not reading its answers, gets no work done at all.
enum class MemoryKind : std::uint8_t { in_progress, unsent };

template <class Item, class Clock = std::chrono::steady_clock>
class FairQueue;

// While a WorkOwnerScope lives, whatever its thread queues on the engine belongs to that owner.
class WorkOwnerScope {
 public:
  explicit WorkOwnerScope(const WorkOwner& work_owner);
  ~WorkOwnerScope();
  WorkOwnerScope(const WorkOwnerScope&) = delete;
  WorkOwnerScope& operator=(const WorkOwnerScope&) = delete;

  static WorkOwner current();

 private:
  const WorkOwner* outer_;
};

}  // namespace inspan::server
