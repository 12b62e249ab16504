// NVIDIA's own functions, found when they are first needed: the library loads in processes that have no driver.
#pragma once

#include <atomic>
#include <cstdint>

#include "gpu/api/cuda_api.h"
#include "gpu/api/nvml_api.h"

#define INSPAN_NVML_WRAPPED(EACH)                            \
  EACH(nvmlDeviceGetMemoryInfo, nvml::Device, nvml::Memory*) \
  EACH(nvmlDeviceGetMemoryInfo_v2, nvml::Device, nvml::MemoryV2*)

namespace inspan::share {

namespace nvml = gpus::nvml;
using cuda::ok;
using cuda::Status;

// The C library's, which ours hides.
using Dlsym = void*(void*, const char*);
Dlsym* real_dlsym();

struct Entry {
  const char* symbol;
  const char* name = nullptr;  // for cuGetProcAddress, as are the next two; NVML's have none
  int version = 0;
  bool per_thread = false;
  std::atomic<void*> found = nullptr;

  // Null unless the process has loaded a library that has it.
  void* address() {
    void* const known = found.load(std::memory_order_relaxed);
    return known != nullptr ? known : find();
  }
  void* find();
};

template <auto kMissing, class... Parameters>
struct Real : Entry {
  auto operator()(Parameters... arguments) {
    auto* const function = reinterpret_cast<decltype(kMissing) (*)(Parameters...)>(address());
    return function != nullptr ? function(arguments...) : kMissing;
  }
};

namespace real {
#define INSPAN_REAL(name, version, suffix, twin, ...)                                     \
  inline constinit Real<Status::not_found __VA_OPT__(, ) __VA_ARGS__> name##suffix##twin{ \
      {#name #suffix #twin, #name, version, sizeof(#twin) > 1}};
INSPAN_CUDA_WRAPPED(INSPAN_REAL)
INSPAN_CUDA_CALLED(INSPAN_REAL)
#undef INSPAN_REAL

#define INSPAN_REAL(symbol, ...) inline constinit Real<nvml::Status::function_not_found, __VA_ARGS__> symbol{{#symbol}};
INSPAN_NVML_WRAPPED(INSPAN_REAL)
INSPAN_REAL(nvmlDeviceGetUUID, nvml::Device, char*, unsigned)
#undef INSPAN_REAL
}  // namespace real

// Ours, which are all that the library exports but for dlsym.
#pragma GCC visibility push(default)
#define INSPAN_WRAPPER(name, version, suffix, twin, ...) extern "C" Status name##suffix##twin(__VA_ARGS__);
INSPAN_CUDA_WRAPPED(INSPAN_WRAPPER)
#undef INSPAN_WRAPPER
#define INSPAN_WRAPPER(symbol, ...) extern "C" nvml::Status symbol(__VA_ARGS__);
INSPAN_NVML_WRAPPED(INSPAN_WRAPPER)
#undef INSPAN_WRAPPER
#pragma GCC visibility pop

// The stream that a call of `entry` means, as any other function would take it.
inline cuda::Stream stream_meant(const Entry& entry, cuda::Stream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return stream == nullptr && entry.per_thread ? reinterpret_cast<cuda::Stream>(cuda::kPerThreadStream) : stream;
}

// Work given to such a stream is only written down, and asking after it would spoil the graph.
inline bool is_capturing(cuda::Stream stream) {
  cuda::Capture capture = cuda::Capture::none;
  return !ok(real::cuStreamIsCapturing(stream, &capture)) || capture != cuda::Capture::none;
}

// While it lives, this thread's calls do not spoil what other streams are capturing.
class Relaxed {
 public:
  Relaxed() { real::cuThreadExchangeStreamCaptureMode(&mode_); }
  ~Relaxed() { real::cuThreadExchangeStreamCaptureMode(&mode_); }
  Relaxed(const Relaxed&) = delete;
  Relaxed& operator=(const Relaxed&) = delete;

 private:
  cuda::CaptureMode mode_ = cuda::CaptureMode::relaxed;
};

inline cuda::Context current_context() {
  cuda::Context context = nullptr;
  real::cuCtxGetCurrent(&context);
  return context;
}

// Work on a stream runs in the stream's context, which need not be the current one.
inline cuda::Context context_of(cuda::Stream stream) {
  cuda::Context context = nullptr;
  return ok(real::cuStreamGetCtx(stream, &context)) ? context : current_context();
}

// Makes the context current in this thread for as long as it lives.
class InContext {
 public:
  explicit InContext(cuda::Context context)
      : pushed_(context != current_context() && ok(real::cuCtxPushCurrent_v2(context))) {}
  ~InContext() {
    cuda::Context popped = nullptr;
    if (pushed_) real::cuCtxPopCurrent_v2(&popped);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  bool pushed_;
};

}  // namespace inspan::share
