#include "share/process_memory.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace inspan::share {
namespace {

constexpr std::int64_t kMeasureTimeout = 5 * kSecond;
constexpr std::int64_t kPauseAfterTimeout =
    60 * kSecond;  // An agent that did not answer is not asked again for this long.

// Returns the bytes that NVML says this process holds, or a negative number if the agent cannot tell. Sets `late` if
// the agent did not answer in time.
std::int64_t ask_agent(int share, bool& late) {
  const int fd = JobShares::get().connect_to_agent();
  if (fd < 0) return -1;
  const Request request{.kind = Request::Kind::measure, .share = static_cast<std::uint8_t>(share)};
  ::send(fd, &request, sizeof request, MSG_NOSIGNAL);
  pollfd answer{fd, POLLIN, 0};
  const std::int64_t give_up = now() + kMeasureTimeout;
  while (!late && answer.revents == 0) {
    const timespec left = timespec_of(std::max<std::int64_t>(give_up - now(), 0));
    late = ::ppoll(&answer, 1, &left, nullptr) <= 0 && now() >= give_up;
  }
  std::int64_t bytes = -1;
  if (::recv(fd, &bytes, sizeof bytes, 0) != sizeof bytes) bytes = -1;
  ::close(fd);
  return bytes;
}

}  // namespace

std::int64_t footprint(std::size_t bytes) {
  const auto size = static_cast<std::int64_t>(std::min<std::size_t>(bytes, std::size_t{1} << 60U));
  const std::int64_t unit = size > kMegabyte ? 2 * kMegabyte : 512;
  return (size + unit - 1) / unit * unit;
}

bool ProcessMemory::reserve(int share, std::int64_t bytes) {
  if (bytes <= 0) return true;
  measure(share, kSecond);
  if (account.try_add(share, bytes)) return true;
  // Pools are trimmed before a refusal, as the driver itself does.
  trim(share);
  account.clear_dead_slots();
  measure(share, 100 * kMillisecond);
  return account.try_add(share, bytes);
}

bool ProcessMemory::is_over(int share) {
  if (account.used(share) <= account.limit(share)) return false;
  account.clear_dead_slots();
  return account.used(share) > account.limit(share);
}

void ProcessMemory::refund(const Allocation& allocation) {
  account.add(allocation.share, -allocation.bytes);
  if (allocation.managed) gpus[allocation.share].managed -= allocation.bytes;
}

void ProcessMemory::recount(cuda::Pool handle, Pool& pool) {
  std::int64_t kept = 0;
  if (!ok(real::cuMemPoolGetAttribute(handle, cuda::PoolAttribute::reserved, &kept))) return;
  account.add(pool.share, kept - std::exchange(pool.charged, kept));
}

void ProcessMemory::recount_graphs(int share) {
  Gpu& gpu = gpus[share];
  std::int64_t kept = 0;
  if (gpu.graphs_device < 0) return;
  if (ok(real::cuDeviceGetGraphMemAttribute(gpu.graphs_device, cuda::GraphAttribute::reserved, &kept)))
    account.add(share, kept - std::exchange(gpu.graphs_charged, kept));
}

void ProcessMemory::recount(int share) {
  const ScopedRelaxedCapture relaxed;
  for (auto& [handle, pool] : pools) {
    if (pool.share == share) recount(handle, pool);
  }
  recount_graphs(share);
}

void ProcessMemory::trim(int share) {
  const ScopedRelaxedCapture relaxed;
  for (const auto& [handle, pool] : pools) {
    if (pool.share == share) real::cuMemPoolTrimTo(handle, 0);
  }
  if (gpus[share].graphs_charged > 0) real::cuDeviceGraphMemTrim(gpus[share].graphs_device);
  ++graph_trims;
  recount(share);
}

bool ProcessMemory::measure(int share, std::int64_t age) {
  Gpu& gpu = gpus[share];
  const std::int64_t began = now();
  if (gpu.calls_under_way > 0 || began < gpu.measured_at + age || began < agent_silent_until_) return false;
  bool late = false;
  recount(share);
  const std::int64_t held = ask_agent(share, late);
  gpu.measured_at = now();
  gpu.suspected = 0;
  if (late) agent_silent_until_ = gpu.measured_at + kPauseAfterTimeout;
  if (held < 0) return false;
  account.set_unseen(share, std::max<std::int64_t>(held - (account.own(share).allocated - gpu.managed), 0));
  return true;
}

}  // namespace inspan::share
