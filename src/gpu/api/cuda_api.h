// The part of CUDA's driver API that inspan wraps or calls, declared here so that the build needs nothing of NVIDIA's.
// tests/stand_ins/cuda_header_check.cpp compares it with the real headers, and so shows NVIDIA's name for each type.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace inspan::cuda {

// NOLINTBEGIN(performance-enum-size): the library's enums are as wide as an int.
enum class Status : unsigned {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  device_unavailable = 46,
  no_device = 100,
  invalid_context = 201,
  no_jit_compiler = 221,
  not_found = 500,
  not_ready = 600,
  system_not_ready = 802,
  driver_mismatch = 803,
  capture_unsupported = 900,
  unknown = 999,
};
enum class Lookup : unsigned { found = 0, unknown_symbol = 1 };
enum class CaptureStatus : unsigned { none = 0, active = 1 };
enum class CaptureMode : unsigned { global = 0, relaxed = 2 };
enum class PoolAttribute : unsigned { reserved = 5, used = 7 };
enum class GraphAttribute : unsigned { reserved = 2 };
enum class NodeType : unsigned { kernel = 0, child_graph = 4, allocation = 10, free = 11 };
enum class Limit : unsigned { stack_size = 0 };
enum class JitOption : unsigned {};
enum class LocationType : unsigned { none = 0, device = 1, host = 2 };
// NOLINTEND(performance-enum-size)

using Device = int;
using Address = unsigned long long;
using Handle = unsigned long long;  // A handle of physical memory, from cuMemCreate.
using Flags = unsigned long long;
using Uuid = std::array<unsigned char, 16>;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Kernel = struct OpaqueKernel*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Array = struct OpaqueArray*;
using Mipmap = struct OpaqueMipmap*;
using Pool = struct OpaquePool*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using GraphExec = struct OpaqueExecutable*;
struct Affinity;
struct ContextOptions;
struct Instantiation;

inline constexpr std::uintptr_t kPerThreadStream = 2;
inline constexpr std::uint64_t kPerThreadLookup = 2;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kSparseArray = 0x40;
inline constexpr unsigned kDeferredArray = 0x80;

struct Location {
  LocationType place;
  int id;
};

struct PhysicalProperties {
  unsigned type;
  unsigned handle_types;
  Location location;
  std::array<std::uint64_t, 2> rest;
};

struct PoolProperties {
  unsigned type;
  unsigned handle_types;
  Location location;
  std::array<std::uint64_t, 9> rest;
};

struct AllocationNode {
  PoolProperties pool;
  const void* access;
  std::size_t access_count;
  std::size_t bytes;
  Address address;
};

struct ArrayDescriptor {
  std::size_t width;
  std::size_t height;
  unsigned format;
  unsigned channels;
};

struct Array3dDescriptor {
  std::size_t width;
  std::size_t height;
  std::size_t depth;
  unsigned format;
  unsigned channels;
  unsigned flags;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Stream stream;
  void* attributes;
  unsigned attribute_count;
};

inline bool ok(Status status) {
  return status == Status::success;
}

// Formats a UUID as NVML does: "GPU-", 36 more characters and a terminating zero.
inline std::array<char, 41> uuid_text(const Uuid& uuid) {
  std::array<char, 41> text{"GPU"};
  std::size_t end = 3;
  for (std::size_t at = 0; at < uuid.size(); ++at) {
    if (at != 2 && at <= 10 && at % 2 == 0) text[end++] = '-';
    text[end++] = "0123456789abcdef"[uuid[at] >> 4U];
    text[end++] = "0123456789abcdef"[uuid[at] & 15U];
  }
  return text;
}

}  // namespace inspan::cuda

// The lists below are X macros. They call EACH(name, version, suffix, ptsz, parameter types...) for functions that
// return a Status. The library exports such a function as name, suffix and ptsz joined, and cuGetProcAddress returns it
// for that name and version. A function's _ptsz variant takes the null stream to be the calling thread's own default
// stream.
#define INSPAN_CUDA_PTSZ(EACH, name, version, ptsz_version, suffix, ...) \
  EACH(name, version, suffix, , __VA_ARGS__) EACH(name, ptsz_version, suffix, _ptsz, __VA_ARGS__)

#define INSPAN_CUDA_GRID unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned

// clang-format off
// The functions that libinspan-share.so intercepts.
#define INSPAN_CUDA_WRAPPED(EACH) \
  EACH(cuGetProcAddress, 11030, , , const char*, void**, int, std::uint64_t) \
  EACH(cuGetProcAddress, 12000, _v2, , const char*, void**, int, std::uint64_t, cuda::Lookup*) \
  EACH(cuDeviceTotalMem, 3020, _v2, , std::size_t*, cuda::Device) \
  EACH(cuMemGetInfo, 3020, _v2, , std::size_t*, std::size_t*) \
  EACH(cuDevicePrimaryCtxRetain, 7000, , , cuda::Context*, cuda::Device) \
  EACH(cuDevicePrimaryCtxRelease, 7000, , , cuda::Device) \
  EACH(cuDevicePrimaryCtxRelease, 11000, _v2, , cuda::Device) \
  EACH(cuDevicePrimaryCtxReset, 7000, , , cuda::Device) \
  EACH(cuDevicePrimaryCtxReset, 11000, _v2, , cuda::Device) \
  EACH(cuCtxCreate, 3020, _v2, , cuda::Context*, unsigned, cuda::Device) \
  EACH(cuCtxCreate, 11040, _v3, , cuda::Context*, cuda::Affinity*, int, unsigned, cuda::Device) \
  EACH(cuCtxCreate, 12050, _v4, , cuda::Context*, cuda::ContextOptions*, unsigned, cuda::Device) \
  EACH(cuCtxDestroy, 4000, _v2, , cuda::Context) \
  EACH(cuCtxSetLimit, 3010, , , cuda::Limit, std::size_t) \
  EACH(cuModuleLoad, 2000, , , cuda::Module*, const char*) \
  EACH(cuModuleLoadData, 2000, , , cuda::Module*, const void*) \
  EACH(cuModuleLoadDataEx, 2010, , , cuda::Module*, const void*, unsigned, cuda::JitOption*, void**) \
  EACH(cuModuleLoadFatBinary, 2000, , , cuda::Module*, const void*) \
  EACH(cuCtxSynchronize, 2000, , ) \
  EACH(cuCtxSynchronize, 13000, _v2, , cuda::Context) \
  EACH(cuEventSynchronize, 2000, , , cuda::Event) \
  INSPAN_CUDA_PTSZ(EACH, cuStreamSynchronize, 2000, 7000, , cuda::Stream) \
  EACH(cuMemAlloc, 3020, _v2, , cuda::Address*, std::size_t) \
  EACH(cuMemAllocPitch, 3020, _v2, , cuda::Address*, std::size_t*, std::size_t, std::size_t, unsigned) \
  EACH(cuMemAllocManaged, 6000, , , cuda::Address*, std::size_t, unsigned) \
  EACH(cuMemFree, 3020, _v2, , cuda::Address) \
  EACH(cuArrayCreate, 3020, _v2, , cuda::Array*, const cuda::ArrayDescriptor*) \
  EACH(cuArray3DCreate, 3020, _v2, , cuda::Array*, const cuda::Array3dDescriptor*) \
  EACH(cuArrayDestroy, 2000, , , cuda::Array) \
  EACH(cuMipmappedArrayCreate, 5000, , , cuda::Mipmap*, const cuda::Array3dDescriptor*, unsigned) \
  EACH(cuMipmappedArrayDestroy, 5000, , , cuda::Mipmap) \
  INSPAN_CUDA_PTSZ(EACH, cuMemAllocAsync, 11020, 11020, , cuda::Address*, std::size_t, cuda::Stream) \
  INSPAN_CUDA_PTSZ(EACH, cuMemAllocFromPoolAsync, 11020, 11020, , cuda::Address*, std::size_t, cuda::Pool, \
                    cuda::Stream) \
  INSPAN_CUDA_PTSZ(EACH, cuMemFreeAsync, 11020, 11020, , cuda::Address, cuda::Stream) \
  EACH(cuMemPoolCreate, 11020, , , cuda::Pool*, const cuda::PoolProperties*) \
  EACH(cuMemPoolDestroy, 11020, , , cuda::Pool) \
  EACH(cuMemPoolTrimTo, 11020, , , cuda::Pool, std::size_t) \
  EACH(cuMemCreate, 10020, , , cuda::Handle*, std::size_t, const cuda::PhysicalProperties*, cuda::Flags) \
  EACH(cuMemRelease, 10020, , , cuda::Handle) \
  EACH(cuMemRetainAllocationHandle, 11000, , , cuda::Handle*, void*) \
  EACH(cuMemMap, 10020, , , cuda::Address, std::size_t, std::size_t, cuda::Handle, cuda::Flags) \
  EACH(cuMemUnmap, 10020, , , cuda::Address, std::size_t) \
  EACH(cuGraphInstantiate, 10000, , , cuda::GraphExec*, cuda::Graph, cuda::GraphNode*, char*, std::size_t) \
  EACH(cuGraphInstantiate, 11000, _v2, , cuda::GraphExec*, cuda::Graph, cuda::GraphNode*, char*, std::size_t) \
  EACH(cuGraphInstantiateWithFlags, 11040, , , cuda::GraphExec*, cuda::Graph, cuda::Flags) \
  INSPAN_CUDA_PTSZ(EACH, cuGraphInstantiateWithParams, 12000, 12000, , cuda::GraphExec*, cuda::Graph, \
                    cuda::Instantiation*) \
  EACH(cuGraphExecDestroy, 10000, , , cuda::GraphExec) \
  EACH(cuDeviceGraphMemTrim, 11040, , , cuda::Device) \
  INSPAN_CUDA_PTSZ(EACH, cuGraphUpload, 11010, 11010, , cuda::GraphExec, cuda::Stream) \
  INSPAN_CUDA_PTSZ(EACH, cuGraphLaunch, 10000, 10000, , cuda::GraphExec, cuda::Stream) \
  INSPAN_CUDA_PTSZ(EACH, cuLaunchKernel, 4000, 7000, , cuda::Kernel, INSPAN_CUDA_GRID, cuda::Stream, void**, void**) \
  INSPAN_CUDA_PTSZ(EACH, cuLaunchKernelEx, 11060, 11060, , const cuda::LaunchConfig*, cuda::Kernel, void**, void**) \
  INSPAN_CUDA_PTSZ(EACH, cuLaunchCooperativeKernel, 9000, 9000, , cuda::Kernel, INSPAN_CUDA_GRID, cuda::Stream, void**)

// The functions that libinspan-share.so calls but does not intercept.
#define INSPAN_CUDA_CALLED(EACH) \
  EACH(cuDeviceGetCount, 2000, , , int*) \
  EACH(cuDeviceGetUuid, 11040, _v2, , cuda::Uuid*, cuda::Device) \
  EACH(cuDevicePrimaryCtxGetState, 7000, , , cuda::Device, unsigned*, int*) \
  EACH(cuCtxGetCurrent, 4000, , , cuda::Context*) \
  EACH(cuCtxGetDevice, 2000, , , cuda::Device*) \
  EACH(cuCtxGetLimit, 3010, , , std::size_t*, cuda::Limit) \
  EACH(cuModuleUnload, 2000, , , cuda::Module) \
  EACH(cuCtxPushCurrent, 4000, _v2, , cuda::Context) \
  EACH(cuCtxPopCurrent, 4000, _v2, , cuda::Context*) \
  EACH(cuStreamGetCtx, 9020, , , cuda::Stream, cuda::Context*) \
  EACH(cuStreamIsCapturing, 10000, , , cuda::Stream, cuda::CaptureStatus*) \
  EACH(cuThreadExchangeStreamCaptureMode, 10010, , , cuda::CaptureMode*) \
  EACH(cuEventCreate, 2000, , , cuda::Event*, unsigned) \
  EACH(cuEventRecord, 2000, , , cuda::Event, cuda::Stream) \
  EACH(cuEventQuery, 2000, , , cuda::Event) \
  EACH(cuEventDestroy, 4000, _v2, , cuda::Event) \
  EACH(cuDeviceGetMemPool, 11020, , , cuda::Pool*, cuda::Device) \
  EACH(cuDeviceGetDefaultMemPool, 11020, , , cuda::Pool*, cuda::Device) \
  EACH(cuMemPoolGetAttribute, 11020, , , cuda::Pool, cuda::PoolAttribute, void*) \
  EACH(cuGraphGetNodes, 10000, , , cuda::Graph, cuda::GraphNode*, std::size_t*) \
  EACH(cuGraphNodeGetType, 10000, , , cuda::GraphNode, cuda::NodeType*) \
  EACH(cuGraphChildGraphNodeGetGraph, 10000, , , cuda::GraphNode, cuda::Graph*) \
  EACH(cuGraphMemAllocNodeGetParams, 11040, , , cuda::GraphNode, cuda::AllocationNode*) \
  EACH(cuDeviceGetGraphMemAttribute, 11040, , , cuda::Device, cuda::GraphAttribute, void*)

// The further functions that the agent's self-test of a GPU calls.
#define INSPAN_CUDA_FOR_SELF_TEST(EACH) \
  EACH(cuGetErrorName, 6000, , , cuda::Status, const char**) \
  EACH(cuInit, 2000, , , unsigned) \
  EACH(cuDeviceGet, 2000, , , cuda::Device*, int) \
  EACH(cuCtxSetCurrent, 4000, , , cuda::Context) \
  EACH(cuModuleGetFunction, 2000, , , cuda::Kernel*, cuda::Module, const char*) \
  EACH(cuMemcpyDtoH, 3020, _v2, , void*, cuda::Address, std::size_t)
// clang-format on
