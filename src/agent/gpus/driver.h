// NVIDIA's management library, loaded at run time and started.
#pragma once

#include <dlfcn.h>

#include <map>
#include <memory>
#include <string>

#include "base/types/result.h"
#include "gpu/api/nvml_api.h"

namespace inspan::gpus {

// One of the library's functions. Where the driver is too old to have it, a call answers function_not_found.
template <class... Parameters>
class NvmlFunction {
 public:
  NvmlFunction(void* library, const char* symbol) : address_(reinterpret_cast<Address>(::dlsym(library, symbol))) {}

  nvml::Status operator()(Parameters... arguments) const {
    return address_ != nullptr ? address_(arguments...) : nvml::Status::function_not_found;
  }

 private:
  using Address = nvml::Status (*)(Parameters...);
  Address address_;
};

inline bool ok(nvml::Status status) {
  return status == nvml::Status::success;
}

class Nvml {
  void* library_;  // first, because the functions are found in it

 public:
  // Null on a machine that does not have the library.
  static Result<std::unique_ptr<Nvml>> start();
  ~Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  // A failure in the driver's own words. It is `unavailable` if the GPU is off the bus.
  Result<> check(nvml::Status status) const;

#define INSPAN_NVML_MEMBER(symbol, ...) const NvmlFunction<__VA_ARGS__> symbol{library_, #symbol};
  INSPAN_NVML_FUNCTIONS(INSPAN_NVML_MEMBER)
#undef INSPAN_NVML_MEMBER

  // By UUID. Asking the driver for one would make it wake other GPUs, broken ones too, as it searches.
  std::map<std::string, nvml::Device> handles;

 private:
  explicit Nvml(void* library) : library_(library) {}

  bool started_ = false;
};

}  // namespace inspan::gpus
