#include "agent/container/blueprint.h"

#include <sys/resource.h>

#include "agent/container/engine.h"
#include "agent/init/protocol.h"
#include "base/os/file.h"
#include "base/text/text.h"

namespace inspan::container {
namespace {

namespace bj = boost::json;

constexpr std::int64_t kPeriodMicroseconds = 100'000;

std::int64_t quota_microseconds(Millicores limit) {
  return std::max<std::int64_t>(limit.value * kPeriodMicroseconds / kCore.value, 1'000);
}

std::string user_of(const Blueprint& blueprint) {
  return blueprint.account ? fmt::format("{}:{}", blueprint.account->uid, blueprint.account->gid) : "0:0";
}

bj::array groups_of(const Blueprint& blueprint) {
  bj::array groups;
  if (!blueprint.account) return groups;
  for (const gid_t group : blueprint.account->groups) groups.emplace_back(std::to_string(group));
  return groups;
}

bj::array dropped_capabilities(const Blueprint& blueprint) {
  if (blueprint.privileged) return {};
  if (blueprint.account) return {"ALL"};
  return blueprint.raw_sockets ? bj::array() : bj::array{"NET_RAW"};
}

// Returns the devices with NVIDIA's device nodes added. NVIDIA's hook creates those nodes without the engine's
// knowledge, and then a reload of systemd would take them away again.
std::vector<std::string> with_gpu_nodes(const Blueprint& blueprint) {
  std::vector<std::string> devices = blueprint.devices;
  for (const int minor : blueprint.gpu_minors) devices.push_back(fmt::format("/dev/nvidia{}", minor));
  for (const char* shared : {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}) {
    if (!blueprint.gpu_minors.empty() && os::exists(shared)) devices.emplace_back(shared);
  }
  return devices;
}

bj::object docker_host_config(const Blueprint& blueprint) {
  // With SELinux's labels, the container could neither reach its supervisor nor read a volume.
  bj::array security{"label=disable"};
  if (blueprint.account) security.emplace_back("no-new-privileges");
  bj::array mounts;
  for (const Mount& mount : blueprint.mounts) {
    mounts.push_back(
        {{"Type", "bind"}, {"Source", mount.source}, {"Target", mount.target}, {"ReadOnly", mount.read_only}});
  }
  bj::array devices;
  for (const std::string& path : with_gpu_nodes(blueprint)) {
    devices.push_back({{"PathOnHost", path}, {"PathInContainer", path}, {"CgroupPermissions", "rwm"}});
  }
  bj::object host{{"Init", false},
                  {"LogConfig", bj::object{{"Type", "none"}}},
                  {"Mounts", mounts},
                  {"Devices", devices},
                  {"Privileged", blueprint.privileged},
                  {"SecurityOpt", security},
                  {"CapDrop", dropped_capabilities(blueprint)},
                  {"GroupAdd", groups_of(blueprint)},
                  {"NetworkMode", blueprint.host_network ? "host" : "default"},
                  {"ShmSize", blueprint.shared_memory.value}};
  if (!blueprint.gpu_uuids.empty()) {
    bj::array capabilities;
    capabilities.emplace_back(bj::array{"gpu", "compute", "utility", "graphics", "video"});
    host["DeviceRequests"].emplace_array().push_back(
        {{"Driver", "nvidia"},
         {"DeviceIDs", bj::array(blueprint.gpu_uuids.begin(), blueprint.gpu_uuids.end())},
         {"Capabilities", capabilities}});
  }
  if (blueprint.unlimited_locked_memory)
    host["Ulimits"].emplace_array().push_back({{"Name", "memlock"}, {"Soft", -1}, {"Hard", -1}});
  if (blueprint.cgroup_parent) host["CgroupParent"] = *blueprint.cgroup_parent;
  if (blueprint.cpu_limit) {
    host["CpuPeriod"] = kPeriodMicroseconds;
    host["CpuQuota"] = quota_microseconds(*blueprint.cpu_limit);
  }
  if (blueprint.reserved_memory) host["MemoryReservation"] = blueprint.reserved_memory->value;
  if (blueprint.memory_limit) {
    host["Memory"] = blueprint.memory_limit->value;
    host["MemorySwap"] = blueprint.memory_limit->value;  // This limits memory and swap together.
  }
  if (blueprint.process_limit) host["PidsLimit"] = *blueprint.process_limit;
  return host;
}

bj::object podman_resources(const Blueprint& blueprint) {
  bj::object resources;
  if (blueprint.cpu_limit)
    resources["cpu"] = {{"period", kPeriodMicroseconds}, {"quota", quota_microseconds(*blueprint.cpu_limit)}};
  bj::object memory;
  if (blueprint.reserved_memory) memory["reservation"] = blueprint.reserved_memory->value;
  if (blueprint.memory_limit) {
    memory["limit"] = blueprint.memory_limit->value;
    memory["swap"] = blueprint.memory_limit->value;
  }
  if (!memory.empty()) resources["memory"] = memory;
  if (blueprint.process_limit) resources["pids"] = bj::object{{"limit", *blueprint.process_limit}};
  return resources;
}

// Returns the rlimits that a host job would have. Podman's defaults may be more than it is allowed to set.
bj::array podman_limits(const Blueprint& blueprint) {
  bj::array limits;
  for (const auto& [resource, name] : {std::pair(RLIMIT_NOFILE, "nofile"), std::pair(RLIMIT_NPROC, "nproc")}) {
    rlimit ours{};
    ::getrlimit(resource, &ours);
    limits.push_back({{"type", name}, {"soft", ours.rlim_cur}, {"hard", ours.rlim_max}});
  }
  if (blueprint.unlimited_locked_memory)
    limits.push_back({{"type", "memlock"}, {"soft", RLIM_INFINITY}, {"hard", RLIM_INFINITY}});
  return limits;
}

}  // namespace

Call docker_creation(const Blueprint& blueprint) {
  // Where NVIDIA's runtime is the default one, it would give an image whatever GPUs the image's own variable asks for.
  const std::string visible =
      "NVIDIA_VISIBLE_DEVICES=" + (blueprint.gpu_uuids.empty() ? "void" : joined(blueprint.gpu_uuids, ","));
  return {.method = "POST",
          .path = "containers/create",
          .query = {{"name", blueprint.name}},
          .body = bj::object{{"Image", blueprint.image},
                             {"Entrypoint", bj::array{init::kProgram}},
                             {"User", user_of(blueprint)},
                             {"WorkingDir", "/"},
                             {"Env", bj::array{visible}},
                             {"Labels", bj::object{{kAttemptLabel, blueprint.attempt_folder}}},
                             {"Healthcheck", bj::object{{"Test", bj::array{"NONE"}}}},
                             {"StopSignal", "SIGTERM"},
                             {"HostConfig", docker_host_config(blueprint)}}};
}

Call podman_creation(const Blueprint& blueprint) {
  constexpr int kSigterm = 15;
  bj::array mounts;
  for (const Mount& mount : blueprint.mounts) {
    mounts.push_back({{"type", "bind"},
                      {"source", mount.source},
                      {"destination", mount.target},
                      {"options", bj::array{"rbind", mount.read_only ? "ro" : "rw"}}});
  }
  bj::array devices;
  for (const std::string& path : blueprint.devices) devices.emplace_back(bj::object{{"path", path}});
  for (const std::string& uuid : blueprint.gpu_uuids)
    devices.emplace_back(bj::object{{"path", "nvidia.com/gpu=" + uuid}});
  bj::object spec{{"name", blueprint.name},
                  {"image", blueprint.image},
                  {"entrypoint", bj::array{init::kProgram}},
                  {"user", user_of(blueprint)},
                  {"groups", groups_of(blueprint)},
                  {"work_dir", "/"},
                  {"env", bj::object{{"NVIDIA_VISIBLE_DEVICES", "void"}}},
                  {"labels", bj::object{{kAttemptLabel, blueprint.attempt_folder}}},
                  {"healthconfig", bj::object{{"Test", bj::array{"NONE"}}}},
                  {"stop_signal", kSigterm},
                  {"systemd", "false"},
                  {"log_configuration", bj::object{{"driver", "none"}}},
                  {"mounts", mounts},
                  {"devices", devices},
                  {"privileged", blueprint.privileged},
                  {"no_new_privileges", blueprint.account.has_value()},
                  {"selinux_opts", bj::array{"disable"}},
                  {"cap_drop", dropped_capabilities(blueprint)},
                  {"shm_size", blueprint.shared_memory.value},
                  {"resource_limits", podman_resources(blueprint)},
                  {"r_limits", podman_limits(blueprint)}};
  if (blueprint.host_network) spec["netns"] = bj::object{{"nsmode", "host"}};
  if (blueprint.cgroup_parent) spec["cgroup_parent"] = *blueprint.cgroup_parent;
  return {.method = "POST", .path = "v4.0.0/libpod/containers/create", .body = std::move(spec)};
}

}  // namespace inspan::container
