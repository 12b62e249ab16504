#include "agent/container/container_spec.h"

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

std::string user_of(const ContainerSpec& spec) {
  return spec.account ? fmt::format("{}:{}", spec.account->uid, spec.account->gid) : "0:0";
}

bj::array groups_of(const ContainerSpec& spec) {
  bj::array groups;
  if (!spec.account) return groups;
  for (const gid_t group : spec.account->groups) groups.emplace_back(std::to_string(group));
  return groups;
}

bj::array dropped_capabilities(const ContainerSpec& spec) {
  if (spec.privileged) return {};
  if (spec.account) return {"ALL"};
  return spec.raw_sockets ? bj::array() : bj::array{"NET_RAW"};
}

// Returns the devices with NVIDIA's device nodes added. NVIDIA's hook creates those nodes without the engine's
// knowledge, and then a reload of systemd would take them away again.
std::vector<std::string> with_gpu_nodes(const ContainerSpec& spec) {
  std::vector<std::string> devices = spec.devices;
  for (const int minor : spec.gpu_minors) devices.push_back(fmt::format("/dev/nvidia{}", minor));
  for (const char* shared : {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}) {
    if (!spec.gpu_minors.empty() && os::exists(shared)) devices.emplace_back(shared);
  }
  return devices;
}

bj::object docker_host_config(const ContainerSpec& spec) {
  // With SELinux's labels, the container could neither reach its supervisor nor read a volume.
  bj::array security{"label=disable"};
  if (spec.account) security.emplace_back("no-new-privileges");
  bj::array mounts;
  for (const Mount& mount : spec.mounts) {
    mounts.push_back(
        {{"Type", "bind"}, {"Source", mount.source}, {"Target", mount.target}, {"ReadOnly", mount.read_only}});
  }
  bj::array devices;
  for (const std::string& path : with_gpu_nodes(spec)) {
    devices.push_back({{"PathOnHost", path}, {"PathInContainer", path}, {"CgroupPermissions", "rwm"}});
  }
  bj::object host{{"Init", false},
                  {"LogConfig", bj::object{{"Type", "none"}}},
                  {"Mounts", mounts},
                  {"Devices", devices},
                  {"Privileged", spec.privileged},
                  {"SecurityOpt", security},
                  {"CapDrop", dropped_capabilities(spec)},
                  {"GroupAdd", groups_of(spec)},
                  {"NetworkMode", spec.host_network ? "host" : "default"},
                  {"ShmSize", spec.shared_memory.value}};
  if (!spec.gpu_uuids.empty()) {
    bj::array capabilities;
    capabilities.emplace_back(bj::array{"gpu", "compute", "utility", "graphics", "video"});
    host["DeviceRequests"].emplace_array().push_back(
        {{"Driver", "nvidia"},
         {"DeviceIDs", bj::array(spec.gpu_uuids.begin(), spec.gpu_uuids.end())},
         {"Capabilities", capabilities}});
  }
  if (spec.unlimited_locked_memory)
    host["Ulimits"].emplace_array().push_back({{"Name", "memlock"}, {"Soft", -1}, {"Hard", -1}});
  if (spec.cgroup_parent) host["CgroupParent"] = *spec.cgroup_parent;
  if (spec.cpu_limit) {
    host["CpuPeriod"] = kPeriodMicroseconds;
    host["CpuQuota"] = quota_microseconds(*spec.cpu_limit);
  }
  if (spec.reserved_memory) host["MemoryReservation"] = spec.reserved_memory->value;
  if (spec.memory_limit) {
    host["Memory"] = spec.memory_limit->value;
    host["MemorySwap"] = spec.memory_limit->value;  // This limits memory and swap together.
  }
  if (spec.process_limit) host["PidsLimit"] = *spec.process_limit;
  return host;
}

bj::object podman_resources(const ContainerSpec& spec) {
  bj::object resources;
  if (spec.cpu_limit)
    resources["cpu"] = {{"period", kPeriodMicroseconds}, {"quota", quota_microseconds(*spec.cpu_limit)}};
  bj::object memory;
  if (spec.reserved_memory) memory["reservation"] = spec.reserved_memory->value;
  if (spec.memory_limit) {
    memory["limit"] = spec.memory_limit->value;
    memory["swap"] = spec.memory_limit->value;
  }
  if (!memory.empty()) resources["memory"] = memory;
  if (spec.process_limit) resources["pids"] = bj::object{{"limit", *spec.process_limit}};
  return resources;
}

// Returns the rlimits that a host job would have. Podman's defaults may be more than it is allowed to set.
bj::array podman_limits(const ContainerSpec& spec) {
  bj::array limits;
  for (const auto& [resource, name] : {std::pair(RLIMIT_NOFILE, "nofile"), std::pair(RLIMIT_NPROC, "nproc")}) {
    rlimit ours{};
    ::getrlimit(resource, &ours);
    limits.push_back({{"type", name}, {"soft", ours.rlim_cur}, {"hard", ours.rlim_max}});
  }
  if (spec.unlimited_locked_memory)
    limits.push_back({{"type", "memlock"}, {"soft", RLIM_INFINITY}, {"hard", RLIM_INFINITY}});
  return limits;
}

}  // namespace

Call docker_create_call(const ContainerSpec& spec) {
  // Where NVIDIA's runtime is the default one, it would give an image whatever GPUs the image's own variable asks for.
  const std::string visible =
      "NVIDIA_VISIBLE_DEVICES=" + (spec.gpu_uuids.empty() ? "void" : joined(spec.gpu_uuids, ","));
  return {.method = "POST",
          .path = "containers/create",
          .query = {{"name", spec.name}},
          .body = bj::object{{"Image", spec.image},
                             {"Entrypoint", bj::array{init::kProgram}},
                             {"User", user_of(spec)},
                             {"WorkingDir", "/"},
                             {"Env", bj::array{visible}},
                             {"Labels", bj::object{{kAttemptLabel, spec.attempt_folder}}},
                             {"Healthcheck", bj::object{{"Test", bj::array{"NONE"}}}},
                             {"StopSignal", "SIGTERM"},
                             {"HostConfig", docker_host_config(spec)}}};
}

Call podman_create_call(const ContainerSpec& spec) {
  constexpr int kSigterm = 15;
  bj::array mounts;
  for (const Mount& mount : spec.mounts) {
    mounts.push_back({{"type", "bind"},
                      {"source", mount.source},
                      {"destination", mount.target},
                      {"options", bj::array{"rbind", mount.read_only ? "ro" : "rw"}}});
  }
  bj::array devices;
  for (const std::string& path : spec.devices) devices.emplace_back(bj::object{{"path", path}});
  for (const std::string& uuid : spec.gpu_uuids) devices.emplace_back(bj::object{{"path", "nvidia.com/gpu=" + uuid}});
  bj::object request_body{{"name", spec.name},
                          {"image", spec.image},
                          {"entrypoint", bj::array{init::kProgram}},
                          {"user", user_of(spec)},
                          {"groups", groups_of(spec)},
                          {"work_dir", "/"},
                          {"env", bj::object{{"NVIDIA_VISIBLE_DEVICES", "void"}}},
                          {"labels", bj::object{{kAttemptLabel, spec.attempt_folder}}},
                          {"healthconfig", bj::object{{"Test", bj::array{"NONE"}}}},
                          {"stop_signal", kSigterm},
                          {"systemd", "false"},
                          {"log_configuration", bj::object{{"driver", "none"}}},
                          {"mounts", mounts},
                          {"devices", devices},
                          {"privileged", spec.privileged},
                          {"no_new_privileges", spec.account.has_value()},
                          {"selinux_opts", bj::array{"disable"}},
                          {"cap_drop", dropped_capabilities(spec)},
                          {"shm_size", spec.shared_memory.value},
                          {"resource_limits", podman_resources(spec)},
                          {"r_limits", podman_limits(spec)}};
  if (spec.host_network) request_body["netns"] = bj::object{{"nsmode", "host"}};
  if (spec.cgroup_parent) request_body["cgroup_parent"] = *spec.cgroup_parent;
  return {.method = "POST", .path = "v4.0.0/libpod/containers/create", .body = std::move(request_body)};
}

}  // namespace inspan::container
