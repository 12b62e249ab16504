// The part of NVML, NVIDIA's management library, that inspan calls. It is declared here so that the build needs nothing
// of NVIDIA's. tests/stand_ins/nvml_header_check.cpp compares it with the real nvml.h.
#pragma once

#include <array>

namespace inspan::gpus::nvml {

// NOLINTBEGIN(performance-enum-size): the library's enums are as wide as an int.
enum class Status : unsigned {
  success = 0,
  uninitialized = 1,
  invalid_argument = 2,
  not_supported = 3,
  no_permission = 4,
  not_found = 6,
  insufficient_size = 7,
  driver_not_loaded = 9,
  timeout = 10,
  function_not_found = 13,
  gpu_is_lost = 15,
  reset_required = 16,
  driver_version_mismatch = 18,
  argument_version_mismatch = 25,
  unknown = 999,
};

enum class LinkState : unsigned { down = 0, up = 1 };
enum class LinkDeviceType : unsigned { gpu = 0, nvswitch = 2, unknown = 0xff };

// The nearest common ancestor of two GPUs in the PCIe tree.
enum class TopologyLevel : unsigned {
  board = 0,
  one_switch = 10,
  switches = 20,
  host_bridge = 30,
  node = 40,
  system = 50
};

enum class MemoryErrorType : unsigned { uncorrected = 1 };
enum class EccCounterType : unsigned { since_load = 0 };
enum class Sensor : unsigned { gpu = 0 };
enum class ComputeMode : unsigned { shared = 0, prohibited = 2, exclusive_process = 3 };
enum class RecoveryAction : unsigned { none = 0, reset = 1, reboot = 2, drain_p2p = 3, drain_and_reset = 4 };
enum class GpmMetricId : unsigned { none = 0, sm = 2, tensor = 5, memory_bandwidth = 10 };
// NOLINTEND(performance-enum-size)

struct DeviceRecord;
using Device = DeviceRecord*;
using EventSet = struct EventSetRecord*;
using GpuInstance = struct InstanceRecord*;
using GpmSample = struct GpmSampleRecord*;  // Counters of GPU Performance Monitoring, which Hopper and later have.

inline constexpr unsigned kTextSize = 96;  // A buffer of this size holds any name or UUID.
// No card has this many NVLinks. The driver refuses the numbers that a card lacks.
inline constexpr unsigned kMaxLinks = 64;
inline constexpr unsigned kNumaNodeScope = 0;
inline constexpr unsigned kMigEnabled = 1;
inline constexpr unsigned kNoInstance = ~0U;
inline constexpr unsigned long long kXidEvents = 8;
inline constexpr unsigned long long kUnavailableEvents = 0x4000;
inline constexpr unsigned long long kNotAvailable = ~0ULL;
inline constexpr unsigned kRecoveryActionField = 230;
inline constexpr unsigned kGpmVersion = 1;

// The reasons for which a GPU's clocks can be held down.
inline constexpr unsigned long long kPowerCapReasons = 0x4;
inline constexpr unsigned long long kThermalReasons = 0x20 | 0x40;
inline constexpr unsigned long long kHardwareReasons = 0x8 | 0x80;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;  // This figure includes what the driver reserves.
};

struct MemoryV2 {
  unsigned version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
};
inline constexpr unsigned kMemoryV2Version = sizeof(MemoryV2) | 2U << 24U;

struct Utilization {
  unsigned gpu;
  unsigned memory;
};

struct Process {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct ProcessSample {
  unsigned pid;
  unsigned long long microseconds;
  unsigned gpu;
  unsigned memory;
  unsigned encoder;
  unsigned decoder;
};

struct Event {
  Device device;
  unsigned long long type;
  unsigned long long xid;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct GpuInstanceInfo {
  Device device;
  unsigned id;
  unsigned profile;
  std::array<unsigned, 2> placement;  // The instance's start and size on its card.
};

struct FieldValue {
  unsigned field;
  unsigned scope;
  long long timestamp;
  long long latency;
  unsigned type;
  Status status;
  unsigned long long value;  // This is a union, whose narrower members fill only the low bytes.
};

struct GpmMetric {
  GpmMetricId id;
  Status status;
  double value;
  std::array<char*, 3> description;
};

struct GpmQuery {
  unsigned version;
  unsigned count;
  GpmSample earlier;
  GpmSample later;
  std::array<GpmMetric, 1024> metrics;  // NVIDIA's array grows with its releases, so this one has room to spare.
};

using ErrorString = const char*(Status);  // The type of nvmlErrorString.

}  // namespace inspan::gpus::nvml

// This X macro calls EACH(symbol, parameter types...) for every function that returns a Status.
#define INSPAN_NVML_FUNCTIONS(EACH)                                                                                 \
  EACH(nvmlInit_v2)                                                                                                 \
  EACH(nvmlShutdown)                                                                                                \
  EACH(nvmlDeviceGetCount_v2, unsigned*)                                                                            \
  EACH(nvmlDeviceGetHandleByIndex_v2, unsigned, nvml::Device*)                                                      \
  EACH(nvmlDeviceGetName, nvml::Device, char*, unsigned)                                                            \
  EACH(nvmlDeviceGetUUID, nvml::Device, char*, unsigned)                                                            \
  EACH(nvmlDeviceGetMinorNumber, nvml::Device, unsigned*)                                                           \
  EACH(nvmlDeviceGetMemoryInfo, nvml::Device, nvml::Memory*)                                                        \
  EACH(nvmlDeviceGetMemoryInfo_v2, nvml::Device, nvml::MemoryV2*)                                                   \
  EACH(nvmlDeviceGetUtilizationRates, nvml::Device, nvml::Utilization*)                                             \
  EACH(nvmlDeviceGetCudaComputeCapability, nvml::Device, int*, int*)                                                \
  EACH(nvmlDeviceGetPciInfo_v3, nvml::Device, nvml::PciInfo*)                                                       \
  EACH(nvmlDeviceGetMemoryAffinity, nvml::Device, unsigned, unsigned long*, unsigned)                               \
  EACH(nvmlDeviceGetNvLinkState, nvml::Device, unsigned, nvml::LinkState*)                                          \
  EACH(nvmlDeviceGetNvLinkRemoteDeviceType, nvml::Device, unsigned, nvml::LinkDeviceType*)                          \
  EACH(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvml::Device, unsigned, nvml::PciInfo*)                                 \
  EACH(nvmlDeviceGetTopologyCommonAncestor, nvml::Device, nvml::Device, nvml::TopologyLevel*)                       \
  EACH(nvmlDeviceGetComputeRunningProcesses_v3, nvml::Device, unsigned*, nvml::Process*)                            \
  EACH(nvmlDeviceGetGraphicsRunningProcesses_v3, nvml::Device, unsigned*, nvml::Process*)                           \
  EACH(nvmlDeviceGetProcessUtilization, nvml::Device, nvml::ProcessSample*, unsigned*, unsigned long long)          \
  EACH(nvmlDeviceGetTotalEccErrors, nvml::Device, nvml::MemoryErrorType, nvml::EccCounterType, unsigned long long*) \
  EACH(nvmlDeviceGetRemappedRows, nvml::Device, unsigned*, unsigned*, unsigned*, unsigned*)                         \
  EACH(nvmlDeviceGetFieldValues, nvml::Device, int, nvml::FieldValue*)                                              \
  EACH(nvmlDeviceGetComputeMode, nvml::Device, nvml::ComputeMode*)                                                  \
  EACH(nvmlDeviceGetPowerUsage, nvml::Device, unsigned*)                                                            \
  EACH(nvmlDeviceGetTotalEnergyConsumption, nvml::Device, unsigned long long*)                                      \
  EACH(nvmlDeviceGetTemperature, nvml::Device, nvml::Sensor, unsigned*)                                             \
  EACH(nvmlDeviceGetCurrentClocksEventReasons, nvml::Device, unsigned long long*)                                   \
  EACH(nvmlGpmSampleAlloc, nvml::GpmSample*)                                                                        \
  EACH(nvmlGpmSampleFree, nvml::GpmSample)                                                                          \
  EACH(nvmlGpmSampleGet, nvml::Device, nvml::GpmSample)                                                             \
  EACH(nvmlGpmMigSampleGet, nvml::Device, unsigned, nvml::GpmSample)                                                \
  EACH(nvmlGpmMetricsGet, nvml::GpmQuery*)                                                                          \
  EACH(nvmlDeviceGetSupportedEventTypes, nvml::Device, unsigned long long*)                                         \
  EACH(nvmlEventSetCreate, nvml::EventSet*)                                                                         \
  EACH(nvmlEventSetFree, nvml::EventSet)                                                                            \
  EACH(nvmlDeviceRegisterEvents, nvml::Device, unsigned long long, nvml::EventSet)                                  \
  EACH(nvmlEventSetWait_v2, nvml::EventSet, nvml::Event*, unsigned)                                                 \
  EACH(nvmlDeviceGetMigMode, nvml::Device, unsigned*, unsigned*)                                                    \
  EACH(nvmlDeviceGetMaxMigDeviceCount, nvml::Device, unsigned*)                                                     \
  EACH(nvmlDeviceGetMigDeviceHandleByIndex, nvml::Device, unsigned, nvml::Device*)                                  \
  EACH(nvmlDeviceGetGpuInstanceId, nvml::Device, unsigned*)                                                         \
  EACH(nvmlDeviceGetComputeInstanceId, nvml::Device, unsigned*)                                                     \
  EACH(nvmlDeviceGetGpuInstanceById, nvml::Device, unsigned, nvml::GpuInstance*)                                    \
  EACH(nvmlGpuInstanceGetInfo, nvml::GpuInstance, nvml::GpuInstanceInfo*)
