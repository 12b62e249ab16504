// The wrappers for CUDA's and NVML's queries about memory, which show the share as if it were the card.
#include <algorithm>

#include "share/process_memory.h"

namespace inspan::share {
namespace {

struct MemoryInfo {
  std::uint64_t total = 0;
  std::uint64_t used = 0;
  std::uint64_t free = 0;
};

MemoryInfo memory_info_of(const ProcessMemory& process_memory, int share, std::uint64_t free_on_card) {
  process_memory.account.clear_dead_slots();
  const std::int64_t limit = process_memory.account.limit(share);
  const std::int64_t used = std::clamp<std::int64_t>(process_memory.account.used(share), 0, limit);
  return {static_cast<std::uint64_t>(limit), static_cast<std::uint64_t>(used),
          std::min(static_cast<std::uint64_t>(limit - used), free_on_card)};
}

template <class Memory>
nvml::Status shown_as_share(nvml::Status status, nvml::Device device, Memory* memory) {
  std::array<char, nvml::kTextSize> uuid{};
  if (status != nvml::Status::success) return status;
  real::nvmlDeviceGetUUID(device, uuid.data(), uuid.size());
  const int share = JobShares::get().share_named(uuid.data());
  if (share == kNoShare) return status;
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const MemoryInfo info = memory_info_of(process_memory, share, memory->free);
  memory->total = info.total;
  memory->used = info.used;
  memory->free = info.free;
  if constexpr (requires { memory->reserved; }) memory->reserved = 0;
  return status;
}

}  // namespace

extern "C" {

Status cuDeviceTotalMem_v2(std::size_t* bytes, cuda::Device device) {
  const Status status = real::cuDeviceTotalMem_v2(bytes, device);
  const int share = ok(status) ? JobShares::get().share_of(device) : kNoShare;
  if (share != kNoShare) *bytes = JobShares::get().account(share).limit;
  return status;
}

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  const Status status = real::cuMemGetInfo_v2(free, total);
  const int share = ok(status) ? JobShares::get().current_share() : kNoShare;
  if (share == kNoShare) return status;
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  // A program that asks is about to size itself to the answer.
  process_memory.recount(share);
  process_memory.measure(share, 100 * kMillisecond);
  const MemoryInfo info = memory_info_of(process_memory, share, free != nullptr ? *free : 0);
  if (free != nullptr) *free = info.free;
  if (total != nullptr) *total = info.total;
  return status;
}

nvml::Status nvmlDeviceGetMemoryInfo(nvml::Device device, nvml::Memory* memory) {
  return shown_as_share(real::nvmlDeviceGetMemoryInfo(device, memory), device, memory);
}

nvml::Status nvmlDeviceGetMemoryInfo_v2(nvml::Device device, nvml::MemoryV2* memory) {
  return shown_as_share(real::nvmlDeviceGetMemoryInfo_v2(device, memory), device, memory);
}
}

}  // namespace inspan::share
