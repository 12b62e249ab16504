// The wrappers that create and destroy contexts. A context takes hundreds of megabytes that no allocation shows, and
// destroying it frees all that was allocated in it.
#include <algorithm>

#include "share/process_memory.h"
#include "share/time_slice_client.h"

namespace inspan::share {
namespace {

constexpr std::int64_t kGuessedSize = 512 * kMegabyte;
constexpr std::int64_t kGuessLifetime = 3 * kSecond;

// A device's primary context, and how many times the program has retained it.
struct Primary {
  cuda::Context context = nullptr;
  int references = 0;
};

// The contexts of this process. `ProcessMemory::mutex` guards them.
struct Contexts {
  static Contexts& get() { return PerProcess<Contexts>::get(); }

  struct Charge {
    int share = kNoShare;
    std::int64_t bytes = 0;
  };
  Map<cuda::Context, Charge> all;
  std::array<Primary, kMaxShares> primaries;
};

// Reserves memory for a context, and returns the size, or 0 if there is no room. Other processes' guesses at their
// contexts' sizes may be too large, so it waits for those to be corrected.
std::int64_t reserve_context(ProcessMemory& process_memory, int share) {
  Account& account = JobShares::get().account(share);
  const std::int64_t give_up = now() + kGuessLifetime;
  while (true) {
    const std::int64_t known = as_atomic(account.context_size);
    const std::int64_t size = known > 0 ? known : std::min(kGuessedSize, account.limit);
    if (process_memory.reserve(share, size)) {
      if (known == 0) as_atomic(account.guessed_until_ms) = (now() + kGuessLifetime) / kMillisecond;
      return size;
    }
    if (now() >= std::min(give_up, as_atomic(account.guessed_until_ms) * kMillisecond)) return 0;
    const ScopedUnlock unlocked(process_memory.mutex);
    pause(100 * kMillisecond);
  }
}

// Makes a call that destroys a context, and refunds the context and its allocations. The context's events must not be
// queried once it is gone, so they are forgotten first.
template <class Call>
Status close_context(cuda::Context context, Call call) {
  TimeSliceClient::forget(context);
  const Status status = call();
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  if (!ok(status)) return status;
  erase_if(process_memory.allocations, [&](const auto& entry) {
    if (entry.second.context == context) process_memory.refund(entry.second);
    return entry.second.context == context;
  });
  Contexts& contexts = Contexts::get();
  if (const auto known = contexts.all.find(context); known != contexts.all.end()) {
    const Contexts::Charge charge = known->second;
    contexts.all.erase(known);
    const bool has_others =
        std::ranges::any_of(contexts.all, [&](const auto& other) { return other.second.share == charge.share; });
    const std::int64_t rest = process_memory.account.own(charge.share).unseen - charge.bytes;
    process_memory.account.set_unseen(charge.share, has_others ? std::max<std::int64_t>(rest, 0) : 0);
    process_memory.recount(charge.share);
  }
  return status;
}

// Makes a call that creates a context, and charges the context's measured size. If that exceeds the limit, it calls
// `undo`.
template <class Call, class Undo>
Status open_context(const cuda::Context* context, cuda::Device device, Call call, Undo undo) {
  const int share = JobShares::get().share_of(device);
  if (share == kNoShare) return call();
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const std::int64_t reserved = reserve_context(process_memory, share);
  if (reserved == 0) return Status::out_of_memory;
  const Status status = process_memory.call_unlocked(share, call);
  const std::int64_t before = process_memory.account.own(share).unseen;
  if (ok(status)) process_memory.account.set_unseen(share, before + reserved);
  process_memory.account.add(share, -reserved);
  if (!ok(status)) return status;
  const bool measured = process_memory.measure(share, 0);
  const std::int64_t size = process_memory.account.own(share).unseen - before;
  if (measured && size > 0) as_atomic(JobShares::get().account(share).context_size) = size;
  Contexts::get().all[*context] = {share, size};
  if (size <= reserved || !process_memory.is_over(share)) return status;
  const ScopedUnlock unlocked(process_memory.mutex);
  close_context(*context, undo);
  return Status::out_of_memory;
}

template <class Call>
Status create(const cuda::Context* context, cuda::Device device, Call call) {
  return open_context(context, device, call, [&] { return real::cuCtxDestroy_v2(*context); });
}

// Changes the reference count of a device's primary context, and returns the new state.
Primary change_references(cuda::Device device, int change, cuda::Context context = nullptr) {
  const int share = JobShares::get().share_of(device);
  if (share == kNoShare) return {};
  const std::lock_guard lock(ProcessMemory::get().mutex);
  Primary& primary = Contexts::get().primaries[share];
  return primary = {context != nullptr ? context : primary.context, std::max(primary.references + change, 0)};
}

bool is_primary_active(cuda::Device device) {
  unsigned flags = 0;
  int active = 0;
  real::cuDevicePrimaryCtxGetState(device, &flags, &active);
  return active != 0;
}

template <auto& kReal>
Status release_primary(cuda::Device device) {
  const Primary primary = change_references(device, -1);
  if (primary.references > 0) return kReal(device);
  // A green context retains the primary context without passing through this library. The primary context then stays
  // open and keeps its memory.
  Status status = Status::success;
  close_context(primary.context, [&] {
    status = kReal(device);
    return is_primary_active(device) ? Status::not_ready : status;
  });
  return status;
}

template <auto& kReal>
Status reset_primary(cuda::Device device) {
  return close_context(change_references(device, 0).context, [&] { return kReal(device); });
}

}  // namespace

extern "C" {

Status cuDevicePrimaryCtxRetain(cuda::Context* context, cuda::Device device) {
  const auto call = [&] { return real::cuDevicePrimaryCtxRetain(context, device); };
  const Status status = is_primary_active(device) ? call() : open_context(context, device, call, [&] {
    return real::cuDevicePrimaryCtxRelease_v2(device);
  });
  if (ok(status)) change_references(device, 1, *context);
  return status;
}

Status cuDevicePrimaryCtxRelease(cuda::Device device) {
  return release_primary<real::cuDevicePrimaryCtxRelease>(device);
}

Status cuDevicePrimaryCtxRelease_v2(cuda::Device device) {
  return release_primary<real::cuDevicePrimaryCtxRelease_v2>(device);
}

Status cuDevicePrimaryCtxReset(cuda::Device device) {
  return reset_primary<real::cuDevicePrimaryCtxReset>(device);
}

Status cuDevicePrimaryCtxReset_v2(cuda::Device device) {
  return reset_primary<real::cuDevicePrimaryCtxReset_v2>(device);
}

Status cuCtxCreate_v2(cuda::Context* context, unsigned flags, cuda::Device device) {
  return create(context, device, [&] { return real::cuCtxCreate_v2(context, flags, device); });
}

Status cuCtxCreate_v3(cuda::Context* context, cuda::Affinity* affinities, int count, unsigned flags,
                      cuda::Device device) {
  return create(context, device, [&] { return real::cuCtxCreate_v3(context, affinities, count, flags, device); });
}

Status cuCtxCreate_v4(cuda::Context* context, cuda::ContextOptions* options, unsigned flags, cuda::Device device) {
  return create(context, device, [&] { return real::cuCtxCreate_v4(context, options, flags, device); });
}

Status cuCtxDestroy_v2(cuda::Context context) {
  return close_context(context, [&] { return real::cuCtxDestroy_v2(context); });
}
}

}  // namespace inspan::share
