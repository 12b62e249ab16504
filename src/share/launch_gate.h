// A process's gate on one GPU, which decides which launches may go and what the agent is told about them. The gate has
// no clock, lock, thread or socket of its own, so that the simulation in tests/unit/shares runs this very code.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "share/api/protocol.h"
#include "share/backlog.h"
#include "share/support.h"

namespace inspan::share {

// The time between two polls of work that is under way.
inline constexpr std::int64_t kBacklogPollInterval = kMillisecond / 4;

// The state machine of a gate. `TimeSliceClient` owns one for each share, and calls it under its own mutex, except
// where a comment says otherwise.
class LaunchGate {
 public:
  enum class Admission : std::uint8_t {
    refused,  // The thread must wait, and try again.
    tracked,  // The thread must call `leave` after its launch.
    untracked
  };

  // Sets which of the job's `shares` this gate is for. The gate adds its messages for the agent to `outbox`.
  void attach(int share, int shares, std::vector<Message>& outbox);

  // These two functions need no lock. A launch calls `passes_untracked` first, and has nothing more to do if that
  // returns true.
  Gate state() const { return state_.load(std::memory_order_relaxed); }
  bool passes_untracked() {
    const Gate gate = state();
    if (gate == Gate::open) return true;
    const std::uint32_t before = launches_.fetch_add(1, std::memory_order_relaxed);
    return gate == Gate::counted && before % kTrackedOneIn != 0 && before >= all_tracked_until_;
  }

  // A launching thread calls these functions. It counts as waiting from `arrive` until it is admitted.
  void arrive() { ++waiting_; }
  Admission admit(std::int64_t now, std::int64_t waited);
  void leave(cuda::Context context, cuda::Stream stream, std::int64_t now);
  bool has_waiters() const { return waiting_ > 0; }

  void request_gpu();
  void apply_order(const Order& order, std::int64_t now);
  void on_agent_gone();
  void forget(cuda::Context context) { backlog_.forget(context); }

  // Polls the work that is under way. Call it again within `poll_interval`, unless that is 0.
  void poll(std::int64_t now);
  std::int64_t poll_interval() const;

 private:
  // A `counted` gate tracks some launches, so that a long queue is not taken for idleness. After a time with few
  // launches it tracks the whole of the next burst, whose kernels may be long.
  static constexpr std::uint32_t kTrackedOneIn = 16;
  static constexpr std::uint32_t kBurst = 64;

  bool is_metered() const { return state() == Gate::turn || state() == Gate::probe; }
  void report();
  void report_usage(std::int64_t now);
  void report_backlog();

  std::atomic<Gate> state_ = Gate::shut;
  std::atomic<std::uint32_t> launches_ = 0;  // The launches since the last report of usage.
  std::atomic<std::uint32_t> all_tracked_until_ = kBurst;
  std::uint8_t share_ = 0;
  bool has_peers_ = false;  // The job also has shares of other GPUs.
  std::vector<Message>* outbox_ = nullptr;

  // The number of the latest request for the GPU.
  std::uint32_t request_ = 0;
  bool wants_ = false;       // The latest request still stands.
  bool draining_ = false;    // The agent has yet to hear that the work is done.
  bool introduced_ = false;  // The agent knows that this process reports its usage.
  bool warming_up_ = false;  // The next report of usage is to be left out.
  int passes_ = 0;           // The launches that may go whatever the gate's state.
  int waiting_ = 0;          // The threads that wait at the gate.
  int launching_ = 0;        // The threads that have been admitted and have not left.
  int reported_backlog_ = 0;
  Backlog backlog_;

  std::int64_t busy_at_ = 0;
  std::int64_t polled_at_ = 0;
  std::int64_t reported_at_ = 0;
  std::int64_t busy_for_ = 0;  // The time with work on the GPU since `reported_at_`.
};

}  // namespace inspan::share
