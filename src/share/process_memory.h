// The memory that this process holds on the GPUs, and the charges for it in the job's memory accounts.
#pragma once

#include <array>
#include <mutex>

#include "share/driver.h"
#include "share/memory_account.h"

namespace inspan::share {

// Returns what an allocation of this size takes of a card. A large allocation has whole pages to itself.
std::int64_t footprint(std::size_t bytes);

// The allocations, pools and graph memory of this process. Each process has one such object, and all of it is used
// under `mutex`.
class ProcessMemory {
 public:
  static ProcessMemory& get() { return PerProcess<ProcessMemory>::get(); }

  struct Allocation {
    int share = kNoShare;
    std::int64_t bytes = 0;
    cuda::Context context = nullptr;  // Destroying this context frees the allocation.
    bool managed = false;             // The allocation is managed memory, which NVML does not count.
  };

  // Pools and graphs keep memory that is not in use, and they are charged for all that they keep.
  struct Pool {
    int share = kNoShare;
    std::int64_t charged = 0;
  };
  struct Gpu {
    cuda::Device graphs_device = -1;  // The device, once a graph has allocated there.
    std::int64_t graphs_charged = 0;
    std::int64_t managed = 0;
    std::int64_t measured_at = 0;
    std::int64_t suspected = 0;  // The bytes that the calls of implicit_memory.h may have taken since `measured_at`.
    int calls_under_way = 0;
  };

  // Charges the bytes to the share if there is room, or if trimming and measuring can make room. Returns whether it
  // did.
  bool reserve(int share, std::int64_t bytes);
  bool is_over(int share);

  // Calls the driver, which may block, with the mutex released. The share is not measured meanwhile.
  template <class Call>
  Status call_unlocked(int share, Call call) {
    ++gpus[share].calls_under_way;
    const Status status = (ScopedUnlock(mutex), call());
    --gpus[share].calls_under_way;
    return status;
  }

  void refund(const Allocation& allocation);

  // These functions correct the charges for pools and graphs to what the driver says that they keep.
  void recount(cuda::Pool handle, Pool& pool);
  void recount_graphs(int share);
  void recount(int share);
  // Makes the share's pools and graphs give back the memory that they keep unused.
  void trim(int share);

  // Has the agent ask NVML what the process holds, and charges what is not accounted for as unseen memory. Returns
  // false if it did not measure, as when the last measurement is newer than `age`.
  bool measure(int share, std::int64_t age);

  Mutex mutex;
  MemoryAccount account;
  Map<std::uint64_t, Allocation> allocations;  // The key is the address, or an array's handle.
  Map<cuda::Pool, Pool> pools;
  std::array<Gpu, kMaxShares> gpus;
  std::int64_t graph_trims = 0;
  std::atomic<bool> keeps_pools = false;  // This flag may be read without the mutex.

 private:
  std::int64_t agent_silent_until_ = 0;
};

// Frees an allocation with `call`, and refunds it if it is a recorded one.
template <class Call>
Status release(std::uint64_t key, Call call) {
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const auto known = process_memory.allocations.find(key);
  if (known == process_memory.allocations.end()) return ScopedUnlock(process_memory.mutex), call();
  // The record is taken out first, since another thread may be given the same address before this thread has the mutex
  // back.
  const ProcessMemory::Allocation allocation = known->second;
  process_memory.allocations.erase(known);
  const Status status = process_memory.call_unlocked(allocation.share, call);
  ok(status) ? process_memory.refund(allocation) : void(process_memory.allocations.emplace(key, allocation));
  return status;
}

}  // namespace inspan::share
