// Gives pods the GPU Operator's driver through the Container Device Interface (CDI).
//
// The Operator's CDI devices for single GPUs come from NVIDIA's device plugin, which cannot run beside ours. All that
// is left is its toolkit's "management" device, which opens every GPU. So we publish a device of our own that has that
// spec's libraries, programs and hooks, and no device node.
#pragma once

#include <optional>
#include <string>

#include "base/types/result.h"

namespace inspan::kube {

// Brings our spec in `cdi_folder` up to date, and gives the name of its device. It gives nothing if the node has no
// management spec, or only one whose files are gone. `host` is the folder in which this process sees the node's root.
Result<std::optional<std::string>> publish_driver_device(const std::string& host, const std::string& cdi_folder);

}  // namespace inspan::kube
