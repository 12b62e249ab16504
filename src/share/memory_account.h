// This process's access to the job's memory accounts, which are counters in a file that all the job's processes map.
#pragma once

#include <atomic>
#include <cstdint>

#include "share/job_shares.h"

namespace inspan::share {

// Returns an atomic view of a word that other processes use too.
inline std::atomic_ref<std::int64_t> as_atomic(std::int64_t& word) {
  return std::atomic_ref(word);
}

// This process's slot in the account file, and the sums over all slots. Only one thread at a time may use it;
// `ProcessMemory` owns it and guards it with its mutex.
class MemoryAccount {
 public:
  // Returns the memory of all the job's processes. That includes dead ones, until `clear_dead_slots` has been called.
  std::int64_t used(int share) const;
  std::int64_t limit(int share) const { return job_.account(share).limit; }
  void clear_dead_slots() const;

  // Adds to what this process has allocated, unless the job would then be over its limit. Returns whether it did.
  bool try_add(int share, std::int64_t bytes);

  // These two functions record memory that is held already, whatever the limit.
  void add(int share, std::int64_t bytes);
  void set_unseen(int share, std::int64_t bytes);

  Holding own(int share) const { return slot_ < 0 ? Holding() : job_.account(share).holdings[slot_]; }

 private:
  // Takes the first free slot unless this process has one, and returns whether it has one now.
  bool acquire_slot();
  bool lock(int slot, short type) const;
  void clear(int slot) const;
  int slots() const;

  JobShares& job_ = JobShares::get();
  int slot_ = -1;
};

}  // namespace inspan::share
