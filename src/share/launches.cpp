// The wrappers that launch kernels, each of which passes through the job's launch gate. Graph launches do too, in
// graphs.cpp.
#include <array>
#include <atomic>

#include "share/implicit_memory.h"
#include "share/time_slice_client.h"

namespace inspan::share {
namespace {

// The kernels that have been launched, as a lock-free hash set with linear probing. A kernel that finds no room counts
// as launched.
class LaunchedKernels {
 public:
  // Returns null if the kernel has been launched, and otherwise the place in which to record its launch.
  std::atomic<cuda::Kernel>* place_for_new(cuda::Kernel kernel) {
    const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(kernel) * 0x9e3779b97f4a7c15ULL >> (64U - kBits);
    for (std::size_t at = hash; at < hash + kMaxTries; ++at) {
      const cuda::Kernel found = places_[at].load(std::memory_order_relaxed);
      if (found == kernel) return nullptr;
      if (found == nullptr) return &places_[at];
    }
    return nullptr;
  }

 private:
  static constexpr unsigned kBits = 14;
  static constexpr std::size_t kMaxTries = 8;

  std::array<std::atomic<cuda::Kernel>, (1U << kBits) + kMaxTries> places_{};
};

constinit LaunchedKernels launched_kernels;

// Launches a kernel, and checks the limit after its first launch. A first launch that takes too much memory has been
// queued by the time that is known. Its stack can be given back, while the code that the driver loaded for it cannot.
template <auto& kReal, class... Arguments>
Status launch_kernel(cuda::Kernel kernel, cuda::Stream stream, Arguments... arguments) {
  const auto launch = [&] { return launch_through_gate<kReal>(stream, arguments...); };
  std::atomic<cuda::Kernel>* const place = launched_kernels.place_for_new(kernel);
  if (place == nullptr || is_capturing(effective_stream(kReal, stream))) return launch();
  std::size_t stack = 0;
  const bool knows_stack = (ScopedRelaxedCapture(), ok(real::cuCtxGetLimit(&stack, cuda::Limit::stack_size)));
  const Status status = within_limit(launch, [&] {
    if (knows_stack) real::cuCtxSetLimit(cuda::Limit::stack_size, stack);
  });
  if (ok(status)) place->store(kernel, std::memory_order_relaxed);
  return status;
}

}  // namespace

#define INSPAN_LAUNCHES(ptsz)                                                                                          \
  Status cuLaunchKernel##ptsz(cuda::Kernel kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,    \
                              unsigned bz, unsigned bytes, cuda::Stream stream, void** parameters, void** extra) {     \
    return launch_kernel<real::cuLaunchKernel##ptsz>(kernel, stream, kernel, gx, gy, gz, bx, by, bz, bytes, stream,    \
                                                     parameters, extra);                                               \
  }                                                                                                                    \
  Status cuLaunchKernelEx##ptsz(const cuda::LaunchConfig* launch, cuda::Kernel kernel, void** parameters,              \
                                void** extra) {                                                                        \
    return launch_kernel<real::cuLaunchKernelEx##ptsz>(kernel, launch != nullptr ? launch->stream : nullptr, launch,   \
                                                       kernel, parameters, extra);                                     \
  }                                                                                                                    \
  Status cuLaunchCooperativeKernel##ptsz(cuda::Kernel kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,      \
                                         unsigned by, unsigned bz, unsigned bytes, cuda::Stream stream,                \
                                         void** parameters) {                                                          \
    return launch_kernel<real::cuLaunchCooperativeKernel##ptsz>(kernel, stream, kernel, gx, gy, gz, bx, by, bz, bytes, \
                                                                stream, parameters);                                   \
  }

extern "C" {
INSPAN_LAUNCHES()
INSPAN_LAUNCHES(_ptsz)
}

}  // namespace inspan::share
