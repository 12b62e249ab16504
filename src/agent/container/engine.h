// What kind of engine a node has.
#pragma once

#include <optional>
#include <string>

#include "base/types/describe.h"
#include "base/types/result.h"

namespace inspan::container {

// On each container, with the folder of its attempt.
inline constexpr const char* kAttemptLabel = "inspan.attempt";

struct EngineFacts {
  bool is_podman = false;
  bool takes_cgroup_path = false;              // with its systemd driver it takes only a slice
  std::string root;                            // where images and containers are kept
  std::optional<std::string> containerd_root;  // Docker's containerd image store keeps all but volumes here instead.
};
INSPAN_FIELDS(EngineFacts, is_podman, takes_cgroup_path, root, containerd_root)

// Asking takes an engine as long as starting a container, so the answer is kept in `notes` for a while. Whenever it
// does ask, it also removes the containers of attempts that were in `attempts` and ended while the engine was down.
Result<EngineFacts> engine_facts(const std::string& socket, const std::string& notes, const std::string& attempts);

}  // namespace inspan::container
