// Gives pods the GPU Operator's driver through the Container Device Interface (CDI).
//
// The Operator's CDI devices for single GPUs come from NVIDIA's device plugin, which cannot run beside inspan's. All
// that is left is its toolkit's "management" device, which opens every GPU. So inspan publishes a device of its own,
// which has that spec's libraries, programs and hooks, and no device node.
#pragma once

#include <optional>
#include <string>

#include "base/types/result.h"

namespace inspan::kube {

// Brings inspan's spec in `cdi_folder` up to date, and returns the name of its device. It returns nothing if the node
// has no management spec, or only one whose files are gone. `host` is the folder in which this process sees the node's
// root.
Result<std::optional<std::string>> publish_driver_device(const std::string& host, const std::string& cdi_folder);

}  // namespace inspan::kube
