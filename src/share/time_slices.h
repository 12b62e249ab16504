// Joins the gates of launch_gate.h to the program's threads and to the agent's socket. While nobody else wants a GPU,
// or no agent listens, its gate stands open and nothing is recorded.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "share/driver.h"
#include "share/job.h"
#include "share/launch_gate.h"

namespace inspan::share {

class Turns {
 public:
  static Turns& get() { return PerProcess<Turns>::get(); }
  Turns();
  void abandon() const;

  // The share whose gate tracks a launch on the stream, and which must then be left; or kNoShare.
  int enter(cuda::Stream stream) {
    const int share = job_.shares() == 1 ? 0 : share_of(stream);
    if (share == kNoShare) return kNoShare;
    const std::atomic_ref launched_at(job_.account(share).launched_at_ms);
    const std::int64_t time = now(CLOCK_MONOTONIC_COARSE) / kMillisecond;
    if (launched_at.load(std::memory_order_relaxed) != time) launched_at.store(time, std::memory_order_relaxed);
    if (gates_[share].passes_untracked() || is_capturing(stream)) return kNoShare;
    return wait_at_gate(share) ? share : kNoShare;
  }
  void leave(int share, cuda::Stream stream);

  // Before the context is destroyed.
  static void forget(cuda::Context context);

 private:
  int share_of(cuda::Stream stream);
  bool wait_at_gate(int share);
  void start();
  void send_outbox();
  void after_change(int share);
  void hang_up();

  // On the thread of our own.
  void listen();
  void read_order();

  Job& job_ = Job::get();
  std::vector<LaunchGate> gates_ = std::vector<LaunchGate>(job_.shares());
  std::array<std::atomic<std::uint32_t>, kMostShares> changes_{};      // of each gate, to sleep on
  std::array<std::atomic<cuda::Stream>, kMostShares> last_streams_{};  // that were found to belong to each share
  std::vector<Message> outbox_;
  Mutex mutex_;
  int line_ = -1;
  bool started_ = false;
  bool exiting_ = false;
};

template <auto& kReal, class... Arguments>
Status in_turn(cuda::Stream stream, Arguments... arguments) {
  Turns& turns = Turns::get();
  const int share = turns.enter(stream_meant(kReal, stream));
  const Status status = kReal(arguments...);
  if (share != kNoShare) turns.leave(share, stream_meant(kReal, stream));
  return status;
}

}  // namespace inspan::share
