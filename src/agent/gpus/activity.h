// Measures how much of a GPU is at work, with NVML's GPU Performance Monitoring (GPM), which Hopper and later have.
#pragma once

#include <optional>

#include "agent/gpus/nvml.h"
#include "base/os/system.h"
#include "core/model/condition.h"

namespace inspan::gpus {

// A meter for one GPU, which compares two samples of its counters. Only the thread that polls the GPU's card may use
// it.
class ActivityMeter {
 public:
  // With `gpu_instance`, the meter measures that MIG instance of the card.
  ActivityMeter(const Nvml& driver, nvml::Device card, std::optional<int> gpu_instance);
  ~ActivityMeter();
  ActivityMeter(const ActivityMeter&) = delete;
  ActivityMeter& operator=(const ActivityMeter&) = delete;

  // Returns the SM, tensor and memory activity since the previous sample. The first call returns no figures, and a call
  // that comes too soon after a sample repeats the last answer.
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
