// Measures how much of a GPU is at work, with NVML's GPU Performance Monitoring (GPM), which Hopper and later have.
#pragma once

#include <optional>

#include "agent/gpus/driver.h"
#include "base/os/system.h"
#include "core/model/condition.h"

namespace inspan::gpus {

class ActivityMeter {
 public:
  // With `gpu_instance`, it measures that MIG instance of the card.
  ActivityMeter(const Nvml& driver, nvml::Device card, std::optional<int> gpu_instance);
  ~ActivityMeter();
  ActivityMeter(const ActivityMeter&) = delete;
  ActivityMeter& operator=(const ActivityMeter&) = delete;

  // The SM, tensor and memory activity since an earlier call. The first call gives none.
  GpuActivity measure();

 private:
  const Nvml& driver_;
  nvml::Device card_;
  std::optional<int> gpu_instance_;
  nvml::GpmSample earlier_ = nullptr;
  nvml::GpmSample later_ = nullptr;
  std::optional<os::Steady::time_point> sampled_at_;
  GpuActivity latest_;
};

}  // namespace inspan::gpus
