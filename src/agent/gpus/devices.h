// Discovery and measurement of a node's GPUs, of every vendor.
#pragma once

#include "agent/gpus/vendor.h"

namespace inspan::gpus {

// The GPUs that the drivers listed when this object was made. Its calls can block, so only a GPU helper process has
// one.
class Devices {
 public:
  // Discovers the GPUs. A machine without a driver has no GPUs and no problems. `root` is put before /proc and /sys.
  explicit Devices(const std::string& root = "", const SkippedCards& skipped_cards = {});

  const DriverInventory& inventory() const { return found_; }
  const std::vector<Gpu>& found() const { return found_.gpus; }
  const std::vector<std::string>& problems() const { return found_.problems; }

  // Returns the vendor of a GPU, which must be one of `found()`.
  const Vendor& vendor_of(const Gpu& gpu) const { return gpu.vendor == GpuVendor::amd ? *amd_ : *nvidia_; }

  const Gpu* find(const std::string& uuid) const;
  Reading read(const std::string& uuid) const;

 private:
  DriverInventory found_;
  std::unique_ptr<Vendor> nvidia_;
  std::unique_ptr<Vendor> amd_;
};

}  // namespace inspan::gpus
