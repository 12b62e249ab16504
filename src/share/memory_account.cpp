#include "share/memory_account.h"

#include <fcntl.h>

#include <algorithm>

namespace inspan::share {

int MemoryAccount::slots() const {
  return static_cast<int>(std::clamp<std::int64_t>(as_atomic(job_.header().slots), 0, kMaxProcesses));
}

std::int64_t MemoryAccount::used(int share) const {
  std::int64_t sum = 0;
  for (int slot = 0, end = slots(); slot < end; ++slot) {
    Holding& holding = job_.account(share).holdings[slot];
    // The two counters are read in this order, since a context's size moves from the first to the second.
    sum += as_atomic(holding.allocated);
    sum += as_atomic(holding.unseen);
  }
  return sum;
}

bool MemoryAccount::lock(int slot, short type) const {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
  return ::fcntl(job_.account_fd(), F_OFD_SETLK, &range) == 0;
}

void MemoryAccount::clear(int slot) const {
  for (int share = 0; share < job_.shares(); ++share) {
    Holding& holding = job_.account(share).holdings[slot];
    as_atomic(holding.allocated) = as_atomic(holding.unseen) = 0;
  }
}

// A slot whose byte can be locked belongs to no living process.
void MemoryAccount::clear_dead_slots() const {
  for (int slot = 0; slot < slots(); ++slot) {
    if (slot == slot_ || !lock(slot, F_WRLCK)) continue;
    clear(slot);
    lock(slot, F_UNLCK);
  }
}

bool MemoryAccount::acquire_slot() {
  for (int slot = 0; slot_ < 0 && slot < kMaxProcesses; ++slot) {
    if (!lock(slot, F_WRLCK)) continue;
    clear(slot_ = slot);
    const auto end = as_atomic(job_.header().slots);
    for (std::int64_t seen = end; seen <= slot && !end.compare_exchange_weak(seen, slot + 1);) {
    }
  }
  return slot_ >= 0;
}

// This is the idea of Dekker's algorithm. Each process writes its own counter and then reads the others, so of two that
// race for the last room at least one sees the other. If both do, they back off for different times and try again.
bool MemoryAccount::try_add(int share, std::int64_t bytes) {
  constexpr int kMaxTries = 20;
  for (int tries = 1; tries <= kMaxTries && acquire_slot() && bytes <= limit(share) - used(share); ++tries) {
    add(share, bytes);
    if (used(share) <= limit(share)) return true;
    add(share, -bytes);
    pause(now() % 1024 * 200 * tries);
  }
  return false;
}

void MemoryAccount::add(int share, std::int64_t bytes) {
  if (acquire_slot()) as_atomic(job_.account(share).holdings[slot_].allocated) += bytes;
}

void MemoryAccount::set_unseen(int share, std::int64_t bytes) {
  if (acquire_slot()) as_atomic(job_.account(share).holdings[slot_].unseen) = bytes;
}

}  // namespace inspan::share
