#include "share/implicit_memory.h"

#include "share/process_memory.h"

namespace inspan::share {
namespace {

template <auto& kReal, class... Arguments>
Status load_module(cuda::Module* loaded, Arguments... arguments) {
  return within_limit([&] { return kReal(loaded, arguments...); }, [&] { real::cuModuleUnload(*loaded); });
}

}  // namespace

std::int64_t free_on_card() {
  if (JobShares::get().current_share() == kNoShare) return -1;
  const ScopedRelaxedCapture relaxed;
  std::size_t free = 0;
  std::size_t total = 0;
  return ok(real::cuMemGetInfo_v2(&free, &total)) ? static_cast<std::int64_t>(free) : -1;
}

// Neighbours change the card's free memory too, so a drop in it only says when asking the agent is worth the wait.
bool exceeded_limit(std::int64_t free_before) {
  const std::int64_t free_after = free_before < 0 ? -1 : free_on_card();
  if (free_after < 0 || free_after >= free_before) return false;
  const int share = JobShares::get().current_share();
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const auto excess = [&] { return process_memory.account.used(share) - process_memory.account.limit(share); };
  const std::int64_t suspected = process_memory.gpus[share].suspected += free_before - free_after;
  if (excess() + suspected <= 0 || !process_memory.measure(share, 0) || excess() <= kLeewayBytes) return false;
  process_memory.trim(share);
  process_memory.account.clear_dead_slots();
  return excess() > kLeewayBytes;
}

void measure_again() {
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  if (const int share = JobShares::get().current_share(); share != kNoShare) process_memory.measure(share, 0);
}

extern "C" {

Status cuModuleLoad(cuda::Module* loaded, const char* path) {
  return load_module<real::cuModuleLoad>(loaded, path);
}

Status cuModuleLoadData(cuda::Module* loaded, const void* image) {
  return load_module<real::cuModuleLoadData>(loaded, image);
}

Status cuModuleLoadDataEx(cuda::Module* loaded, const void* image, unsigned count, cuda::JitOption* options,
                          void** values) {
  return load_module<real::cuModuleLoadDataEx>(loaded, image, count, options, values);
}

Status cuModuleLoadFatBinary(cuda::Module* loaded, const void* image) {
  return load_module<real::cuModuleLoadFatBinary>(loaded, image);
}

Status cuCtxSetLimit(cuda::Limit limit, std::size_t value) {
  const auto call = [&] { return real::cuCtxSetLimit(limit, value); };
  std::size_t before = 0;
  if (!ok(real::cuCtxGetLimit(&before, limit))) return call();
  return within_limit(call, [&] { real::cuCtxSetLimit(limit, before); });
}
}

}  // namespace inspan::share
