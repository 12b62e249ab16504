#include "kube/plugin/gpu_access.h"

#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "base/os/file.h"
#include "base/os/log.h"
#include "base/os/process.h"
#include "base/text/text.h"
#include "kube/plugin/cdi.h"

namespace inspan::kube {
namespace {

using namespace std::chrono_literals;

// Many CUDA images have this folder on their LD_LIBRARY_PATH.
constexpr const char* kConventionalFolder = "/usr/local/nvidia/lib64";
constexpr const char* kVisibleDevices = "NVIDIA_VISIBLE_DEVICES";

void mount_libraries(const HostDriver& driver, const std::string& folder, GpuAccess& access) {
  for (const auto& [name, file] : driver.libraries) access.mounts[fmt::format("{}/{}", folder, name)] = file;
}

// Mounts the libraries where the loader looks by default, since a variable would replace the image's own
// LD_LIBRARY_PATH. That is /usr/lib in Debian's family of images, and /usr/lib64 in Red Hat's. The toolkit makes links
// in the folder that it fills, and fails on a mount of the plugin's there, so that folder is left out. It is the node's
// own library folder, or /usr/lib64 for the toolkit's older hook.
void mount_in_default_folders(const HostDriver& driver, bool uses_runtime, GpuAccess& access) {
  const bool uses_toolkit = uses_runtime || access.cdi_device;
  for (const std::string folder : {"/usr/lib", "/usr/lib64"}) {
    if (uses_toolkit && folder == driver.library_folder) continue;
    if (!uses_runtime || folder != "/usr/lib64") mount_libraries(driver, folder, access);
  }
}

void mount_in_place_of_toolkit(const std::string& host, const HostDriver& driver, GpuAccess& access) {
  if (driver.root == kGkeDriverRoot) {
    access.mounts[os::parent_of(kConventionalFolder)] = driver.root;
    if (const std::string vulkan = driver.root + "/vulkan/icd.d"; os::exists(host + vulkan))
      access.mounts["/etc/vulkan/icd.d"] = vulkan;
  } else {
    mount_libraries(driver, kConventionalFolder, access);
  }
  if (driver.nvidia_smi) access.mounts["/usr/bin/nvidia-smi"] = *driver.nvidia_smi;
  // Triton, and so torch.compile, would look for libcuda in the loader's cache, which only the toolkit updates.
  access.variables["TRITON_LIBCUDA_PATH"] = kConventionalFolder;
}

}  // namespace

Result<GpuAccess> gpu_access_for(const NodeFolders& folders, const api::Handover& pod) {
  if (folders.host.empty()) return GpuAccess{{{kVisibleDevices, joined(pod.uuids, ",")}}};
  static const bool has_runtime = has_injected_driver();
  const Result<HostDriver> driver = find_host_driver(folders.host);
  const Result<std::vector<DeviceNode>> nodes =
      device_nodes_for(folders.host, driver ? driver->root : "", pod.device_files);
  if (!has_runtime && (!driver || !nodes)) {
    return fail(ErrorKind::unavailable,
                "the pod cannot be given its GPUs, because {}. If the node has NVIDIA's container runtime, name its "
                "RuntimeClass in the chart's shares.runtimeClassName",
                driver ? nodes.error().message : driver.error().message);
  }
  // Device nodes that only NVIDIA's hook has made are lost when systemd reloads, so they are named even with NVIDIA's
  // runtime.
  GpuAccess access{.device_nodes = nodes.value_or(std::vector<DeviceNode>())};
  const Result<std::optional<std::string>> published = publish_driver_device(folders.host, folders.cdi);
  if (!published) log::warn("pods get the driver without the GPU Operator's CDI spec: {}", published.error().message);
  const bool has_cdi = published && *published;
  const bool uses_runtime = has_runtime && (!has_cdi || !nodes);
  if (uses_runtime) {
    // Where the management spec exists, the runtime takes a bare UUID for a management device. This prefix makes it
    // find the GPU.
    const std::string prefix = has_cdi ? "runtime.nvidia.com/gpu=" : "";
    access.variables[kVisibleDevices] = prefix + joined(pod.uuids, "," + prefix);
  } else {
    // CUDA's images ask for all GPUs, which NVIDIA's runtime would grant to a pod that names its RuntimeClass.
    access.variables[kVisibleDevices] = "void";
    if (has_cdi) access.cdi_device = *published;
  }
  if (driver) mount_in_default_folders(*driver, uses_runtime, access);
  if (driver && !uses_runtime && !has_cdi) mount_in_place_of_toolkit(folders.host, *driver, access);
  return access;
}

Error run_with_driver(const std::string& host, const std::vector<std::string>& argv) {
  if (has_injected_driver()) return os::replace_process(argv);
  Result<HostDriver> driver = find_host_driver(host);
  if (!driver) log::warn("{}; waiting for one to be installed", driver.error().message);
  for (; !driver; driver = find_host_driver(host)) std::this_thread::sleep_for(1s);
  // The node's own folder cannot go on the path, because its C library would replace the image's.
  if (const Result<> made = os::make_folder(kConventionalFolder); !made) return made.error();
  for (const auto& [name, file] : driver->libraries) {
    const std::string link = fmt::format("{}/{}", kConventionalFolder, name);
    if (::symlink((host + file).c_str(), link.c_str()) != 0) return os::system_failure("make the link", link).value();
  }
  log::info("using the node's driver in {}{}", driver->root, driver->library_folder);
  ::setenv("LD_LIBRARY_PATH", kConventionalFolder, 1);
  return os::replace_process(argv);
}

}  // namespace inspan::kube
