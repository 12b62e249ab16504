// What a node has, as its agent found it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"
#include "core/model/offer.h"

namespace inspan {

// The best path between two GPUs of a node, nearest first.
enum class LinkKind : std::uint8_t { nvlink, pcie_switch, pcie_bridge, numa_node, system };
INSPAN_VALUES(LinkKind, nvlink, pcie_switch, pcie_bridge, numa_node, system)

struct GpuLink {
  int peer = 0;  // the other GPU's index
  LinkKind kind = LinkKind::system;
  int nvlinks = 0;

  friend bool operator==(const GpuLink&, const GpuLink&) = default;
};
INSPAN_FIELDS(GpuLink, peer, kind, nvlinks)

struct DeviceFile {
  std::string path;
  int major = 0;
  int minor = 0;

  friend bool operator==(const DeviceFile&, const DeviceFile&) = default;
};
INSPAN_FIELDS(DeviceFile, path, major, minor)

// Where a MIG instance is on its card.
struct MigSlice {
  std::string card_uuid;
  int card_index = 0;
  std::string profile;  // 1g.5gb
  int gpu_instance = 0;
  int compute_instance = 0;
  std::optional<int> start;  // in the card's slices of memory, as is the size; only root may ask
  std::optional<int> size;

  friend bool operator==(const MigSlice&, const MigSlice&) = default;
};
INSPAN_FIELDS(MigSlice, card_uuid, card_index, profile, gpu_instance, compute_instance, start, size)

// The `device_minor` of a GPU that has no device file of its own, as under WSL2.
inline constexpr int kNoDeviceMinor = -1;

// A card, or a MIG instance in place of its card.
struct Gpu {
  std::string uuid;
  int index = 0;         // as nvidia-smi numbers it; MIG instances and AMD's cards come after those
  int device_minor = 0;  // the N of /dev/nvidiaN, which need not be the index
  GpuVendor vendor = GpuVendor::nvidia;
  std::string name;     // as users ask for it: A100, RTX4090
  std::string product;  // as the driver has it: NVIDIA A100-SXM4-40GB
  Bytes memory;         // what grants are booked against: the real total, less `reserved`
  std::optional<ComputeCapability> compute_capability;
  std::string pci_address;
  std::optional<int> numa_node;
  std::vector<GpuLink> links;
  Bytes reserved;  // by the driver for itself
  std::optional<MigSlice> mig;
  std::vector<DeviceFile> files;  // that a job must be able to open, beside NVIDIA's usual ones
  bool unified_memory = false;    // It has no memory of its own, so `memory` is a part of the machine's.
  std::string whole_only;         // Why a card that could otherwise be shared is granted only whole.

  Bytes total_memory() const { return memory + reserved; }
  bool can_be_shared() const { return vendor == GpuVendor::nvidia && !mig && whole_only.empty(); }
  friend bool operator==(const Gpu&, const Gpu&) = default;
};
INSPAN_FIELDS(Gpu, uuid, index, device_minor, vendor, name, product, memory, compute_capability, pci_address, numa_node,
              links, reserved, mig, files, unified_memory, whole_only)

// Which parts of a grant the node's kernel holds a job to.
struct Enforcement {
  bool cpu = false;
  bool memory = false;
  bool devices = false;
  std::string cause;       // why not, when any is false
  bool processes = false;  // Whether their number is limited. `cause` does not cover it.

  friend bool operator==(const Enforcement&, const Enforcement&) = default;
};
INSPAN_FIELDS(Enforcement, cpu, memory, devices, cause, processes)

// Whether a node takes Kubernetes' pods: `beside` other jobs, or `only`.
enum class Pods : std::uint8_t { none, beside, only };
INSPAN_VALUES(Pods, none, beside, only)

inline constexpr std::size_t kMostGpusOnNode = 64;

struct Hardware {
  CpuArch arch = CpuArch::x86;
  Millicores cpus;
  Bytes memory;
  std::vector<Gpu> gpus;
  Enforcement enforcement;
  std::vector<std::string> problems;            // what went wrong in discovery, such as a driver that does not start
  std::string address;                          // where the other nodes reach it
  std::vector<int> busy_ports;                  // that something listened on when its agent connected
  std::optional<std::string> container_engine;  // such as "Docker 28.2"
  bool as_root = true;                          // only then can it run host jobs under other people's accounts
  std::map<std::string, std::string> labels;
  std::optional<int> blocks;          // grants are rounded up to so many equal parts of the node
  std::optional<Microdollars> price;  // of an hour
  std::optional<Lease> lease;         // for a rented machine, from the server; `memory` is then what it was sold as
  Pods pods = Pods::none;
  bool allows_unisolated = false;    // An administrator lets ordinary users' jobs run without GPU isolation.
  std::optional<int> imex_channels;  // How many its driver has, if it is set up for NVLink between nodes.

  friend bool operator==(const Hardware&, const Hardware&) = default;
};
INSPAN_FIELDS(Hardware, arch, cpus, memory, gpus, enforcement, problems, address, busy_ports, container_engine, as_root,
              labels, blocks, price, lease, pods, allows_unisolated, imex_channels)

inline Bytes nominal_memory(const Gpu& gpu) {
  return nominal_size(gpu.total_memory());
}

// What an amount of `Hardware::memory` really comes to. A machine sold as 32GB has about 31.
Bytes usable_memory(const Hardware& hardware, Bytes booked);

// What so much of a node costs an hour. GPUs bear four fifths of the price, and cores and memory half of the rest each.
Microdollars part_of_price(const Hardware& hardware, MilliGpus gpus, Millicores cpus, Bytes memory);

// A sentence that says which limits do not hold on this node and why, if any.
std::optional<std::string> not_enforced(const Hardware& hardware);

}  // namespace inspan
