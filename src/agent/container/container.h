// The entry points for running jobs in containers, through the Docker Engine API, which Podman has too.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "agent/attempt/runtime.h"

namespace inspan::container {

struct Engine {
  std::string socket;
  std::string name;  // The engine's name and version.
};

// Returns the engine that DOCKER_HOST or CONTAINER_HOST names, or else the first that answers at the usual sockets.
// Returns nothing if there is no engine or if the variable is `none`, and an error if there is one that cannot be used.
// The call takes at most a few seconds.
Result<std::optional<Engine>> find_engine();

// Returns the runtime (attempt/runtime.h) for a job in a container. All three arguments must outlive it.
std::unique_ptr<attempt::Runtime> make_container_runtime(const attempt::Folder& folder, const attempt::Record& record,
                                                         const attempt::Job& job);

// Removes the container of an attempt whose supervisor died. Succeeds once the container is gone.
Result<> remove_leftover(const attempt::Record& record);

}  // namespace inspan::container
