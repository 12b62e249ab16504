// This process's part in the job's ledger. For one thread at a time.
#pragma once

#include <atomic>
#include <cstdint>

#include "share/job.h"

namespace inspan::share {

inline std::atomic_ref<std::int64_t> shared(std::int64_t& word) {
  return std::atomic_ref(word);
}

class Ledger {
 public:
  // Of all the job's processes, dead ones too until they are swept.
  std::int64_t used(int share) const;
  std::int64_t limit(int share) const { return job_.account(share).limit; }
  void sweep() const;

  // Adds to what this process has allocated, unless the job would then be over its limit.
  bool take(int share, std::int64_t bytes);

  // These two record what is so, whatever the limit.
  void add(int share, std::int64_t bytes);
  void set_unseen(int share, std::int64_t bytes);

  Holding own(int share) const { return slot_ < 0 ? Holding() : job_.account(share).holdings[slot_]; }

 private:
  bool has_slot();
  bool lock(int slot, short type) const;
  void clear(int slot) const;
  int slots() const;

  Job& job_ = Job::get();
  int slot_ = -1;
};

}  // namespace inspan::share
