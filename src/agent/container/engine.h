// Finds out what kind of container engine a node has.
#pragma once

#include <optional>
#include <string>

#include "base/types/describe.h"
#include "base/types/result.h"

namespace inspan::container {

// The label that each container has. Its value is the folder of the container's attempt.
inline constexpr const char* kAttemptLabel = "inspan.attempt";

struct EngineFacts {
  bool is_podman = false;
  bool takes_cgroup_path = false;  // Whether a cgroup parent can be a path. The systemd driver takes only a slice.
  std::string root;                // The folder in which images and containers are kept.
  std::optional<std::string> containerd_root;  // Docker's containerd image store keeps all but volumes here instead.
};
INSPAN_FIELDS(EngineFacts, is_podman, takes_cgroup_path, root, containerd_root)

// Returns the engine's facts. Asking takes an engine as long as starting a container, so the answer is cached in
// `state_folder` for a while. Whenever the call does ask, it also removes the containers of attempts that were in
// `attempts` and ended while the engine was down.
Result<EngineFacts> engine_facts(const std::string& socket, const std::string& state_folder,
                                 const std::string& attempts);

}  // namespace inspan::container
