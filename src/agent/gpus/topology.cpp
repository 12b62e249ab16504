#include "agent/gpus/topology.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "agent/gpus/kernel_files.h"

namespace inspan::gpus {
namespace {

// The far ends of one GPU's working NVLinks: the devices that they reach directly, and how many lead to an NVSwitch.
struct LinkEnds {
  std::vector<std::string> pci_addresses;
  int switches = 0;
};

// Formats a PCI address as sysfs and lspci write it.
std::string address_of(const nvml::PciInfo& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

std::optional<int> numa_node_in_sysfs(const std::string& pci_address) {
  // The kernel writes -1 when it does not know.
  const auto node = number_in<int>("/sys/bus/pci/devices/" + pci_address + "/numa_node");
  return node >= 0 ? node : std::nullopt;
}

// Returns the NUMA node nearest to the GPU, if there is exactly one. nvmlDeviceGetNumaNodeId answers another question:
// which node the GPU's own memory is, on machines where that memory is a node.
std::optional<int> numa_node_in_driver(const Nvml& driver, nvml::Device device) {
  constexpr int kNodesPerWord = std::numeric_limits<unsigned long>::digits;
  std::array<unsigned long, 16> mask{};
  if (!ok(driver.nvmlDeviceGetMemoryAffinity(device, mask.size(), mask.data(), nvml::kNumaNodeScope))) {
    return std::nullopt;
  }
  int nearest_nodes = 0;
  int node = 0;
  for (int word = 0; word < std::ssize(mask); ++word) {
    nearest_nodes += std::popcount(mask[word]);
    if (mask[word] != 0) node = word * kNodesPerWord + std::countr_zero(mask[word]);
  }
  return nearest_nodes == 1 ? std::optional(node) : std::nullopt;
}

LinkEnds link_ends(const Nvml& driver, nvml::Device device) {
  LinkEnds ends;
  for (unsigned link = 0; link < nvml::kMaxLinks; ++link) {
    nvml::LinkState state = nvml::LinkState::down;
    if (!ok(driver.nvmlDeviceGetNvLinkState(device, link, &state)) || state != nvml::LinkState::up) continue;
    nvml::LinkDeviceType end = nvml::LinkDeviceType::unknown;
    nvml::PciInfo pci{};
    if (ok(driver.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &end)) && end == nvml::LinkDeviceType::nvswitch) {
      ++ends.switches;
    } else if (ok(driver.nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &pci))) {
      ends.pci_addresses.push_back(address_of(pci));
    }
  }
  return ends;
}

LinkKind pcie_path(const Nvml& driver, const Gpu& from, const Gpu& to) {
  nvml::TopologyLevel ancestor = nvml::TopologyLevel::system;
  const nvml::Status status =
      driver.nvmlDeviceGetTopologyCommonAncestor(driver.handles.at(from.uuid), driver.handles.at(to.uuid), &ancestor);
  if (!ok(status)) return from.numa_node && from.numa_node == to.numa_node ? LinkKind::numa_node : LinkKind::system;
  if (ancestor <= nvml::TopologyLevel::switches) return LinkKind::pcie_switch;
  if (ancestor <= nvml::TopologyLevel::host_bridge) return LinkKind::pcie_bridge;
  return ancestor <= nvml::TopologyLevel::node ? LinkKind::numa_node : LinkKind::system;
}

}  // namespace

void add_topology(const Nvml& driver, std::vector<Gpu>& gpus) {
  std::vector<LinkEnds> ends;
  for (Gpu& gpu : gpus) {
    const nvml::Device device = driver.handles.at(gpu.uuid);
    if (nvml::PciInfo pci{}; ok(driver.nvmlDeviceGetPciInfo_v3(device, &pci))) {
      gpu.pci_address = address_of(pci);
      gpu.numa_node = numa_node_in_sysfs(gpu.pci_address);
    }
    if (!gpu.numa_node) gpu.numa_node = numa_node_in_driver(driver, device);
    ends.push_back(link_ends(driver, device));
  }
  // Each pair's link is worked out once, so that its two ends agree.
  for (std::size_t a = 0; a < gpus.size(); ++a) {
    for (std::size_t b = a + 1; b < gpus.size(); ++b) {
      const auto direct = static_cast<int>(std::ranges::count(ends[a].pci_addresses, gpus[b].pci_address));
      const int nvlinks = direct + std::min(ends[a].switches, ends[b].switches);
      const LinkKind kind = nvlinks > 0 ? LinkKind::nvlink : pcie_path(driver, gpus[a], gpus[b]);
      gpus[a].links.push_back({gpus[b].index, kind, nvlinks});
      gpus[b].links.push_back({gpus[a].index, kind, nvlinks});
    }
  }
}

}  // namespace inspan::gpus
