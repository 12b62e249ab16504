// Intercepts dlsym and cuGetProcAddress, so that a program which looks NVIDIA's functions up gets the wrappers. The
// real lookup is always made first, and its answer is replaced by comparing addresses, so that a name can never get a
// wrapper with another version's parameters.
#include <dlfcn.h>

#include <array>
#include <cstring>

#include "share/driver.h"

namespace inspan::share {
namespace {

struct Hook {
  RealSymbol* entry;
  void* (*wrapper)();
};

#define INSPAN_HOOK(symbol, ...) Hook{&real::symbol, [] { return reinterpret_cast<void*>(&symbol); }},
#define INSPAN_CUDA_HOOK(name, version, suffix, ptsz, ...) INSPAN_HOOK(name##suffix##ptsz)
constexpr std::array kHooks{INSPAN_CUDA_WRAPPED(INSPAN_CUDA_HOOK) INSPAN_NVML_WRAPPED(INSPAN_HOOK)};

const Hook* hook_named(const char* symbol) {
  if (symbol[0] != 'c' && symbol[0] != 'n') return nullptr;
  for (const Hook& hook : kHooks) {
    if (std::strcmp(hook.entry->symbol, symbol) == 0) return &hook;
  }
  return nullptr;
}

[[gnu::noinline]] void* look_up(void* library, const Hook& hook) {
  void* const drivers = hook.entry->address();
  void* const found = real_dlsym()(library, hook.entry->symbol);
  return found != nullptr && found == drivers ? hook.wrapper() : found;
}

// Replaces the address that cuGetProcAddress has found with its wrapper's, if it has one. The driver need not give out
// the address that it exports, so the driver is also asked for each wrapped version.
Status substitute_wrapper(Status status, const char* name, void** found) {
  if (!ok(status) || *found == nullptr) return status;
  for (const Hook& hook : kHooks) {
    RealSymbol& entry = *hook.entry;
    if (entry.name == nullptr || std::strncmp(entry.name, name, std::strlen(entry.name)) != 0) continue;
    void* given = nullptr;
    real::cuGetProcAddress(entry.name, &given, entry.version, entry.per_thread ? cuda::kPerThreadLookup : 0);
    if (entry.address() == nullptr || (*found != given && *found != entry.address())) continue;
    *found = hook.wrapper();
    break;
  }
  return status;
}

}  // namespace

extern "C" {

// RTLD_DEFAULT and RTLD_NEXT depend on the caller, which the real dlsym knows by its return address. So the last call
// must be a tail call, and this file is always optimised. Those two handles find the wrappers as the linker does.
[[gnu::visibility("default")]] void* dlsym(void* __restrict handle, const char* __restrict name) noexcept {
  const Hook* const hook = handle == RTLD_DEFAULT || handle == RTLD_NEXT ? nullptr : hook_named(name);
  if (hook != nullptr) return look_up(handle, *hook);
  return real_dlsym()(handle, name);
}

Status cuGetProcAddress(const char* name, void** found, int version, std::uint64_t flags) {
  return substitute_wrapper(real::cuGetProcAddress(name, found, version, flags), name, found);
}

Status cuGetProcAddress_v2(const char* name, void** found, int version, std::uint64_t flags, cuda::Lookup* outcome) {
  return substitute_wrapper(real::cuGetProcAddress_v2(name, found, version, flags, outcome), name, found);
}
}

}  // namespace inspan::share
