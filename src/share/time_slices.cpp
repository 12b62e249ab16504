#include "share/time_slices.h"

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

constexpr std::int64_t kRedialAfter = kSecond / 2;

// An agent that works lets no launch wait this long. After this timeout the connection is shut down, which opens the
// gates.
constexpr std::int64_t kAgentPatience = 15 * kSecond;

void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t value, std::int64_t longest) {
  const timespec span = timespec_of(longest);
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, &span, nullptr, 0);
}

}  // namespace

Turns::Turns() {
  for (int share = 0; share < job_.shares(); ++share) gates_[share].attach(share, job_.shares(), outbox_);
}

void Turns::abandon() const {
  ::close(line_);
}

// Returns a stream's share. A stream nearly always belongs to the current context, and checking that takes three more
// calls to the driver. So the answer is remembered for as long as the program keeps to one stream.
int Turns::share_of(cuda::Stream stream) {
  const int current = job_.current_share();
  if (reinterpret_cast<std::uintptr_t>(stream) <= cuda::kPerThreadStream) return current;
  if (current != kNoShare && last_streams_[current].load(std::memory_order_relaxed) == stream) return current;
  if (is_capturing(stream)) return kNoShare;
  const InContext in_context(context_of(stream));
  const int share = job_.current_share();
  if (share != kNoShare) last_streams_[share].store(stream, std::memory_order_relaxed);
  return share;
}

void Turns::after_change(int share) {
  ++changes_[share];
  if (gates_[share].has_waiters())
    ::syscall(SYS_futex, &changes_[share], FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Turns::send_outbox() {
  for (const Message& message : outbox_) {
    if (::send(line_, &message, sizeof message, MSG_NOSIGNAL) < 0) ::shutdown(line_, SHUT_RDWR);
  }
  outbox_.clear();
}

void Turns::hang_up() {
  ::close(std::exchange(line_, -1));
  for (int share = 0; share < job_.shares(); ++share) {
    gates_[share].on_agent_gone();
    after_change(share);
  }
}

void Turns::start() {
  started_ = true;
  line_ = job_.call_agent();
  // This exit handler runs before the driver's own, which were registered earlier.
  std::ignore = std::atexit([] {
    Turns* const turns = PerProcess<Turns>::if_made();
    if (turns != nullptr) (std::lock_guard(turns->mutex_), turns->exiting_ = true);
  });
  // The listener thread blocks every signal, because the program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const auto run = [](void* turns) -> void* { return static_cast<Turns*>(turns)->listen(), nullptr; };
  const bool listens = ::pthread_create(&thread, nullptr, run, this) == 0;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (listens) ::pthread_detach(thread);
  if (!listens || line_ < 0) hang_up();
}

bool Turns::wait_at_gate(int share) {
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
    if (time - since > kAgentPatience) ::shutdown(line_, SHUT_RDWR);
    const std::uint32_t changes = changes_[share];
    const Unlocked unlocked(mutex_);
    sleep_while(changes_[share], changes, seen == Gate::shut ? kSecond : kGlance);
  }
  return false;
}

void Turns::leave(int share, cuda::Stream stream) {
  const cuda::Context context = context_of(stream);
  const std::lock_guard lock(mutex_);
  gates_[share].leave(context, stream, now());
}

void Turns::forget(cuda::Context context) {
  Turns* const turns = PerProcess<Turns>::if_made();
  if (turns == nullptr) return;
  const std::lock_guard lock(turns->mutex_);
  for (LaunchGate& gate : turns->gates_) gate.forget(context);
}

void Turns::read_order() {
  Order order;
  if (::recv(line_, &order, sizeof order, 0) != sizeof order) return hang_up();
  if (order.share >= gates_.size()) return;
  gates_[order.share].obey(order, now());
  after_change(order.share);
}

void Turns::listen() {
  const std::lock_guard lock(mutex_);
  while (!exiting_) {
    std::int64_t wait = line_ < 0 ? kRedialAfter : INT64_MAX;
    for (int share = 0; share < job_.shares(); ++share) {
      LaunchGate& gate = gates_[share];
      const Gate before = gate.state();
      gate.look(now());
      if (gate.state() != before) after_change(share);
      if (gate.look_interval() > 0) wait = std::min(wait, gate.look_interval());
    }
    send_outbox();
    const timespec longest = timespec_of(wait);
    pollfd news{line_, POLLIN, 0};
    (Unlocked(mutex_), ::ppoll(&news, 1, wait < INT64_MAX ? &longest : nullptr, nullptr));
    if (line_ < 0) {
      // The gates stay open until the agent answers.
      line_ = job_.call_agent();
      for (int share = 0; line_ >= 0 && share < job_.shares(); ++share) gates_[share].ask();
    } else if (news.revents != 0) {
      read_order();
    }
  }
}

}  // namespace inspan::share
