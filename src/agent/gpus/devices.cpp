#include "agent/gpus/devices.h"

#include <algorithm>

namespace inspan::gpus {

Devices::Devices(const std::string& root, const SkippedCards& skipped_cards)
    : nvidia_(find_nvidia(root, found_, skipped_cards)), amd_(find_amd(root, found_)) {}

const Gpu* Devices::find(const std::string& uuid) const {
  const auto gpu = std::ranges::find(found_.gpus, uuid, &Gpu::uuid);
  return gpu == found_.gpus.end() ? nullptr : &*gpu;
}

Reading Devices::read(const std::string& uuid) const {
  const Gpu* gpu = find(uuid);
  return gpu == nullptr ? Reading() : vendor_of(*gpu).read(*gpu);
}

}  // namespace inspan::gpus
