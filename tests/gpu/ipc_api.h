// The functions with which one CUDA process opens another's memory, in the form of gpu/api/cuda_api.h.
#pragma once

#include "gpu/api/cuda_api.h"

namespace inspan::cuda {

struct IpcHandle {
  std::array<char, 64> bytes;
};
inline constexpr unsigned kLazyPeerAccess = 1;

}  // namespace inspan::cuda

// clang-format off
#define INSPAN_CUDA_IPC(EACH) \
  EACH(cuIpcGetMemHandle, 4010, , , cuda::IpcHandle*, cuda::Address) \
  EACH(cuIpcOpenMemHandle, 11000, _v2, , cuda::Address*, cuda::IpcHandle, unsigned)
// clang-format on
