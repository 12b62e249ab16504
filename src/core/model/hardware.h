// A node's hardware and capabilities, as its agent discovered them.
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
  int peer = 0;  // The other GPU's index.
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
  std::string profile;  // A profile name such as 1g.5gb.
  int gpu_instance = 0;
  int compute_instance = 0;
  std::optional<int> start;  // `start` and `size` count the card's memory slices. Only root can read them.
  std::optional<int> size;

  friend bool operator==(const MigSlice&, const MigSlice&) = default;
};
INSPAN_FIELDS(MigSlice, card_uuid, card_index, profile, gpu_instance, compute_instance, start, size)

// The `device_minor` of a GPU that has no device file of its own, as under WSL2.
inline constexpr int kNoDeviceMinor = -1;

// A GPU that can be granted: a card, or a MIG instance in place of its card.
struct Gpu {
  std::string uuid;
  int index = 0;         // The index in nvidia-smi. MIG instances and AMD's cards are numbered after NVIDIA's cards.
  int device_minor = 0;  // The N of /dev/nvidiaN, which need not be the index.
  GpuVendor vendor = GpuVendor::nvidia;
  std::string name;     // The name that users ask for, such as A100 or RTX4090.
  std::string product;  // The driver's name for the GPU, such as NVIDIA A100-SXM4-40GB.
  Bytes memory;         // The allocatable memory: the real total, less `reserved`.
  std::optional<ComputeCapability> compute_capability;
  std::string pci_address;
  std::optional<int> numa_node;
  std::vector<GpuLink> links;
  Bytes reserved;  // The memory that the driver keeps for itself.
  std::optional<MigSlice> mig;
  std::vector<DeviceFile> files;  // The device files that a job must be able to open, beside NVIDIA's usual ones.
  bool unified_memory = false;    // The GPU has no memory of its own, so `memory` is a part of the machine's.
  std::string whole_only;         // Why a card that could otherwise be shared is granted only whole.

  Bytes total_memory() const { return memory + reserved; }
  bool can_be_shared() const { return vendor == GpuVendor::nvidia && !mig && whole_only.empty(); }
  friend bool operator==(const Gpu&, const Gpu&) = default;
};
INSPAN_FIELDS(Gpu, uuid, index, device_minor, vendor, name, product, memory, compute_capability, pci_address, numa_node,
              links, reserved, mig, files, unified_memory, whole_only)

// Which limits of a grant the node's kernel enforces.
struct Enforcement {
  bool cpu = false;
  bool memory = false;
  bool devices = false;
  std::string cause;       // The reason, if any of the three fields above is false.
  bool processes = false;  // The number of a job's processes is limited. `cause` does not cover this field.

  friend bool operator==(const Enforcement&, const Enforcement&) = default;
};
INSPAN_FIELDS(Enforcement, cpu, memory, devices, cause, processes)

// Whether a node takes Kubernetes pods: not at all, `beside` other jobs, or `only` pods.
enum class PodMode : std::uint8_t { none, beside, only };
INSPAN_VALUES(PodMode, none, beside, only)

inline constexpr std::size_t kMaxGpusPerNode = 64;

// What a node has and can do. The agent discovers most of it, and the server adds `price` and `lease`.
struct Hardware {
  CpuArch arch = CpuArch::x86;
  Millicores cpus;
  Bytes memory;
  std::vector<Gpu> gpus;
  Enforcement enforcement;
  std::vector<std::string> problems;            // What went wrong in discovery, such as a driver that does not start.
  std::string address;                          // The address at which the other nodes reach this one.
  std::vector<int> busy_ports;                  // The ports that something was listening on when the agent connected.
  std::optional<std::string> container_engine;  // A name and version, such as "Docker 28.2".
  // The agent runs as root, which it needs in order to run host jobs under other people's accounts.
  bool as_root = true;
  std::map<std::string, std::string> labels;
  std::optional<int> blocks;          // Grants are rounded up to this many equal parts of the node.
  std::optional<Microdollars> price;  // The price of an hour.
  // The instance spec of a rented machine, which the server adds. `memory` is then the advertised size.
  std::optional<InstanceSpec> lease;
  PodMode pods = PodMode::none;
  bool allows_unisolated = false;  // An administrator lets ordinary users' jobs run without GPU isolation.
  // The number of IMEX channels in the driver, if the node is set up for NVLink between nodes.
  std::optional<int> imex_channels;

  friend bool operator==(const Hardware&, const Hardware&) = default;
};
INSPAN_FIELDS(Hardware, arch, cpus, memory, gpus, enforcement, problems, address, busy_ports, container_engine, as_root,
              labels, blocks, price, lease, pods, allows_unisolated, imex_channels)

inline Bytes nominal_memory(const Gpu& gpu) {
  return nominal_size(gpu.total_memory());
}

// Converts an amount of `Hardware::memory` to the memory that really exists. A machine sold as 32GB has about 31.
Bytes usable_memory(const Hardware& hardware, Bytes booked);

// Returns the hourly price of that part of a node. GPUs bear four fifths of the price, and cores and memory each bear
// half of the rest.
Microdollars prorated_price(const Hardware& hardware, MilliGpus gpus, Millicores cpus, Bytes memory);

// Returns a sentence that says which limits this node does not enforce and why, or nothing if it enforces all.
std::optional<std::string> enforcement_warning(const Hardware& hardware);

}  // namespace inspan
