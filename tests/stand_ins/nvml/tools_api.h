// The functions of NVML that inspan does not call, but that its users' tools do.
#pragma once

#include "gpu/api/nvml_api.h"

// Calls EACH(symbol, parameter types...) for each of them.
#define INSPAN_NVML_TOOL_FUNCTIONS(EACH)                                          \
  EACH(nvmlInitWithFlags, unsigned)                                               \
  EACH(nvmlSystemGetDriverVersion, char*, unsigned)                               \
  EACH(nvmlSystemGetNVMLVersion, char*, unsigned)                                 \
  EACH(nvmlSystemGetCudaDriverVersion, int*)                                      \
  EACH(nvmlSystemGetCudaDriverVersion_v2, int*)                                   \
  EACH(nvmlDeviceGetHandleByUUID, const char*, nvml::Device*)                     \
  EACH(nvmlDeviceGetHandleByPciBusId_v2, const char*, nvml::Device*)              \
  EACH(nvmlDeviceGetIndex, nvml::Device, unsigned*)                               \
  EACH(nvmlDeviceIsMigDeviceHandle, nvml::Device, unsigned*)                      \
  EACH(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, nvml::Device, nvml::Device*) \
  EACH(nvmlDeviceGetFanSpeed, nvml::Device, unsigned*)                            \
  EACH(nvmlDeviceGetEncoderUtilization, nvml::Device, unsigned*, unsigned*)       \
  EACH(nvmlDeviceGetDecoderUtilization, nvml::Device, unsigned*, unsigned*)       \
  EACH(nvmlDeviceGetEnforcedPowerLimit, nvml::Device, unsigned*)
