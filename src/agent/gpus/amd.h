// What the kernel says of all AMD's GPUs, those that are not offered included. `root` is put before /sys.
#pragma once

#include <string>
#include <vector>

#include "core/model/hardware.h"

namespace inspan::gpus {

// The minor of each GPU's render node, in the order in which ROCm numbers the GPUs.
std::vector<int> rocm_render_minors(const std::string& root = "");

// The files in /dev/dri, apart from those of other makers' devices.
std::vector<DeviceFile> amd_drm_files(const std::string& root = "");

}  // namespace inspan::gpus
