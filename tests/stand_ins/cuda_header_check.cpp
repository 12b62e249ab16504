// Compiles only while our declarations of CUDA's driver agree with NVIDIA's, those of version 12 or 13.

// The headers are fetched on request, and tools that read every source must get by without them.
#if __has_include(<cudaTypedefs.h>)
#include "gpu/cuda_api.h"
#include "gpu/ipc_api.h"
#include "same_as_real.h"

// With this they declare every version of a function, and rename none.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#include <cudaTypedefs.h>

namespace cuda = inspan::cuda;
using namespace cuda;

SAME_TYPE(Context, CUcontext);
SAME_TYPE(Module, CUmodule);
SAME_TYPE(Kernel, CUfunction);
SAME_TYPE(Stream, CUstream);
SAME_TYPE(Event, CUevent);
SAME_TYPE(Array, CUarray);
SAME_TYPE(Mipmap, CUmipmappedArray);
SAME_TYPE(Pool, CUmemoryPool);
SAME_TYPE(Graph, CUgraph);
SAME_TYPE(GraphNode, CUgraphNode);
SAME_TYPE(GraphExec, CUgraphExec);
SAME_TYPE(Affinity*, CUexecAffinityParam*);
SAME_TYPE(ContextOptions*, CUctxCreateParams*);
SAME_TYPE(Instantiation*, CUDA_GRAPH_INSTANTIATE_PARAMS*);
SAME_TYPE(Uuid, CUuuid);

SAME_TYPE(Status, CUresult);
SAME_VALUE(Status::success, CUDA_SUCCESS);
SAME_VALUE(Status::invalid_value, CUDA_ERROR_INVALID_VALUE);
SAME_VALUE(Status::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(Status::not_initialized, CUDA_ERROR_NOT_INITIALIZED);
SAME_VALUE(Status::device_unavailable, CUDA_ERROR_DEVICE_UNAVAILABLE);
SAME_VALUE(Status::no_jit_compiler, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
SAME_VALUE(Status::system_not_ready, CUDA_ERROR_SYSTEM_NOT_READY);
SAME_VALUE(Status::driver_mismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
SAME_VALUE(Status::no_device, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(Status::invalid_context, CUDA_ERROR_INVALID_CONTEXT);
SAME_VALUE(Status::not_found, CUDA_ERROR_NOT_FOUND);
SAME_VALUE(Status::not_ready, CUDA_ERROR_NOT_READY);
SAME_VALUE(Status::capture_unsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

SAME_TYPE(Lookup, CUdriverProcAddressQueryResult);
SAME_VALUE(Lookup::found, CU_GET_PROC_ADDRESS_SUCCESS);
SAME_VALUE(Lookup::unknown_symbol, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
SAME_TYPE(CaptureStatus, CUstreamCaptureStatus);
SAME_VALUE(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME_TYPE(CaptureMode, CUstreamCaptureMode);
SAME_VALUE(CaptureMode::global, CU_STREAM_CAPTURE_MODE_GLOBAL);
SAME_VALUE(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_TYPE(PoolAttribute, CUmemPool_attribute);
SAME_VALUE(PoolAttribute::reserved, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
SAME_VALUE(PoolAttribute::used, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
SAME_TYPE(GraphAttribute, CUgraphMem_attribute);
SAME_VALUE(GraphAttribute::reserved, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
SAME_TYPE(NodeType, CUgraphNodeType);
SAME_VALUE(NodeType::kernel, CU_GRAPH_NODE_TYPE_KERNEL);
SAME_VALUE(NodeType::child_graph, CU_GRAPH_NODE_TYPE_GRAPH);
SAME_VALUE(NodeType::allocation, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
SAME_VALUE(NodeType::free, CU_GRAPH_NODE_TYPE_MEM_FREE);
SAME_TYPE(JitOption, CUjit_option);
SAME_TYPE(Limit, CUlimit);
SAME_VALUE(Limit::stack_size, CU_LIMIT_STACK_SIZE);
SAME_VALUE(LocationType::device, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(LocationType::host, CU_MEM_LOCATION_TYPE_HOST);

SAME_VALUE(kPerThreadLookup, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME_VALUE(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(kSparseArray, CUDA_ARRAY3D_SPARSE);
SAME_VALUE(kDeferredArray, CUDA_ARRAY3D_DEFERRED_MAPPING);

SAME_TYPE(Location, CUmemLocation);
SAME_FIELD(Location, place, type);
SAME_FIELD(Location, id, id);
SAME_TYPE(PhysicalProperties, CUmemAllocationProp);
SAME_FIELD(PhysicalProperties, location, location);
SAME_TYPE(PoolProperties, CUmemPoolProps);
SAME_FIELD(PoolProperties, location, location);
SAME_TYPE(AllocationNode, CUDA_MEM_ALLOC_NODE_PARAMS);
SAME_FIELD(AllocationNode, pool, poolProps);
SAME_FIELD(AllocationNode, bytes, bytesize);
SAME_TYPE(LaunchConfig, CUlaunchConfig);
SAME_FIELD(LaunchConfig, stream, hStream);

SAME_TYPE(ArrayDescriptor, CUDA_ARRAY_DESCRIPTOR);
SAME_FIELD(ArrayDescriptor, width, Width);
SAME_FIELD(ArrayDescriptor, height, Height);
SAME_FIELD(ArrayDescriptor, format, Format);
SAME_FIELD(ArrayDescriptor, channels, NumChannels);
SAME_TYPE(Array3dDescriptor, CUDA_ARRAY3D_DESCRIPTOR);
SAME_FIELD(Array3dDescriptor, width, Width);
SAME_FIELD(Array3dDescriptor, height, Height);
SAME_FIELD(Array3dDescriptor, depth, Depth);
SAME_FIELD(Array3dDescriptor, format, Format);
SAME_FIELD(Array3dDescriptor, channels, NumChannels);
SAME_FIELD(Array3dDescriptor, flags, Flags);

#if CUDA_VERSION < 13000
using PFN_cuCtxSynchronize_v13000 = CUresult (*)(CUcontext);
CUresult cuCtxSynchronize_v2(CUcontext context);
#endif

// NVIDIA has a type for each version that cuGetProcAddress knows, and declares each symbol but for the twins.
#define SAME_FUNCTION(name, version, suffix, ptsz, ...)                                            \
  static_assert(std::is_same_v<Real<Status(__VA_ARGS__)>::type*, PFN_##name##_v##version##ptsz> && \
                    std::is_same_v<Real<Status(__VA_ARGS__)>::type, decltype(::name##suffix)>,     \
                #name #suffix #ptsz);
INSPAN_CUDA_ALL(SAME_FUNCTION)

SAME_TYPE(IpcHandle, CUipcMemHandle);
SAME_VALUE(kLazyPeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
INSPAN_CUDA_IPC(SAME_FUNCTION)
#endif
