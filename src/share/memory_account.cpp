#include "share/memory_account.h"

#include <fcntl.h>

#include <algorithm>

namespace inspan::share {

int Ledger::slots() const {
  return static_cast<int>(std::clamp<std::int64_t>(shared(job_.header().slots), 0, kMostProcesses));
}

std::int64_t Ledger::used(int share) const {
  std::int64_t sum = 0;
  for (int slot = 0, end = slots(); slot < end; ++slot) {
    Holding& holding = job_.account(share).holdings[slot];
    // The two counters are read in this order, since a context's size moves from the first to the second.
    sum += shared(holding.allocated);
    sum += shared(holding.unseen);
  }
  return sum;
}

bool Ledger::lock(int slot, short type) const {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
  return ::fcntl(job_.ledger_file(), F_OFD_SETLK, &range) == 0;
}

void Ledger::clear(int slot) const {
  for (int share = 0; share < job_.shares(); ++share) {
    Holding& holding = job_.account(share).holdings[slot];
    shared(holding.allocated) = shared(holding.unseen) = 0;
  }
}

// A slot whose byte can be locked belongs to no living process.
void Ledger::sweep() const {
  for (int slot = 0; slot < slots(); ++slot) {
    if (slot == slot_ || !lock(slot, F_WRLCK)) continue;
    clear(slot);
    lock(slot, F_UNLCK);
  }
}

bool Ledger::has_slot() {
  for (int slot = 0; slot_ < 0 && slot < kMostProcesses; ++slot) {
    if (!lock(slot, F_WRLCK)) continue;
    clear(slot_ = slot);
    const auto end = shared(job_.header().slots);
    for (std::int64_t seen = end; seen <= slot && !end.compare_exchange_weak(seen, slot + 1);) {
    }
  }
  return slot_ >= 0;
}

// This is the idea of Dekker's algorithm. Each process writes its own counter and then reads the others, so of two that
// race for the last room at least one sees the other. If both do, they back off for different times and try again.
bool Ledger::take(int share, std::int64_t bytes) {
  constexpr int kMostTries = 20;
  for (int tries = 1; tries <= kMostTries && has_slot() && bytes <= limit(share) - used(share); ++tries) {
    add(share, bytes);
    if (used(share) <= limit(share)) return true;
    add(share, -bytes);
    pause(now() % 1024 * 200 * tries);
  }
  return false;
}

void Ledger::add(int share, std::int64_t bytes) {
  if (has_slot()) shared(job_.account(share).holdings[slot_].allocated) += bytes;
}

void Ledger::set_unseen(int share, std::int64_t bytes) {
  if (has_slot()) shared(job_.account(share).holdings[slot_].unseen) = bytes;
}

}  // namespace inspan::share
