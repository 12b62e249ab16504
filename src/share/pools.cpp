// The wrappers for stream-ordered memory. A pool takes memory from the card when it must, and gives it back when it is
// trimmed or at a synchronisation. So a pool is charged for what it keeps, and not for what it has handed out.
#include "share/process_memory.h"

namespace inspan::share {
namespace {

// Returns the share of a pool that was not made through this library. Such a pool is a device's default pool, or else
// the host's or another process's, which have no share.
int share_of_default(cuda::Pool pool) {
  int devices = 0;
  real::cuDeviceGetCount(&devices);
  for (cuda::Device device = 0; device < devices; ++device) {
    cuda::Pool own = nullptr;
    const int share = JobShares::get().share_of(device);
    if (share != kNoShare && ok(real::cuDeviceGetDefaultMemPool(&own, device)) && own == pool) return share;
  }
  return kNoShare;
}

cuda::Pool pool_of(cuda::Stream stream) {
  const ScopedContext in_context(context_of(stream));
  cuda::Device device = 0;
  cuda::Pool pool = nullptr;
  if (ok(real::cuCtxGetDevice(&device))) real::cuDeviceGetMemPool(&pool, device);
  return pool;
}

// Charges in advance for as much as the pool must grow by, assuming that all the memory that it keeps can be used.
bool reserve_growth(ProcessMemory& process_memory, cuda::Pool handle, std::size_t bytes) {
  for (int tries = 0; tries < 2; ++tries) {
    ProcessMemory::Pool& pool = process_memory.pools[handle];
    std::int64_t used = 0;
    process_memory.recount(handle, pool);
    real::cuMemPoolGetAttribute(handle, cuda::PoolAttribute::used, &used);
    const std::int64_t before = pool.charged;
    const std::int64_t growth = std::max<std::int64_t>(footprint(bytes) - (before - used), 0);
    if (!process_memory.reserve(pool.share, growth)) return false;
    // Making room may have trimmed this very pool.
    const bool intact = pool.charged == before;
    pool.charged += growth;
    if (intact) break;
  }
  return true;
}

template <class Call>
Status allocate(const cuda::Address* address, std::size_t bytes, cuda::Pool handle, cuda::Stream stream, Call call) {
  // A captured allocation takes nothing until its graph runs.
  if (is_capturing(stream)) return call();
  if (handle == nullptr) handle = pool_of(stream);
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  if (!process_memory.pools.contains(handle)) process_memory.pools[handle] = {share_of_default(handle)};
  const int share = process_memory.pools[handle].share;
  if (share == kNoShare) return ScopedUnlock(process_memory.mutex), call();
  process_memory.keeps_pools = true;
  const Status status = reserve_growth(process_memory, handle, bytes) ? call() : Status::out_of_memory;
  const std::int64_t foreseen = process_memory.pools[handle].charged;
  process_memory.recount(handle, process_memory.pools[handle]);
  if (!ok(status) || process_memory.pools[handle].charged <= foreseen || !process_memory.is_over(share)) return status;
  process_memory.call_unlocked(share, [&] {
    const ScopedRelaxedCapture relaxed;
    real::cuMemFreeAsync(*address, stream);
    return real::cuStreamSynchronize(stream);
  });
  process_memory.trim(share);
  return Status::out_of_memory;
}

template <auto& kReal>
Status from_current(cuda::Address* address, std::size_t bytes, cuda::Stream stream) {
  return allocate(address, bytes, nullptr, effective_stream(kReal, stream),
                  [&] { return kReal(address, bytes, stream); });
}

template <auto& kReal>
Status from_pool(cuda::Address* address, std::size_t bytes, cuda::Pool pool, cuda::Stream stream) {
  return allocate(address, bytes, pool, effective_stream(kReal, stream),
                  [&] { return kReal(address, bytes, pool, stream); });
}

// Recounts the pools and returns `status`, so that the job's other processes can have what the pools have given back.
Status recounted(Status status) {
  ProcessMemory* const process_memory = PerProcess<ProcessMemory>::if_made();
  if (process_memory == nullptr || !process_memory->keeps_pools) return status;
  const std::lock_guard lock(process_memory->mutex);
  for (int share = 0; share < JobShares::get().shares(); ++share) process_memory->recount(share);
  return status;
}

}  // namespace

extern "C" {

Status cuMemAllocAsync(cuda::Address* address, std::size_t bytes, cuda::Stream stream) {
  return from_current<real::cuMemAllocAsync>(address, bytes, stream);
}

Status cuMemAllocAsync_ptsz(cuda::Address* address, std::size_t bytes, cuda::Stream stream) {
  return from_current<real::cuMemAllocAsync_ptsz>(address, bytes, stream);
}

Status cuMemAllocFromPoolAsync(cuda::Address* address, std::size_t bytes, cuda::Pool pool, cuda::Stream stream) {
  return from_pool<real::cuMemAllocFromPoolAsync>(address, bytes, pool, stream);
}

Status cuMemAllocFromPoolAsync_ptsz(cuda::Address* address, std::size_t bytes, cuda::Pool pool, cuda::Stream stream) {
  return from_pool<real::cuMemAllocFromPoolAsync_ptsz>(address, bytes, pool, stream);
}

Status cuMemFreeAsync(cuda::Address address, cuda::Stream stream) {
  return release(address, [&] { return real::cuMemFreeAsync(address, stream); });
}

Status cuMemFreeAsync_ptsz(cuda::Address address, cuda::Stream stream) {
  return release(address, [&] { return real::cuMemFreeAsync_ptsz(address, stream); });
}

Status cuMemPoolCreate(cuda::Pool* pool, const cuda::PoolProperties* properties) {
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const Status status = real::cuMemPoolCreate(pool, properties);
  if (ok(status)) process_memory.pools[*pool] = {JobShares::get().share_at(properties->location)};
  return status;
}

// A destroyed pool's allocations live on, and the library cannot see them freed. So they count as unseen memory, which
// the next measurement corrects.
Status cuMemPoolDestroy(cuda::Pool handle) {
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  std::int64_t used = 0;
  real::cuMemPoolGetAttribute(handle, cuda::PoolAttribute::used, &used);
  const Status status = real::cuMemPoolDestroy(handle);
  const auto known = process_memory.pools.find(handle);
  if (!ok(status) || known == process_memory.pools.end()) return status;
  if (const auto [share, charged] = known->second; share != kNoShare) {
    process_memory.account.set_unseen(share, process_memory.account.own(share).unseen + used);
    process_memory.account.add(share, -charged);
  }
  process_memory.pools.erase(known);
  return status;
}

Status cuMemPoolTrimTo(cuda::Pool pool, std::size_t keep) {
  return recounted(real::cuMemPoolTrimTo(pool, keep));
}

Status cuCtxSynchronize() {
  return recounted(real::cuCtxSynchronize());
}

Status cuCtxSynchronize_v2(cuda::Context context) {
  return recounted(real::cuCtxSynchronize_v2(context));
}

Status cuEventSynchronize(cuda::Event event) {
  return recounted(real::cuEventSynchronize(event));
}

Status cuStreamSynchronize(cuda::Stream stream) {
  return recounted(real::cuStreamSynchronize(stream));
}

Status cuStreamSynchronize_ptsz(cuda::Stream stream) {
  return recounted(real::cuStreamSynchronize_ptsz(stream));
}
}

}  // namespace inspan::share
