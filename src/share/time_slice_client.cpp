#include "share/time_slice_client.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <mutex>
#include <utility>

namespace inspan::share {
namespace {

constexpr std::int64_t kReconnectAfter = kSecond / 2;

// An agent that works lets no launch wait this long. After this timeout the connection is shut down, which opens the
// gates.
constexpr std::int64_t kAgentTimeout = 15 * kSecond;

void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t value, std::int64_t longest) {
  const timespec span = timespec_of(longest);
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, &span, nullptr, 0);
}

}  // namespace

TimeSliceClient::TimeSliceClient() {
  for (int share = 0; share < job_.shares(); ++share) gates_[share].attach(share, job_.shares(), outbox_);
}

void TimeSliceClient::close_after_fork() const {
  ::close(agent_fd_);
}

// Returns a stream's share. A stream nearly always belongs to the current context, and checking that takes three more
// calls to the driver. So the answer is remembered for as long as the program keeps to one stream.
int TimeSliceClient::share_of(cuda::Stream stream) {
  const int current = job_.current_share();
  if (reinterpret_cast<std::uintptr_t>(stream) <= cuda::kPerThreadStream) return current;
  if (current != kNoShare && last_streams_[current].load(std::memory_order_relaxed) == stream) return current;
  if (is_capturing(stream)) return kNoShare;
  const ScopedContext in_context(context_of(stream));
  const int share = job_.current_share();
  if (share != kNoShare) last_streams_[share].store(stream, std::memory_order_relaxed);
  return share;
}

void TimeSliceClient::after_change(int share) {
  ++changes_[share];
  if (gates_[share].has_waiters())
    ::syscall(SYS_futex, &changes_[share], FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void TimeSliceClient::send_outbox() {
  for (const Message& message : outbox_) {
    if (::send(agent_fd_, &message, sizeof message, MSG_NOSIGNAL) < 0) ::shutdown(agent_fd_, SHUT_RDWR);
  }
  outbox_.clear();
}

void TimeSliceClient::disconnect() {
  ::close(std::exchange(agent_fd_, -1));
  for (int share = 0; share < job_.shares(); ++share) {
    gates_[share].on_agent_gone();
    after_change(share);
  }
}

void TimeSliceClient::start() {
  started_ = true;
  agent_fd_ = job_.connect_to_agent();
  // This exit handler runs before the driver's own, which were registered earlier.
  std::ignore = std::atexit([] {
    TimeSliceClient* const client = PerProcess<TimeSliceClient>::if_made();
    if (client != nullptr) (std::lock_guard(client->mutex_), client->exiting_ = true);
  });
  // The listener thread blocks every signal, because the program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const auto run = [](void* client) -> void* { return static_cast<TimeSliceClient*>(client)->listen(), nullptr; };
  const bool listens = ::pthread_create(&thread, nullptr, run, this) == 0;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (listens) ::pthread_detach(thread);
  if (!listens || agent_fd_ < 0) disconnect();
}

bool TimeSliceClient::wait_at_gate(int share) {
  const std::lock_guard lock(mutex_);
  if (!started_) start();
  LaunchGate& gate = gates_[share];
  gate.arrive();
  std::int64_t since = now();
  for (Gate seen = gate.state(); !exiting_;) {
    const std::int64_t time = now();
    if (std::exchange(seen, gate.state()) != gate.state()) since = time;
    const LaunchGate::Admission admission = gate.admit(time, time - since);
    if (admission != LaunchGate::Admission::refused) return admission == LaunchGate::Admission::tracked;
    send_outbox();
    if (time - since > kAgentTimeout) ::shutdown(agent_fd_, SHUT_RDWR);
    const std::uint32_t changes = changes_[share];
    const ScopedUnlock unlocked(mutex_);
    sleep_while(changes_[share], changes, seen == Gate::shut ? kSecond : kBacklogPollInterval);
  }
  return false;
}

void TimeSliceClient::leave(int share, cuda::Stream stream) {
  const cuda::Context context = context_of(stream);
  const std::lock_guard lock(mutex_);
  gates_[share].leave(context, stream, now());
}

void TimeSliceClient::forget(cuda::Context context) {
  TimeSliceClient* const client = PerProcess<TimeSliceClient>::if_made();
  if (client == nullptr) return;
  const std::lock_guard lock(client->mutex_);
  for (LaunchGate& gate : client->gates_) gate.forget(context);
}

void TimeSliceClient::read_order() {
  Order order;
  if (::recv(agent_fd_, &order, sizeof order, 0) != sizeof order) return disconnect();
  if (order.share >= gates_.size()) return;
  gates_[order.share].apply_order(order, now());
  after_change(order.share);
}

void TimeSliceClient::listen() {
  const std::lock_guard lock(mutex_);
  while (!exiting_) {
    std::int64_t wait = agent_fd_ < 0 ? kReconnectAfter : INT64_MAX;
    for (int share = 0; share < job_.shares(); ++share) {
      LaunchGate& gate = gates_[share];
      const Gate before = gate.state();
      gate.poll(now());
      if (gate.state() != before) after_change(share);
      if (gate.poll_interval() > 0) wait = std::min(wait, gate.poll_interval());
    }
    send_outbox();
    const timespec longest = timespec_of(wait);
    pollfd news{agent_fd_, POLLIN, 0};
    (ScopedUnlock(mutex_), ::ppoll(&news, 1, wait < INT64_MAX ? &longest : nullptr, nullptr));
    if (agent_fd_ < 0) {
      // The gates stay open until the agent answers.
      agent_fd_ = job_.connect_to_agent();
      for (int share = 0; agent_fd_ >= 0 && share < job_.shares(); ++share) gates_[share].request_gpu();
    } else if (news.revents != 0) {
      read_order();
    }
  }
}

}  // namespace inspan::share
