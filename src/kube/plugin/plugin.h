// The kubelet's device plugin. The devices that it advertises are mere slots; a pod's real GPUs and share are what the
// agent has prepared for it.
//
// The kubelet's Allocate call does not say which pod it is for. But the kubelet admits one pod at a time, and its
// PodResources API already lists that pod, as the only prepared pod that has no slots yet. Before a container starts,
// the list shows which pod got the slots, and the plugin checks that it chose the right one.
#pragma once

#include <stop_token>

#include "kube/plugin/gpu_access.h"

namespace inspan::kube {

// Serves the plugin until `stop` is requested, and registers it again whenever the kubelet restarts.
void run_plugin(const NodeFolders& folders, const std::stop_token& stop);

}  // namespace inspan::kube
