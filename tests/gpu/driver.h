// Calls CUDA's driver by each of the routes that programs take to it. A call that fails throws; `attempt` does not.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "cuda_api.h"

namespace inspan::cuda {

// `runtime` is as NVIDIA's own runtime does it: cuGetProcAddress, which is first asked for itself.
enum class Route : std::uint8_t { linked, dlsym, runtime };
inline Route route = Route::dlsym;
inline bool per_thread = false;  // whether to call the twins

namespace linked {
#define INSPAN_LINKED(name, since, suffix, ptsz, ...) extern "C" [[gnu::weak]] Status name##suffix##ptsz(__VA_ARGS__);
INSPAN_CUDA_ALL(INSPAN_LINKED)
}  // namespace linked

inline void* exported(const std::string& symbol) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(::dlerror());
  return ::dlsym(library, symbol.c_str());
}

inline void* looked_up(const char* name, int since, bool ptsz) {
  using Finder = decltype(linked::cuGetProcAddress_v2);
  static Finder* const lookup = [] {
    void* own = nullptr;
    reinterpret_cast<Finder*>(exported("cuGetProcAddress_v2"))("cuGetProcAddress", &own, 13000, 0, nullptr);
    return reinterpret_cast<Finder*>(own);
  }();
  void* address = nullptr;
  lookup(name, &address, since, ptsz ? kPerThreadLookup : 0, nullptr);
  return address;
}

template <class... Parameters>
struct Function {
  const char* name;
  const char* symbol;
  int since;
  bool is_twin;
  Status (*address)(Parameters...);
  bool found = false;

  Status attempt(Parameters... arguments) {
    if (!std::exchange(found, true) && route != Route::linked) {
      address = reinterpret_cast<decltype(address)>(route == Route::dlsym ? exported(symbol)
                                                                          : looked_up(name, since, is_twin));
    }
    if (address == nullptr) throw std::runtime_error(fmt::format("the driver has no {}", symbol));
    return address(arguments...);
  }
  void operator()(Parameters... arguments) { check(attempt(arguments...)); }
  void check(Status status) const;
};

namespace call {
#define INSPAN_FUNCTION(name, since, suffix, ptsz, ...)                                                 \
  inline Function<__VA_ARGS__> name##suffix##ptsz{#name, #name #suffix #ptsz, since, sizeof(#ptsz) > 1, \
                                                  linked::name##suffix##ptsz};
INSPAN_CUDA_ALL(INSPAN_FUNCTION)
}  // namespace call

#define INSPAN_EITHER(symbol) (per_thread ? call::symbol##_ptsz : call::symbol)

template <class... Parameters>
void Function<Parameters...>::check(Status status) const {
  if (ok(status)) return;
  const char* words = nullptr;
  call::cuGetErrorName.attempt(status, &words);
  throw std::runtime_error(
      fmt::format("{}: {} ({})", symbol, words != nullptr ? words : "unknown error", static_cast<unsigned>(status)));
}

inline Device device_at(int ordinal) {
  Device device = 0;
  call::cuDeviceGet(&device, ordinal);
  return device;
}

inline Kernel load_kernel(const char* program, const char* name) {
  Module loaded = nullptr;
  call::cuModuleLoadData(&loaded, program);
  Kernel kernel = nullptr;
  call::cuModuleGetFunction(&kernel, loaded, name);
  return kernel;
}

}  // namespace inspan::cuda
