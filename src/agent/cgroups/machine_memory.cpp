#include "agent/cgroups/machine_memory.h"

#include <unistd.h>

#include <algorithm>

#include "agent/cgroups/files.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

// NVIDIA's driver gives the kernel a GPU's memory under this name, as NUMA nodes that have no processor. Other such
// nodes, such as CXL's, are ordinary memory.
bool has_gpu_numa_nodes() {
  return os::read_file("/proc/iomem").value_or("").find("System RAM (NVIDIA)") != std::string::npos;
}

Bytes memory_of_nodes_with_cpus() {
  const std::string nodes = "/sys/devices/system/node/";
  Bytes total;
  for (const std::string& name : os::list_folder(nodes).value_or(std::vector<std::string>())) {
    if (!leading_number(read_setting(nodes + name, "cpulist"))) continue;
    const std::string figures = read_setting(nodes + name, "meminfo");
    const auto words = split(figures, " \n");  // A line reads "Node 0 MemTotal: 490000000 kB".
    const auto label = std::ranges::find(words, "MemTotal:");
    if (words.end() - label > 1) total += kKilobyte * leading_number(label[1]).value_or(0);
  }
  return total;
}

}  // namespace

Bytes machine_memory() {
  const Bytes near_cpus = has_gpu_numa_nodes() ? memory_of_nodes_with_cpus() : Bytes{};
  return near_cpus > Bytes{} ? near_cpus : Bytes{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
}

}  // namespace inspan::cgroups
