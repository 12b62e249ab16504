// NVIDIA's real functions, and scope guards for calling them. Each function is looked up when it is first needed,
// because the library is also loaded into processes that have no driver.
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

// `real_dlsym` returns the C library's dlsym, which this library's own dlsym hides.
using Dlsym = void*(void*, const char*);
Dlsym* real_dlsym();

// A function of NVIDIA's libraries, with its address once that has been found.
struct RealSymbol {
  const char* symbol;
  // This field and the next two are for cuGetProcAddress. NVML's functions have no such name.
  const char* name = nullptr;
  int version = 0;
  bool per_thread = false;
  std::atomic<void*> found = nullptr;

  // Returns the function's address, or null unless the process has loaded a library that has the function.
  void* address() {
    void* const known = found.load(std::memory_order_relaxed);
    return known != nullptr ? known : find();
  }
  void* find();
};

// A callable for a real function, which returns `kMissing` if the function is not found.
template <auto kMissing, class... Parameters>
struct RealFunction : RealSymbol {
  auto operator()(Parameters... arguments) {
    auto* const function = reinterpret_cast<decltype(kMissing) (*)(Parameters...)>(address());
    return function != nullptr ? function(arguments...) : kMissing;
  }
};

namespace real {
#define INSPAN_REAL(name, version, suffix, ptsz, ...)                                             \
  inline constinit RealFunction<Status::not_found __VA_OPT__(, ) __VA_ARGS__> name##suffix##ptsz{ \
      {#name #suffix #ptsz, #name, version, sizeof(#ptsz) > 1}};
INSPAN_CUDA_WRAPPED(INSPAN_REAL)
INSPAN_CUDA_CALLED(INSPAN_REAL)
#undef INSPAN_REAL

#define INSPAN_REAL(symbol, ...) \
  inline constinit RealFunction<nvml::Status::function_not_found, __VA_ARGS__> symbol{{#symbol}};
INSPAN_NVML_WRAPPED(INSPAN_REAL)
INSPAN_REAL(nvmlDeviceGetUUID, nvml::Device, char*, unsigned)
#undef INSPAN_REAL
}  // namespace real

// The wrappers, which are all that the library exports apart from dlsym.
#pragma GCC visibility push(default)
#define INSPAN_WRAPPER(name, version, suffix, ptsz, ...) extern "C" Status name##suffix##ptsz(__VA_ARGS__);
INSPAN_CUDA_WRAPPED(INSPAN_WRAPPER)
#undef INSPAN_WRAPPER
#define INSPAN_WRAPPER(symbol, ...) extern "C" nvml::Status symbol(__VA_ARGS__);
INSPAN_NVML_WRAPPED(INSPAN_WRAPPER)
#undef INSPAN_WRAPPER
#pragma GCC visibility pop

// Returns the stream that a call of `entry` uses, in the form that any other function would take. To a _ptsz function,
// the null stream is the thread's own default stream.
inline cuda::Stream effective_stream(const RealSymbol& entry, cuda::Stream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return stream == nullptr && entry.per_thread ? reinterpret_cast<cuda::Stream>(cuda::kPerThreadStream) : stream;
}

// Returns whether a stream is capturing a graph. Work on such a stream is only recorded, and querying it would
// invalidate the capture.
inline bool is_capturing(cuda::Stream stream) {
  cuda::CaptureStatus capture = cuda::CaptureStatus::none;
  return !ok(real::cuStreamIsCapturing(stream, &capture)) || capture != cuda::CaptureStatus::none;
}

// A scope in which this thread has the relaxed capture mode, so that its calls do not invalidate what other streams are
// capturing.
class ScopedRelaxedCapture {
 public:
  ScopedRelaxedCapture() { real::cuThreadExchangeStreamCaptureMode(&mode_); }
  ~ScopedRelaxedCapture() { real::cuThreadExchangeStreamCaptureMode(&mode_); }
  ScopedRelaxedCapture(const ScopedRelaxedCapture&) = delete;
  ScopedRelaxedCapture& operator=(const ScopedRelaxedCapture&) = delete;

 private:
  cuda::CaptureMode mode_ = cuda::CaptureMode::relaxed;
};

inline cuda::Context current_context() {
  cuda::Context context = nullptr;
  real::cuCtxGetCurrent(&context);
  return context;
}

// Returns a stream's context. Work on the stream runs there, and that need not be the current context.
inline cuda::Context context_of(cuda::Stream stream) {
  cuda::Context context = nullptr;
  return ok(real::cuStreamGetCtx(stream, &context)) ? context : current_context();
}

// A scope in which a context is current in this thread.
class ScopedContext {
 public:
  explicit ScopedContext(cuda::Context context)
      : pushed_(context != current_context() && ok(real::cuCtxPushCurrent_v2(context))) {}
  ~ScopedContext() {
    cuda::Context popped = nullptr;
    if (pushed_) real::cuCtxPopCurrent_v2(&popped);
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

 private:
  bool pushed_;
};

}  // namespace inspan::share
