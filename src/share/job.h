// The job's folder, which is the one that this library was loaded from, and the shares that its ledger lists.
#pragma once

#include <array>
#include <atomic>

#include "gpu/api/cuda_api.h"
#include "share/api/protocol.h"
#include "share/support.h"

namespace inspan::share {

inline constexpr int kNoShare = -1;

class Job {
 public:
  static Job& get() { return PerProcess<Job>::get(); }
  Job();
  void abandon();

  // None where the ledger cannot be opened. Every call is then passed on as it is.
  int shares() const { return shares_; }
  Header& header() const { return *static_cast<Header*>(mapped_); }
  Account& account(int share) const {
    return *reinterpret_cast<Account*>(static_cast<char*>(mapped_) + account_offset(share));
  }
  int ledger_file() const { return ledger_; }

  // CUDA and NVML number GPUs differently, so they are known by their UUIDs.
  int share_named(const char* uuid) const;
  int share_of(cuda::Device device);
  int share_at(const cuda::Location& location);
  int current_share();

  // A new connection that does not block, or -1 while no agent listens.
  int call_agent() const;

 private:
  int folder_ = -1;
  int ledger_ = -1;
  void* mapped_ = nullptr;
  int shares_ = 0;
  std::array<std::atomic<int>, kMostShares> by_device_{};  // two more than the share, once it is known
};

}  // namespace inspan::share
