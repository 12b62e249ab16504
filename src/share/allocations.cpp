// The wrappers for memory that one call allocates and another frees: plain, pitched and managed memory, and arrays.
#include <algorithm>

#include "share/process_memory.h"

namespace inspan::share {
namespace {

std::uint64_t key_of(cuda::Address address) {
  return address;
}

std::uint64_t key_of(const void* array) {
  return reinterpret_cast<std::uintptr_t>(array);
}

std::size_t saturating_multiply(std::size_t a, std::size_t b) {
  std::size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

// Reserves `bytes` in the current share, makes the call and records the allocation. `call` may correct `bytes`.
template <class Made, class Call>
Status allocate(const Made* made, const std::size_t& bytes, bool managed, Call call) {
  const int share = JobShares::get().current_share();
  if (share == kNoShare) return call();
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const std::int64_t reserved = footprint(bytes);
  if (!process_memory.reserve(share, reserved)) return Status::out_of_memory;
  const Status status = process_memory.call_unlocked(share, call);
  const ProcessMemory::Allocation allocation{share, ok(status) ? footprint(bytes) : 0, current_context(), managed};
  process_memory.account.add(share, allocation.bytes - reserved);
  if (managed) process_memory.gpus[share].managed += allocation.bytes;
  if (ok(status)) process_memory.allocations[key_of(*made)] = allocation;
  return status;
}

std::size_t padded(std::size_t row) {
  constexpr std::size_t kAlignment = 512;
  return saturating_multiply(row / kAlignment + (row % kAlignment != 0 ? 1 : 0), kAlignment);
}

// Returns the bytes of one channel of a CUarray_format. Formats that pack or compress have at most two bytes for each
// channel. The next measurement corrects any error.
std::size_t channel_bytes(unsigned format) {
  if (format == 0x03 || format == 0x0a || format == 0x20) return 4;
  return format == 0x01 || format == 0x08 || (format >= 0x91 && format <= 0x9e) ? 1 : 2;
}

std::size_t array_bytes(cuda::Array3dDescriptor shape, unsigned levels) {
  constexpr unsigned kLayeredOrCube = 0x05;
  constexpr unsigned kMaxLevels = 64;
  // Sparse and deferred arrays get their memory by being mapped.
  if ((shape.flags & (cuda::kSparseArray | cuda::kDeferredArray)) != 0) return 0;
  std::size_t sum = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, kMaxLevels) && shape.width > 0; ++level) {
    const std::size_t row = padded(saturating_multiply(shape.width, channel_bytes(shape.format) * shape.channels));
    const std::size_t rows =
        saturating_multiply(std::max<std::size_t>(shape.height, 1), std::max<std::size_t>(shape.depth, 1));
    sum += std::min(saturating_multiply(row, rows), SIZE_MAX / kMaxLevels);
    shape.width /= 2;
    shape.height /= 2;
    if ((shape.flags & kLayeredOrCube) == 0) shape.depth /= 2;
  }
  return sum;
}

}  // namespace

extern "C" {

Status cuMemAlloc_v2(cuda::Address* address, std::size_t bytes) {
  return allocate(address, bytes, false, [&] { return real::cuMemAlloc_v2(address, bytes); });
}

Status cuMemAllocManaged(cuda::Address* address, std::size_t bytes, unsigned flags) {
  return allocate(address, bytes, true, [&] { return real::cuMemAllocManaged(address, bytes, flags); });
}

Status cuMemAllocPitch_v2(cuda::Address* address, std::size_t* pitch, std::size_t width, std::size_t height,
                          unsigned element) {
  std::size_t bytes = saturating_multiply(padded(width), height);
  return allocate(address, bytes, false, [&] {
    const Status status = real::cuMemAllocPitch_v2(address, pitch, width, height, element);
    if (ok(status)) bytes = saturating_multiply(*pitch, height);
    return status;
  });
}

Status cuMemFree_v2(cuda::Address address) {
  return release(address, [&] { return real::cuMemFree_v2(address); });
}

Status cuArrayCreate_v2(cuda::Array* array, const cuda::ArrayDescriptor* shape) {
  const cuda::ArrayDescriptor flat = shape != nullptr ? *shape : cuda::ArrayDescriptor{};
  return allocate(array, array_bytes({flat.width, flat.height, 0, flat.format, flat.channels, 0}, 1), false,
                  [&] { return real::cuArrayCreate_v2(array, shape); });
}

Status cuArray3DCreate_v2(cuda::Array* array, const cuda::Array3dDescriptor* shape) {
  return allocate(array, shape != nullptr ? array_bytes(*shape, 1) : 0, false,
                  [&] { return real::cuArray3DCreate_v2(array, shape); });
}

Status cuMipmappedArrayCreate(cuda::Mipmap* mipmap, const cuda::Array3dDescriptor* shape, unsigned levels) {
  return allocate(mipmap, shape != nullptr ? array_bytes(*shape, levels) : 0, false,
                  [&] { return real::cuMipmappedArrayCreate(mipmap, shape, levels); });
}

Status cuArrayDestroy(cuda::Array array) {
  return release(key_of(array), [&] { return real::cuArrayDestroy(array); });
}

Status cuMipmappedArrayDestroy(cuda::Mipmap mipmap) {
  return release(key_of(mipmap), [&] { return real::cuMipmappedArrayDestroy(mipmap); });
}
}

}  // namespace inspan::share
