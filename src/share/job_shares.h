// The job's share folder, which is the folder that this library was loaded from, and the shares that its account file
// lists.
#pragma once

#include <array>
#include <atomic>

#include "gpu/api/cuda_api.h"
#include "share/api/protocol.h"
#include "share/support.h"

namespace inspan::share {

inline constexpr int kNoShare = -1;

// The job's shares and their mapped account file. Each process has one such object, which any thread may use.
class JobShares {
 public:
  static JobShares& get() { return PerProcess<JobShares>::get(); }
  JobShares();
  void close_after_fork();

  // Returns the number of shares. That is 0 if the account file cannot be opened, and every call is then passed on
  // unchanged.
  int shares() const { return shares_; }
  Header& header() const { return *static_cast<Header*>(mapped_); }
  Account& account(int share) const {
    return *reinterpret_cast<Account*>(static_cast<char*>(mapped_) + account_offset(share));
  }
  int account_fd() const { return account_fd_; }

  // These functions return the index of a share, or kNoShare. CUDA and NVML number GPUs differently, so a share is
  // matched by its GPU's UUID.
  int share_named(const char* uuid) const;
  int share_of(cuda::Device device);
  int share_at(const cuda::Location& location);
  int current_share();

  // Returns a new non-blocking connection to the agent, or -1 while no agent listens.
  int connect_to_agent() const;

 private:
  int folder_ = -1;
  int account_fd_ = -1;
  void* mapped_ = nullptr;
  int shares_ = 0;
  std::array<std::atomic<int>, kMaxShares> by_device_{};  // Each device's share plus 2, or 0 until it is known.
};

}  // namespace inspan::share
