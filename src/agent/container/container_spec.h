// The specification of a job's container, and its translation into the create calls of Docker and Podman.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/job_environment.h"
#include "agent/container/client.h"

namespace inspan::container {

struct Mount {
  std::string source;
  std::string target;
  bool read_only = false;
};

// A container to create, in terms that fit either engine. Its first process is always inspan-init. Nothing here is
// secret.
struct ContainerSpec {
  std::string name;
  std::string attempt_folder;
  std::string image;
  // The account of everything in the container, with no way to gain rights. Without one, the container starts as root.
  std::optional<attempt::UnixAccount> account;
  std::vector<Mount> mounts;
  std::vector<std::string> devices;
  std::vector<std::string> gpu_uuids;  // The UUIDs of NVIDIA GPUs, or the one word "all".
  std::vector<int> gpu_minors;
  bool privileged = false;
  bool host_network = false;
  bool raw_sockets = true;
  bool unlimited_locked_memory = false;
  std::optional<std::string> cgroup_parent;
  std::optional<Millicores> cpu_limit;
  std::optional<Bytes> reserved_memory;
  std::optional<Bytes> memory_limit;
  std::optional<int> process_limit;
  Bytes shared_memory;
};

Call docker_create_call(const ContainerSpec& spec);

// Returns a call to Podman's own API, since its imitation of Docker's has no way to name a CDI device before version 5.
Call podman_create_call(const ContainerSpec& spec);

}  // namespace inspan::container
