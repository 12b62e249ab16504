#include "kube/plugin/host_driver.h"

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <set>

#include "base/os/file.h"
#include "base/os/library.h"
#include "base/text/text.h"

namespace inspan::kube {
namespace {

namespace fs = std::filesystem;

// These are the roots of the GPU Operator's driver container, of GKE, of the node's own packages and of Talos.
constexpr std::array kDriverRoots{"/run/nvidia/driver", kGkeDriverRoot, "", "/usr/local/glibc"};
constexpr std::array kLibraryFolders{"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/lib64",
                                     "/usr/lib"};

// The driver's libraries for CUDA, NVML and video. Graphics needs configuration files too, which NVIDIA's toolkit adds.
constexpr std::array kLibraryPrefixes{"libcuda.so",
                                      "libcudadebugger.so",
                                      "libnvcuvid.so",
                                      "libnvidia-allocator",
                                      "libnvidia-cfg",
                                      "libnvidia-encode",
                                      "libnvidia-gpucomp",
                                      "libnvidia-ml.so",
                                      "libnvidia-nvvm",
                                      "libnvidia-opencl",
                                      "libnvidia-opticalflow",
                                      "libnvidia-pkcs11",
                                      "libnvidia-ptxjitcompiler",
                                      "libnvidia-tileiras"};
constexpr const char* kNvml = "libnvidia-ml.so.1";

HostDriver describe_driver(const std::string& host, const std::string& root, const std::string& folder) {
  HostDriver driver{root, folder};
  std::set<std::string> named_files;
  const std::string whole_folder = host + root + folder;
  for (const std::string& name : os::list_folder(whole_folder).value_or(std::vector<std::string>())) {
    if (std::ranges::none_of(kLibraryPrefixes, [&](const char* prefix) { return name.starts_with(prefix); })) continue;
    const std::optional<std::string> file = resolve_in_root(host + root, fmt::format("{}/{}", folder, name));
    // The names are sorted, so libcuda.so.1 makes libcuda.so.580.65 needless. Linkers ask for the bare libcuda.so.
    if (file && (name.ends_with(".so") || named_files.insert(*file).second || name.ends_with(".so.1")))
      driver.libraries[name] = root + *file;
  }
  for (const char* path : {"/bin/nvidia-smi", "/usr/bin/nvidia-smi"}) {
    if (const auto file = resolve_in_root(host + root, path)) driver.nvidia_smi = root + *file;
  }
  return driver;
}

}  // namespace

std::optional<std::string> resolve_in_root(const std::string& root, const std::string& path) {
  constexpr int kMaxLinks = 40;
  const fs::path whole(path);
  std::deque<fs::path> remaining(whole.begin(), whole.end());
  fs::path resolved = "/";
  for (int links = 0; !remaining.empty();) {
    const fs::path next = (resolved / remaining.front()).lexically_normal();
    remaining.pop_front();
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(root + next.string(), not_a_link);
    if (not_a_link) {
      resolved = next;
    } else {
      if (++links > kMaxLinks) return std::nullopt;
      remaining.insert(remaining.begin(), target.begin(), target.end());
    }
  }
  return os::exists(root + resolved.string()) ? std::optional(resolved.string()) : std::nullopt;
}

Result<HostDriver> find_host_driver(const std::string& host) {
  for (const std::string root : kDriverRoots) {
    for (const char* candidate : kLibraryFolders) {
      const std::optional<std::string> folder = resolve_in_root(host + root, candidate);
      if (!folder || !resolve_in_root(host + root, fmt::format("{}/{}", *folder, kNvml))) continue;
      if (HostDriver driver = describe_driver(host, root, *folder); driver.libraries.contains("libcuda.so.1"))
        return driver;
    }
  }
  std::vector<std::string> places;
  places.reserve(kDriverRoots.size());
  for (const std::string root : kDriverRoots) places.push_back(root.empty() ? "/usr" : root);
  return fail(ErrorKind::not_found, "the node has no NVIDIA driver: {} and libcuda.so.1 are not under {}", kNvml,
              listed(places, "or"));
}

bool has_injected_driver() {
  return os::Library(kNvml).find<void()>("nvmlInit_v2") != nullptr;
}

Result<std::vector<DeviceNode>> device_nodes_for(const std::string& host, const std::string& driver_root,
                                                 std::vector<std::string> gpu_files) {
  std::vector<DeviceNode> nodes;
  // A driver container has a /dev of its own, and the node's /dev may then lack the device nodes.
  const auto add = [&](const std::string& path) {
    const std::string host_path = os::exists(host + driver_root + path) ? driver_root + path : path;
    if (!os::exists(host + host_path)) return false;
    nodes.push_back({path, host_path});
    return true;
  };
  if (gpu_files.empty())
    return fail(ErrorKind::not_found, "the agent names no device file for them, as under WSL2 or if it is out of date");
  gpu_files.insert(gpu_files.end(), {"/dev/nvidiactl", "/dev/nvidia-uvm"});
  for (const std::string& path : gpu_files) {
    if (!add(path)) return fail(ErrorKind::not_found, "the node has no {}", path);
  }
  for (const char* optional : {"/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}) add(optional);
  return nodes;
}

}  // namespace inspan::kube
