// The `Vendor` for AMD's GPUs. It reads the sysfs files of the kernel's amdgpu driver and of KFD (the Kernel Fusion
// Driver, amdgpu's part for computing), and needs nothing of ROCm.
//
// KFD's topology has a node for each GPU. An MI300 can be split into partitions, each of which is such a node with a
// render node of its own. Only the first partition's render node leads to the card's folder in sysfs, whose figures are
// the whole card's.
#include "agent/gpus/amd.h"

#include <algorithm>

#include "agent/gpus/kernel_files.h"
#include "agent/gpus/vendor.h"
#include "base/text/text.h"
#include "gpu/names/names.h"

namespace inspan::gpus {
namespace {

constexpr int kDrmMajor = 226;
constexpr std::uint64_t kXgmiLink = 11;
constexpr std::uint64_t kPublicFrameBuffer = 1;
constexpr std::uint64_t kPrivateFrameBuffer = 2;
constexpr std::uint64_t kMi300aDeviceId = 0x74a0;
constexpr std::string_view kAmdVendorId = "0x1002";

// Firmware reports all ones for a figure that it does not have. These bounds leave such values out.
constexpr std::int64_t kMaxMilliwatts = 10'000'000;
constexpr std::int64_t kMaxCelsius = 200;

// A GPU with no more memory than this is taken for a processor's built-in graphics, and is not offered. A job that asks
// for any GPU does not mean such a one.
constexpr Bytes kBuiltInMemory = kGigabyte * 4;

std::vector<std::string> names_in(const std::string& folder) {
  return os::list_folder(folder).value_or(std::vector<std::string>());
}

std::string first_line_in(const std::string& path) {
  const std::string text = os::read_file(path).value_or("");
  return printable(text.substr(0, text.find('\n')));
}

std::optional<Bytes> bytes_in(const std::string& path) {
  const auto count = number_in<std::int64_t>(path);
  return count ? std::optional(Bytes{*count}) : std::nullopt;
}

std::optional<int> percent_in(const std::string& path) {
  const auto percent = number_in<int>(path);
  return percent >= 0 && percent <= 100 ? percent : std::nullopt;
}

// Reads a card's power and temperature from hwmon. A card reports either its mean or its present power, in microwatts.
// Its first temperature, in thousandths of a degree, is that of the chip's edge. An MI300 has only the second, which is
// the junction's.
void read_sensors(const std::string& card_folder, Reading& reading) {
  const std::vector<std::string> monitors = names_in(card_folder + "/hwmon");
  if (monitors.empty()) return;
  const auto thousands_in = [&](std::initializer_list<const char*> files) -> std::optional<std::int64_t> {
    for (const char* file : files) {
      const auto number = number_in<std::int64_t>(fmt::format("{}/hwmon/{}/{}", card_folder, monitors.front(), file));
      if (number > 0) return *number / 1000;
    }
    return std::nullopt;
  };
  if (const auto milliwatts = thousands_in({"power1_average", "power1_input"}); milliwatts <= kMaxMilliwatts)
    reading.activity.power_milliwatts = milliwatts;
  if (const auto celsius = thousands_in({"temp1_input", "temp2_input"}); celsius && celsius <= kMaxCelsius)
    reading.temperature_celsius = static_cast<int>(*celsius);
}

struct KfdNode {
  std::uint64_t number = 0;
  std::string folder;
  int render_minor = 0;
  std::string pci_address;  // A partition has its own number in place of the PCI function.
  std::uint64_t unique_id = 0;
  std::uint64_t device_id = 0;
  std::uint64_t instruction_set = 0;  // 90402 is gfx942.
  std::string card_folder;            // The card's folder in sysfs, or empty if no card was found.
};

// Returns the nodes of KFD's topology that are GPUs, sorted by their numbers.
std::vector<KfdNode> gpu_nodes(const std::string& root) {
  const std::string topology = root + "/sys/class/kfd/kfd/topology/nodes/";
  std::vector<KfdNode> nodes;
  for (const std::string& name : names_in(topology)) {
    auto facts = numbers_in(topology + name + "/properties");
    if (facts["simd_count"] == 0) continue;
    const std::uint64_t place = facts["location_id"];
    KfdNode& node = nodes.emplace_back(KfdNode{.folder = topology + name,
                                               .render_minor = static_cast<int>(facts["drm_render_minor"]),
                                               .pci_address = fmt::format("{:04x}:{:02x}:{:02x}.{}", facts["domain"],
                                                                          place >> 8U, (place >> 3U) & 31U, place & 7U),
                                               .unique_id = facts["unique_id"],
                                               .device_id = facts["device_id"],
                                               .instruction_set = facts["gfx_target_version"]});
    std::istringstream(name) >> node.number;
  }
  std::ranges::sort(nodes, {}, &KfdNode::number);
  return nodes;
}

// Sets each node's `card_folder`. A partition that has no such folder takes that of an earlier node in its PCI slot.
void find_cards(const std::string& root, std::vector<KfdNode>& nodes) {
  std::map<std::string, std::string> folder_by_slot;
  for (KfdNode& node : nodes) {
    const std::string folder = fmt::format("{}/sys/class/drm/renderD{}/device", root, node.render_minor);
    const std::string slot = node.pci_address.substr(0, node.pci_address.rfind('.'));
    if (os::exists(folder + "/vendor")) folder_by_slot[slot] = folder;
    node.card_folder = folder_by_slot[slot];
  }
}

// Returns the memory that ROCm lets a program allocate on this KFD node.
Bytes memory_in_banks(const KfdNode& node) {
  Bytes total;
  for (const std::string& name : names_in(node.folder + "/mem_banks")) {
    auto bank = numbers_in(fmt::format("{}/mem_banks/{}/properties", node.folder, name));
    if (bank["heap_type"] == kPublicFrameBuffer || bank["heap_type"] == kPrivateFrameBuffer)
      total += Bytes{static_cast<std::int64_t>(bank["size_in_bytes"])};
  }
  return total;
}

// Returns the product name. Only some data-center cards report one, and the others are named for their instruction set.
std::string product_of(const KfdNode& node) {
  if (std::string name = first_line_in(node.card_folder + "/product_name"); !name.empty()) return name;
  if (node.device_id == kMi300aDeviceId) return "AMD Instinct MI300A";
  const std::uint64_t set = node.instruction_set;
  return fmt::format("gfx{}{:x}{:x}", set / 10000, set / 100 % 100, set % 100);
}

// Returns the numbers of the KFD nodes that this one reaches over XGMI, which is AMD's counterpart of NVLink.
std::vector<std::uint64_t> xgmi_peers(const KfdNode& node) {
  std::vector<std::uint64_t> peers;
  for (const std::string& name : names_in(node.folder + "/io_links")) {
    auto link = numbers_in(fmt::format("{}/io_links/{}/properties", node.folder, name));
    if (link["type"] == kXgmiLink) peers.push_back(link["node_to"]);
  }
  return peers;
}

class Amd final : public Vendor {
 public:
  explicit Amd(std::string root) : root_(std::move(root)) {}

  void discover(DriverInventory& found) {
    std::vector<KfdNode> nodes = gpu_nodes(root_);
    find_cards(root_, nodes);
    std::vector<std::pair<KfdNode, Gpu>> offered;
    for (const KfdNode& node : nodes) {
      const bool is_partition = std::ranges::count(nodes, node.card_folder, &KfdNode::card_folder) > 1;
      if (std::optional<Gpu> gpu = describe(node, is_partition, found)) offered.emplace_back(node, std::move(*gpu));
    }
    for (auto& [node, gpu] : offered) {
      const std::vector<std::uint64_t> joined = xgmi_peers(node);
      for (const auto& [other, peer] : offered) {
        const LinkKind pcie = gpu.numa_node && gpu.numa_node == peer.numa_node ? LinkKind::numa_node : LinkKind::system;
        const bool direct = std::ranges::count(joined, other.number) > 0;
        if (peer.index != gpu.index)
          gpu.links.push_back({peer.index, direct ? LinkKind::nvlink : pcie, direct ? 1 : 0});
      }
      found.gpus.push_back(gpu);
    }
  }

  bool has_any() const { return !cards_.empty(); }

  Reading read(const Gpu& gpu) const override {
    const Card& card = cards_.at(gpu.uuid);
    Reading reading;
    reading.memory_used = card.is_partition || gpu.unified_memory ? held_by_processes(gpu)
                                                                  : bytes_in(card.folder + "/mem_info_vram_used");
    if (card.is_partition) return reading;
    reading.utilization_percent = percent_in(card.folder + "/gpu_busy_percent");
    reading.memory_busy_percent = percent_in(card.folder + "/mem_busy_percent");
    read_sensors(card.folder, reading);
    return reading;
  }

  std::optional<std::vector<Process>> processes(const Gpu& gpu) const override {
    const std::string folder = root_ + "/sys/class/kfd/kfd/proc";
    const Result<std::vector<std::string>> names = os::list_folder(folder);
    if (!names) return std::nullopt;
    std::vector<Process> processes;
    for (const std::string& name : *names) {
      Process process{.memory = bytes_in(fmt::format("{}/{}/vram_{}", folder, name, cards_.at(gpu.uuid).id))};
      if (process.memory > Bytes{} && std::istringstream(name) >> process.pid) processes.push_back(process);
    }
    return processes;
  }

  Vitals vitals(const Gpu& gpu) const override {
    const std::string& folder = cards_.at(gpu.uuid).folder;
    Vitals vitals{.lost = !os::exists(folder + "/vendor")};
    if (const auto errors = numbers_in(folder + "/ras/umc_err_count"); errors.contains("ue:"))
      vitals.uncorrected_errors = static_cast<std::int64_t>(errors.at("ue:"));
    return vitals;
  }

 private:
  struct Card {
    std::string folder;
    // The GPU's id in KFD, which names its files under each process.
    std::uint64_t id = 0;
    bool is_partition = false;
  };

  std::optional<Bytes> held_by_processes(const Gpu& gpu) const {
    const std::optional<std::vector<Process>> holders = processes(gpu);
    if (!holders) return std::nullopt;
    Bytes total;
    for (const Process& process : *holders) total += process.memory.value_or(Bytes{});
    return total;
  }

  std::optional<Gpu> describe(const KfdNode& node, bool is_partition, DriverInventory& found) {
    const auto leave_out = [&](std::string_view cause) {
      found.problems.push_back(fmt::format("AMD's GPU at {} is not offered: {}", node.pci_address, cause));
      return std::nullopt;
    };
    if (node.card_folder.empty()) return leave_out("its card is not in /sys/class/drm");
    // An MI300A has no memory of its own. Some kernels report a total of 0 for it, and others have no such file.
    const Bytes own_memory = bytes_in(node.card_folder + "/mem_info_vram_total").value_or(Bytes{});
    if (own_memory > Bytes{} && own_memory <= kBuiltInMemory) return std::nullopt;
    const std::optional<int> kfd = major_number(root_, "kfd");
    if (!kfd) return leave_out("there is no kfd");

    Gpu gpu{.device_minor = node.render_minor, .vendor = GpuVendor::amd, .pci_address = node.pci_address};
    gpu.unified_memory = own_memory == Bytes{};
    gpu.memory = is_partition || gpu.unified_memory ? memory_in_banks(node) : own_memory;
    if (gpu.memory <= Bytes{}) return leave_out("it does not tell its memory");
    // The first form is ROCm's own name for a GPU. A card's partitions may all have the same unique_id.
    gpu.uuid = fmt::format("GPU-{:016x}", node.unique_id);
    if (node.unique_id == 0 || is_partition) gpu.uuid = "PCI-" + node.pci_address;
    if (cards_.contains(gpu.uuid)) return leave_out("another GPU has the same identity");

    gpu.index = found.next_index++;
    gpu.product = product_of(node);
    gpu.name = compact_name(gpu.product);
    if (is_partition) {
      const std::string mode = first_line_in(node.card_folder + "/current_compute_partition");
      gpu.name += "-" + (mode.empty() ? "part" : mode);
    }
    if (const auto numa = number_in<int>(node.card_folder + "/numa_node"); numa >= 0) gpu.numa_node = numa;
    gpu.files = {{"/dev/kfd", *kfd, 0},
                 {fmt::format("/dev/dri/renderD{}", node.render_minor), kDrmMajor, node.render_minor}};
    cards_[gpu.uuid] = {node.card_folder, number_in<std::uint64_t>(node.folder + "/gpu_id").value_or(0), is_partition};
    return gpu;
  }

  std::string root_;
  std::map<std::string, Card> cards_;  // The offered GPUs, by UUID.
};

}  // namespace

std::unique_ptr<Vendor> find_amd(const std::string& root, DriverInventory& found) {
  auto amd = std::make_unique<Amd>(root);
  amd->discover(found);
  return amd->has_any() ? std::move(amd) : nullptr;
}

std::vector<int> rocm_render_minors(const std::string& root) {
  std::vector<int> minors;
  for (const KfdNode& node : gpu_nodes(root)) minors.push_back(node.render_minor);
  return minors;
}

// A partition's files belong to a platform device, which names no vendor.
std::vector<DeviceFile> amd_drm_files(const std::string& root) {
  const std::string drm = root + "/sys/class/drm/";
  std::vector<DeviceFile> files;
  for (const std::string& name : names_in(drm)) {
    DeviceFile file{.path = "/dev/dri/" + name};
    char colon = 0;
    if (!(std::istringstream(first_line_in(drm + name + "/dev")) >> file.major >> colon >> file.minor)) continue;
    const std::string vendor = first_line_in(drm + name + "/device/vendor");
    if (vendor.empty() || vendor == kAmdVendorId) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace inspan::gpus
