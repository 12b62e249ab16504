#include "agent/gpus/nvml.h"

#include <string_view>

namespace inspan::gpus {

Result<std::unique_ptr<Nvml>> Nvml::start() {
  constexpr const char* kLibrary = "libnvidia-ml.so.1";
  // The library is never closed, because it may leave threads of its own running.
  void* const library = ::dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string_view cause = ::dlerror();
    if (cause.starts_with(kLibrary) && cause.ends_with("No such file or directory")) return nullptr;
    return fail(ErrorKind::failed, "cannot load NVIDIA's library, so no GPU is offered: {}", cause);
  }
  std::unique_ptr<Nvml> driver(new Nvml(library));
  const nvml::Status status = driver->nvmlInit_v2();
  if (status == nvml::Status::driver_not_loaded) {
    return fail(ErrorKind::failed, "NVIDIA's library is installed but its driver is not loaded, so no GPU is offered");
  }
  if (status == nvml::Status::driver_version_mismatch) {
    return fail(
        ErrorKind::failed,
        "NVIDIA's library and the loaded driver differ in version, so no GPU is offered; after an upgrade, reboot");
  }
  if (const Result<> started = driver->check(status); !started) {
    return fail(ErrorKind::failed, "NVIDIA's driver does not start, so no GPU is offered: {}", started.error().message);
  }
  driver->started_ = true;
  return driver;
}

Nvml::~Nvml() {
  if (started_) nvmlShutdown();
}

Result<> Nvml::check(nvml::Status status) const {
  if (ok(status)) return {};
  auto* const explain = reinterpret_cast<nvml::ErrorString*>(::dlsym(library_, "nvmlErrorString"));
  const char* const words = explain != nullptr ? explain(status) : nullptr;
  const ErrorKind kind = status == nvml::Status::gpu_is_lost ? ErrorKind::unavailable : ErrorKind::failed;
  if (words == nullptr) return fail(kind, "NVML error {}", static_cast<unsigned>(status));
  return fail(kind, "{}", words);
}

}  // namespace inspan::gpus
