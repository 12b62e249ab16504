// The helper roles of a GPU's self-test. They check that CUDA starts, that a kernel gives the right answer, and that a
// share's limit holds.
#include <dlfcn.h>

#include <array>
#include <vector>

#include "agent/gpu_helper/roles.h"
#include "gpu/api/cuda_api.h"

namespace inspan::gpu_helper {
namespace {

using cuda::Status;

constexpr unsigned kThreadsPerBlock = 256;
constexpr unsigned kWords = 1U << 20U;  // This is enough blocks to reach every multiprocessor many times.
constexpr std::uint32_t kFactor = 2654435761U;

// The test kernel writes index * factor + 1 to each word. It is PTX, which the driver compiles for whichever GPU it
// has.
constexpr const char* kKernel = R"ptx(
.version 6.0
.target sm_50
.address_size 64

.visible .entry inspan_self_test(.param .u64 words, .param .u32 factor)
{
  .reg .b32 %block, %width, %thread, %index, %scale, %value;
  .reg .b64 %base, %offset;

  ld.param.u64 %base, [words];
  ld.param.u32 %scale, [factor];
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, %width, %thread;
  mad.lo.u32 %value, %index, %scale, 1;
  cvta.to.global.u64 %base, %base;
  mul.wide.u32 %offset, %index, 4;
  add.u64 %base, %base, %offset;
  st.global.u32 [%base], %value;
  ret;
}
)ptx";

// A callable for one of CUDA's functions. If the driver lacks the function, a call returns not_found.
template <class... Parameters>
struct CudaFunction {
  Status operator()(Parameters... arguments) const {
    auto* const function = reinterpret_cast<Status (*)(Parameters...)>(address);
    return function != nullptr ? function(arguments...) : Status::not_found;
  }

  void* address;
};

std::string_view hint_for(Status status) {
  switch (status) {
    case Status::system_not_ready:
      return "; on a machine with NVSwitch, start nvidia-fabricmanager";
    case Status::driver_mismatch:
      return "; libcuda and the loaded driver differ in version, so after an upgrade, reboot";
    case Status::unknown:
      return "; see that the nvidia-uvm module is loaded, and that /dev/nvidia-uvm exists";
    default:
      return "";
  }
}

struct Cuda {
  // Converts a status to a result. The error is `unavailable` if other programs have the GPU or its memory, which says
  // nothing about the GPU's health.
  Result<> check(Status status, std::string_view what_failed) const {
    if (ok(status)) return {};
    const char* name = nullptr;
    cuGetErrorName(status, &name);
    const bool is_busy = status == Status::out_of_memory || status == Status::device_unavailable;
    return fail(is_busy ? ErrorKind::unavailable : ErrorKind::failed, "{}: {} ({}){}", what_failed,
                name != nullptr ? name : "an unknown error", static_cast<unsigned>(status), hint_for(status));
  }

  void* library;
#define INSPAN_MEMBER(name, version, suffix, ptsz, ...) \
  CudaFunction<__VA_ARGS__> name##suffix##ptsz{::dlsym(library, #name #suffix #ptsz)};
  INSPAN_CUDA_WRAPPED(INSPAN_MEMBER)
  INSPAN_CUDA_FOR_SELF_TEST(INSPAN_MEMBER)
#undef INSPAN_MEMBER
};

// Loads CUDA, and gives this thread a context on the first GPU that CUDA shows.
Result<Cuda> start_cuda() {
  void* const library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(ErrorKind::failed, "CUDA's driver library cannot be loaded: {}", ::dlerror());
  const Cuda cuda{library};
  cuda::Device device = 0;
  cuda::Context context = nullptr;
  INSPAN_CHECK(cuda.check(cuda.cuInit(0), "CUDA does not start"));
  INSPAN_CHECK(cuda.check(cuda.cuDeviceGet(&device, 0), "CUDA does not find it"));
  INSPAN_CHECK(cuda.check(cuda.cuDevicePrimaryCtxRetain(&context, device), "CUDA cannot make a context"));
  INSPAN_CHECK(cuda.check(cuda.cuCtxSetCurrent(context), "CUDA cannot use its context"));
  return cuda;
}

Result<> run_kernel(const Cuda& cuda) {
  std::vector<std::uint32_t> words(kWords);
  const std::size_t bytes = words.size() * sizeof words[0];
  cuda::Address address = 0;
  INSPAN_CHECK(cuda.check(cuda.cuMemAlloc_v2(&address, bytes), "CUDA cannot allocate memory"));
  cuda::Module module = nullptr;
  const Status loaded = cuda.cuModuleLoadData(&module, kKernel);
  // Programs that bring compiled kernels work without the driver's compiler, so its absence does not fail the GPU.
  if (loaded == Status::no_jit_compiler) return fail(ErrorKind::unavailable, "the driver has no PTX compiler");
  INSPAN_CHECK(cuda.check(loaded, "CUDA cannot load a kernel"));
  cuda::Kernel kernel = nullptr;
  INSPAN_CHECK(cuda.check(cuda.cuModuleGetFunction(&kernel, module, "inspan_self_test"), "CUDA cannot load a kernel"));
  std::uint32_t factor = kFactor;
  std::array<void*, 2> parameters{&address, &factor};
  INSPAN_CHECK(cuda.check(cuda.cuLaunchKernel(kernel, kWords / kThreadsPerBlock, 1, 1, kThreadsPerBlock, 1, 1, 0,
                                              nullptr, parameters.data(), nullptr),
                          "CUDA cannot launch a kernel"));
  INSPAN_CHECK(cuda.check(cuda.cuCtxSynchronize(), "a kernel failed"));
  INSPAN_CHECK(cuda.check(cuda.cuMemcpyDtoH_v2(words.data(), address, bytes), "CUDA cannot read a kernel's result"));
  for (std::uint32_t index = 0; index < kWords; ++index) {
    if (const std::uint32_t expected = index * kFactor + 1; words[index] != expected)
      return fail(ErrorKind::damaged, "a kernel gave a wrong answer: {:#x} in place of {:#x}", words[index], expected);
  }
  return {};
}

// Checks that the preloaded share library shows the limit as the GPU's size and enforces it, and that a kernel still
// runs.
Result<> check_limit(const Cuda& cuda, std::size_t limit_bytes) {
  std::size_t total = 0;
  INSPAN_CHECK(cuda.check(cuda.cuDeviceTotalMem_v2(&total, 0), "CUDA does not tell its memory"));
  if (total != limit_bytes) return fail(ErrorKind::failed, "a program in a share sees the whole GPU");
  // CUDA's runtime library finds the driver's functions through cuGetProcAddress, where the driver has it, so that way
  // is tested too.
  auto looked_up = cuda.cuMemAlloc_v2;
  cuda.cuGetProcAddress_v2("cuMemAlloc", &looked_up.address, 12000, 0, nullptr);
  for (const auto& allocate : {cuda.cuMemAlloc_v2, looked_up}) {
    if (cuda::Address address = 0; allocate(&address, limit_bytes) != Status::out_of_memory)
      return fail(ErrorKind::failed, "a program in a share was not refused memory past its limit");
  }
  return run_kernel(cuda);
}

HelperResult outcome_of(const Result<>& result) {
  if (result) return {};
  if (result.error().kind == ErrorKind::damaged) return {HelperStatus::miscalculated, result.error().message};
  return {result.error().kind == ErrorKind::unavailable ? HelperStatus::skipped : HelperStatus::failed,
          result.error().message};
}

}  // namespace

HelperResult test_cuda() {
  return outcome_of(start_cuda().and_then(run_kernel));
}

HelperResult test_share(std::size_t limit_bytes) {
  return outcome_of(start_cuda().and_then([&](const Cuda& cuda) { return check_limit(cuda, limit_bytes); }));
}

}  // namespace inspan::gpu_helper
