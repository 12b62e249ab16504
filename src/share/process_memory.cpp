#include "share/process_memory.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace inspan::share {
namespace {

constexpr std::int64_t kAgentsPatience = 5 * kSecond;
constexpr std::int64_t kSilence = 60 * kSecond;  // An agent that did not answer is not asked again for this long.

// Returns the bytes that NVML says this process holds, or a negative number if the agent cannot tell. Sets `late` if
// the agent did not answer in time.
std::int64_t ask_agent(int share, bool& late) {
  const int line = Job::get().call_agent();
  if (line < 0) return -1;
  const Request request{.kind = Request::Kind::measure, .share = static_cast<std::uint8_t>(share)};
  ::send(line, &request, sizeof request, MSG_NOSIGNAL);
  pollfd answer{line, POLLIN, 0};
  const std::int64_t give_up = now() + kAgentsPatience;
  while (!late && answer.revents == 0) {
    const timespec left = timespec_of(std::max<std::int64_t>(give_up - now(), 0));
    late = ::ppoll(&answer, 1, &left, nullptr) <= 0 && now() >= give_up;
  }
  std::int64_t bytes = -1;
  if (::recv(line, &bytes, sizeof bytes, 0) != sizeof bytes) bytes = -1;
  ::close(line);
  return bytes;
}

}  // namespace

std::int64_t footprint(std::size_t bytes) {
  const auto size = static_cast<std::int64_t>(std::min<std::size_t>(bytes, std::size_t{1} << 60U));
  const std::int64_t unit = size > kMegabyte ? 2 * kMegabyte : 512;
  return (size + unit - 1) / unit * unit;
}

bool Books::reserve(int share, std::int64_t bytes) {
  if (bytes <= 0) return true;
  measure(share, kSecond);
  if (ledger.take(share, bytes)) return true;
  // Pools are trimmed before a refusal, as the driver itself does.
  trim(share);
  ledger.sweep();
  measure(share, 100 * kMillisecond);
  return ledger.take(share, bytes);
}

bool Books::is_over(int share) {
  if (ledger.used(share) <= ledger.limit(share)) return false;
  ledger.sweep();
  return ledger.used(share) > ledger.limit(share);
}

void Books::refund(const Allocation& allocation) {
  ledger.add(allocation.share, -allocation.bytes);
  if (allocation.managed) gpus[allocation.share].managed -= allocation.bytes;
}

void Books::recount(cuda::Pool handle, Pool& pool) {
  std::int64_t kept = 0;
  if (!ok(real::cuMemPoolGetAttribute(handle, cuda::PoolFigure::reserved, &kept))) return;
  ledger.add(pool.share, kept - std::exchange(pool.charged, kept));
}

void Books::recount_graphs(int share) {
  Gpu& gpu = gpus[share];
  std::int64_t kept = 0;
  if (gpu.graphs_device < 0) return;
  if (ok(real::cuDeviceGetGraphMemAttribute(gpu.graphs_device, cuda::GraphFigure::reserved, &kept)))
    ledger.add(share, kept - std::exchange(gpu.graphs_charged, kept));
}

void Books::recount(int share) {
  const Relaxed relaxed;
  for (auto& [handle, pool] : pools) {
    if (pool.share == share) recount(handle, pool);
  }
  recount_graphs(share);
}

void Books::trim(int share) {
  const Relaxed relaxed;
  for (const auto& [handle, pool] : pools) {
    if (pool.share == share) real::cuMemPoolTrimTo(handle, 0);
  }
  if (gpus[share].graphs_charged > 0) real::cuDeviceGraphMemTrim(gpus[share].graphs_device);
  ++graph_trims;
  recount(share);
}

bool Books::measure(int share, std::int64_t age) {
  Gpu& gpu = gpus[share];
  const std::int64_t began = now();
  if (gpu.calls_under_way > 0 || began < gpu.measured_at + age || began < agent_silent_until_) return false;
  bool late = false;
  recount(share);
  const std::int64_t held = ask_agent(share, late);
  gpu.measured_at = now();
  gpu.suspected = 0;
  if (late) agent_silent_until_ = gpu.measured_at + kSilence;
  if (held < 0) return false;
  ledger.set_unseen(share, std::max<std::int64_t>(held - (ledger.own(share).allocated - gpu.managed), 0));
  return true;
}

}  // namespace inspan::share
