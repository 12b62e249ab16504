// NVML, which is NVIDIA's management library, loaded with dlopen and initialised.
#pragma once

#include <dlfcn.h>

#include <map>
#include <memory>
#include <string>

#include "base/types/result.h"
#include "gpu/api/nvml_api.h"

namespace inspan::gpus {

// A callable for one of NVML's functions. If the driver is too old to have the function, a call returns
// function_not_found.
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

// An initialised NVML, with a member for each of its functions. The destructor shuts NVML down.
class Nvml {
  void* library_;  // This member comes first, because the function members are initialised from it.

 public:
  // Loads and initialises NVML. Returns null on a machine that does not have the library.
  static Result<std::unique_ptr<Nvml>> start();
  ~Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  // Converts a status to a result, with the driver's own message. The error is `unavailable` if the GPU has fallen off
  // the bus.
  Result<> check(nvml::Status status) const;

#define INSPAN_NVML_MEMBER(symbol, ...) const NvmlFunction<__VA_ARGS__> symbol{library_, #symbol};
  INSPAN_NVML_FUNCTIONS(INSPAN_NVML_MEMBER)
#undef INSPAN_NVML_MEMBER

  // The device handles, by UUID. NVML's own lookup by UUID would wake other GPUs as it searches, broken ones too.
  std::map<std::string, nvml::Device> handles;

 private:
  explicit Nvml(void* library) : library_(library) {}

  bool started_ = false;
};

}  // namespace inspan::gpus
