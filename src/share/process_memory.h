// What this process has on the GPUs, and the charges for it. All of it is used under `mutex`.
#pragma once

#include <array>
#include <mutex>

#include "share/driver.h"
#include "share/memory_account.h"

namespace inspan::share {

// What a size takes of a card: large allocations have whole pages to themselves.
std::int64_t footprint(std::size_t bytes);

class Books {
 public:
  static Books& get() { return PerProcess<Books>::get(); }

  struct Allocation {
    int share = kNoShare;
    std::int64_t bytes = 0;
    cuda::Context context = nullptr;  // whose end frees it
    bool managed = false;             // NVML does not count those
  };

  // Pools and graphs keep memory that is not in use, and they are charged for all that they keep.
  struct Pool {
    int share = kNoShare;
    std::int64_t charged = 0;
  };
  struct Gpu {
    cuda::Device graphs_device = -1;  // once a graph has allocated there
    std::int64_t graphs_charged = 0;
    std::int64_t managed = 0;
    std::int64_t measured_at = 0;
    std::int64_t suspected = 0;  // bytes that the calls of hidden.h may have taken since then
    int calls_under_way = 0;
  };

  // Charges for it if there is room, or can be made.
  bool reserve(int share, std::int64_t bytes);
  bool is_over(int share);

  // Calls the driver, which may block, with the mutex let go.
  template <class Call>
  Status meanwhile(int share, Call call) {
    ++gpus[share].calls_under_way;
    const Status status = (Unlocked(mutex), call());
    --gpus[share].calls_under_way;
    return status;
  }

  void refund(const Allocation& allocation);

  // Brings the charges for pools and graphs into line with what the driver says that they keep.
  void recount(cuda::Pool handle, Pool& pool);
  void recount_graphs(int share);
  void recount(int share);
  void trim(int share);

  // Has the agent ask NVML what the process holds, unless it has within `age`, and charges what is not accounted for.
  bool measure(int share, std::int64_t age);

  Mutex mutex;
  Ledger ledger;
  Map<std::uint64_t, Allocation> allocations;  // by address, or an array's handle
  Map<cuda::Pool, Pool> pools;
  std::array<Gpu, kMostShares> gpus;
  std::int64_t graph_trims = 0;
  std::atomic<bool> keeps_pools = false;  // may be read without the mutex

 private:
  std::int64_t agent_silent_until_ = 0;
};

// Frees an allocation, known or not, by whichever call.
template <class Call>
Status release(std::uint64_t key, Call call) {
  Books& books = Books::get();
  const std::lock_guard lock(books.mutex);
  const auto known = books.allocations.find(key);
  if (known == books.allocations.end()) return Unlocked(books.mutex), call();
  // Taken out first, since another thread may be given the same address before this one is back.
  const Books::Allocation allocation = known->second;
  books.allocations.erase(known);
  const Status status = books.meanwhile(allocation.share, call);
  ok(status) ? books.refund(allocation) : void(books.allocations.emplace(key, allocation));
  return status;
}

}  // namespace inspan::share
