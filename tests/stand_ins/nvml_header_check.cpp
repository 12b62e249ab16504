// Compiles only while our declarations of NVML agree with NVIDIA's.

// The header is fetched on request, and tools that read every source must get by without it.
#if __has_include(<nvml.h>)
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <nvml.h>

#include "gpu/api/nvml_api.h"
#include "nvml/tools_api.h"
#include "same_as_real.h"

namespace nvml = inspan::gpus::nvml;
using namespace nvml;

#define SAME_FUNCTION(symbol, ...) \
  static_assert(std::is_same_v<Real<Status(__VA_ARGS__)>::type, decltype(::symbol)>, #symbol);

SAME_TYPE(Device, nvmlDevice_t);
SAME_TYPE(EventSet, nvmlEventSet_t);
SAME_TYPE(GpuInstance, nvmlGpuInstance_t);

SAME_TYPE(Status, nvmlReturn_t);
SAME_VALUE(Status::not_found, NVML_ERROR_NOT_FOUND);
SAME_VALUE(Status::timeout, NVML_ERROR_TIMEOUT);
SAME_VALUE(Status::success, NVML_SUCCESS);
SAME_VALUE(Status::uninitialized, NVML_ERROR_UNINITIALIZED);
SAME_VALUE(Status::invalid_argument, NVML_ERROR_INVALID_ARGUMENT);
SAME_VALUE(Status::not_supported, NVML_ERROR_NOT_SUPPORTED);
SAME_VALUE(Status::insufficient_size, NVML_ERROR_INSUFFICIENT_SIZE);
SAME_VALUE(Status::driver_not_loaded, NVML_ERROR_DRIVER_NOT_LOADED);
SAME_VALUE(Status::function_not_found, NVML_ERROR_FUNCTION_NOT_FOUND);
SAME_VALUE(Status::gpu_is_lost, NVML_ERROR_GPU_IS_LOST);
SAME_VALUE(Status::reset_required, NVML_ERROR_RESET_REQUIRED);
SAME_VALUE(Status::no_permission, NVML_ERROR_NO_PERMISSION);
SAME_VALUE(Status::driver_version_mismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
SAME_VALUE(Status::argument_version_mismatch, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
SAME_VALUE(Status::unknown, NVML_ERROR_UNKNOWN);

SAME_TYPE(LinkState, nvmlEnableState_t);
SAME_VALUE(LinkState::down, NVML_FEATURE_DISABLED);
SAME_VALUE(LinkState::up, NVML_FEATURE_ENABLED);

SAME_TYPE(LinkDeviceType, nvmlIntNvLinkDeviceType_t);
SAME_VALUE(LinkDeviceType::gpu, NVML_NVLINK_DEVICE_TYPE_GPU);
SAME_VALUE(LinkDeviceType::nvswitch, NVML_NVLINK_DEVICE_TYPE_SWITCH);
SAME_VALUE(LinkDeviceType::unknown, NVML_NVLINK_DEVICE_TYPE_UNKNOWN);

SAME_TYPE(TopologyLevel, nvmlGpuTopologyLevel_t);
SAME_VALUE(TopologyLevel::board, NVML_TOPOLOGY_INTERNAL);
SAME_VALUE(TopologyLevel::one_switch, NVML_TOPOLOGY_SINGLE);
SAME_VALUE(TopologyLevel::switches, NVML_TOPOLOGY_MULTIPLE);
SAME_VALUE(TopologyLevel::host_bridge, NVML_TOPOLOGY_HOSTBRIDGE);
SAME_VALUE(TopologyLevel::node, NVML_TOPOLOGY_NODE);
SAME_VALUE(TopologyLevel::system, NVML_TOPOLOGY_SYSTEM);

SAME_TYPE(PciInfo, nvmlPciInfo_t);
SAME_FIELD(PciInfo, legacy_bus_id, busIdLegacy);
SAME_FIELD(PciInfo, domain, domain);
SAME_FIELD(PciInfo, bus, bus);
SAME_FIELD(PciInfo, device, device);
SAME_FIELD(PciInfo, device_id, pciDeviceId);
SAME_FIELD(PciInfo, subsystem_id, pciSubSystemId);
SAME_FIELD(PciInfo, bus_id, busId);

SAME_TYPE(Memory, nvmlMemory_t);
SAME_FIELD(Memory, total, total);
SAME_FIELD(Memory, free, free);
SAME_FIELD(Memory, used, used);

SAME_TYPE(MemoryV2, nvmlMemory_v2_t);
SAME_FIELD(MemoryV2, version, version);
SAME_FIELD(MemoryV2, total, total);
SAME_FIELD(MemoryV2, reserved, reserved);
SAME_FIELD(MemoryV2, free, free);
SAME_FIELD(MemoryV2, used, used);
SAME_VALUE(kMemoryV2Version, nvmlMemory_v2);

SAME_TYPE(Utilization, nvmlUtilization_t);
SAME_FIELD(Utilization, gpu, gpu);
SAME_FIELD(Utilization, memory, memory);

SAME_TYPE(MemoryErrorType, nvmlMemoryErrorType_t);
SAME_VALUE(MemoryErrorType::uncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
SAME_TYPE(EccCounterType, nvmlEccCounterType_t);
SAME_VALUE(EccCounterType::since_load, NVML_VOLATILE_ECC);

SAME_TYPE(Process, nvmlProcessInfo_t);
SAME_FIELD(Process, pid, pid);
SAME_FIELD(Process, memory, usedGpuMemory);

SAME_TYPE(ProcessSample, nvmlProcessUtilizationSample_t);
SAME_FIELD(ProcessSample, pid, pid);
SAME_FIELD(ProcessSample, gpu, smUtil);

SAME_TYPE(Event, nvmlEventData_t);
SAME_FIELD(Event, device, device);
SAME_FIELD(Event, type, eventType);
SAME_FIELD(Event, xid, eventData);
SAME_FIELD(Event, gpu_instance, gpuInstanceId);

SAME_TYPE(GpuInstanceInfo, nvmlGpuInstanceInfo_t);
SAME_FIELD(GpuInstanceInfo, placement, placement);

SAME_TYPE(Sensor, nvmlTemperatureSensors_t);
SAME_VALUE(Sensor::gpu, NVML_TEMPERATURE_GPU);

SAME_TYPE(ComputeMode, nvmlComputeMode_t);
SAME_VALUE(ComputeMode::shared, NVML_COMPUTEMODE_DEFAULT);
SAME_VALUE(ComputeMode::prohibited, NVML_COMPUTEMODE_PROHIBITED);
SAME_VALUE(ComputeMode::exclusive_process, NVML_COMPUTEMODE_EXCLUSIVE_PROCESS);

SAME_TYPE(FieldValue, nvmlFieldValue_t);
SAME_FIELD(FieldValue, field, fieldId);
SAME_FIELD(FieldValue, status, nvmlReturn);
SAME_FIELD(FieldValue, value, value);
SAME_VALUE(kRecoveryActionField, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
SAME_VALUE(RecoveryAction::none, NVML_GPU_RECOVERY_ACTION_NONE);
SAME_VALUE(RecoveryAction::reset, NVML_GPU_RECOVERY_ACTION_GPU_RESET);
SAME_VALUE(RecoveryAction::reboot, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT);
SAME_VALUE(RecoveryAction::drain_p2p, NVML_GPU_RECOVERY_ACTION_DRAIN_P2P);
SAME_VALUE(RecoveryAction::drain_and_reset, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET);

SAME_TYPE(GpmSample, nvmlGpmSample_t);
SAME_TYPE(GpmMetric, nvmlGpmMetric_t);
SAME_FIELD(GpmMetric, id, metricId);
SAME_FIELD(GpmMetric, status, nvmlReturn);
SAME_FIELD(GpmMetric, value, value);
SAME_VALUE(GpmMetricId::sm, NVML_GPM_METRIC_SM_UTIL);
SAME_VALUE(GpmMetricId::tensor, NVML_GPM_METRIC_ANY_TENSOR_UTIL);
SAME_VALUE(GpmMetricId::memory_bandwidth, NVML_GPM_METRIC_DRAM_BW_UTIL);
SAME_VALUE(kGpmVersion, NVML_GPM_METRICS_GET_VERSION);
template <>
struct Real<GpmQuery> : std::type_identity<nvmlGpmMetricsGet_t> {};
SAME_FIELD(GpmQuery, count, numMetrics);
SAME_FIELD(GpmQuery, earlier, sample1);
SAME_FIELD(GpmQuery, later, sample2);
static_assert(offsetof(GpmQuery, metrics) == offsetof(nvmlGpmMetricsGet_t, metrics));
static_assert(sizeof(GpmQuery) >= sizeof(nvmlGpmMetricsGet_t));

SAME_VALUE(kPowerCapReasons, nvmlClocksEventReasonSwPowerCap);
SAME_VALUE(kThermalReasons, nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown);
SAME_VALUE(kHardwareReasons, nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
SAME_VALUE(kUnavailableEvents, nvmlEventTypeGpuUnavailableError);
SAME_VALUE(kMigEnabled, NVML_DEVICE_MIG_ENABLE);
SAME_VALUE(kXidEvents, nvmlEventTypeXidCriticalError);
SAME_VALUE(kNotAvailable, NVML_VALUE_NOT_AVAILABLE);
SAME_VALUE(kNumaNodeScope, NVML_AFFINITY_SCOPE_NODE);
static_assert(kMaxLinks >= NVML_NVLINK_MAX_LINKS);
static_assert(kTextSize >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
static_assert(kTextSize >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);

INSPAN_NVML_FUNCTIONS(SAME_FUNCTION)
INSPAN_NVML_TOOL_FUNCTIONS(SAME_FUNCTION)
static_assert(std::is_same_v<Real<ErrorString>::type, decltype(::nvmlErrorString)>);
#endif
