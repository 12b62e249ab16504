// The kernel's lists of all of AMD's GPUs, including those that the node does not offer. `root` is put before /sys.
#pragma once

#include <string>
#include <vector>

#include "core/model/hardware.h"

namespace inspan::gpus {

// Returns the minor number of each GPU's render node, in the order in which ROCm numbers the GPUs.
std::vector<int> rocm_render_minors(const std::string& root = "");

// Returns the device files in /dev/dri, apart from those of other vendors' devices.
std::vector<DeviceFile> amd_drm_files(const std::string& root = "");

}  // namespace inspan::gpus
