// Joins the gates of launch_gate.h to the program's threads and to the agent's socket. While nobody else wants a GPU,
// or no agent listens, the GPU's gate stands open and nothing is recorded.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "share/driver.h"
#include "share/job_shares.h"
#include "share/launch_gate.h"

namespace inspan::share {

// This process's client of the agent's time slicer. Any of the program's threads may call it. The first launch that
// reaches a gate starts a listener thread, which reads the agent's orders and polls the gates.
class TimeSliceClient {
 public:
  static TimeSliceClient& get() { return PerProcess<TimeSliceClient>::get(); }
  TimeSliceClient();
  void close_after_fork() const;

  // Waits until a launch on the stream may go. Returns the share whose gate tracks the launch, for which the caller
  // must then call `leave`, or else kNoShare.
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

  // Drops the gates' events in a context. Call it before the context is destroyed.
  static void forget(cuda::Context context);

 private:
  int share_of(cuda::Stream stream);
  bool wait_at_gate(int share);
  void start();
  void send_outbox();
  void after_change(int share);
  void disconnect();

  // These functions run on the listener thread.
  void listen();
  void read_order();

  JobShares& job_ = JobShares::get();
  std::vector<LaunchGate> gates_ = std::vector<LaunchGate>(job_.shares());
  // A count of each gate's changes, which is the futex that threads wait on.
  std::array<std::atomic<std::uint32_t>, kMaxShares> changes_{};
  // The last stream that was found to belong to each share.
  std::array<std::atomic<cuda::Stream>, kMaxShares> last_streams_{};
  std::vector<Message> outbox_;
  Mutex mutex_;
  int agent_fd_ = -1;
  bool started_ = false;
  bool exiting_ = false;
};

// Calls a real function that launches on the stream, once the stream's gate lets it.
template <auto& kReal, class... Arguments>
Status launch_through_gate(cuda::Stream stream, Arguments... arguments) {
  TimeSliceClient& client = TimeSliceClient::get();
  const int share = client.enter(effective_stream(kReal, stream));
  const Status status = kReal(arguments...);
  if (share != kNoShare) client.leave(share, effective_stream(kReal, stream));
  return status;
}

}  // namespace inspan::share
