// The functions of CUDA's driver API that the test jobs call beside those of gpu/api/cuda_api.h, in the same form.
#pragma once

#include "gpu/api/cuda_api.h"

// clang-format off
#define INSPAN_CUDA_FOR_JOBS(EACH) \
  INSPAN_CUDA_FOR_SELF_TEST(EACH) \
  EACH(cuMemsetD32, 3020, _v2, , cuda::Address, unsigned, std::size_t) \
  EACH(cuMemAddressReserve, 10020, , , cuda::Address*, std::size_t, std::size_t, cuda::Address, cuda::Flags) \
  EACH(cuMemHostRegister, 6050, _v2, , void*, std::size_t, unsigned) \
  EACH(cuMemHostGetDevicePointer, 3020, _v2, , cuda::Address*, void*, unsigned) \
  EACH(cuStreamCreate, 2000, , , cuda::Stream*, unsigned) \
  EACH(cuStreamQuery, 2000, , , cuda::Stream) \
  EACH(cuStreamBeginCapture, 10010, _v2, , cuda::Stream, cuda::CaptureMode) \
  EACH(cuStreamEndCapture, 10000, , , cuda::Stream, cuda::Graph*)
// clang-format on

#define INSPAN_CUDA_ALL(EACH) INSPAN_CUDA_WRAPPED(EACH) INSPAN_CUDA_CALLED(EACH) INSPAN_CUDA_FOR_JOBS(EACH)
