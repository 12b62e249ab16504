#include "agent/node/discover.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "agent/container/container.h"
#include "agent/node/imex.h"
#include "base/json/codec.h"
#include "base/net/address.h"
#include "base/os/file.h"
#include "base/os/network.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

constexpr const char* kKnownGpusFile = "/gpus.json";

Result<std::string> address_of(const std::optional<std::string>& given) {
  const std::vector<std::string> own = os::own_addresses();
  if (!given) return own.empty() ? "127.0.0.1" : own.front();
  if (net::is_ip_address(*given)) return *given;
  const auto within =
      std::ranges::find_if(own, [&](const std::string& address) { return net::is_in_network(address, *given); });
  if (within != own.end()) return *within;
  return fail(ErrorKind::invalid,
              "--address: '{}' is neither an IP address nor a network that this machine is in; it has {}",
              printable(*given), own.empty() ? "only loopback" : listed(own));
}

Result<std::optional<int>> blocks_of(const std::optional<std::string>& given, const Hardware& hardware) {
  if (!given) return std::nullopt;
  const auto gpus = static_cast<int>(hardware.gpus.size());
  const auto cores = std::max(1, static_cast<int>(hardware.cpus.value / kCore.value));
  if (given == "auto") return gpus > 0 ? gpus : cores;
  int blocks = 0;
  std::from_chars(given->data(), given->data() + given->size(), blocks);
  if (blocks < 1 || std::to_string(blocks) != *given)
    return fail(ErrorKind::invalid, "--blocks: give a number from 1, or auto");
  if (gpus % blocks != 0 || blocks > std::max(cores, gpus)) {
    return fail(ErrorKind::invalid, "--blocks: {} and {} do not make {} equal blocks", counted(gpus, "GPU"),
                counted(cores, "core"), blocks);
  }
  return blocks;
}

// Divides unified memory between the host and the GPUs, so that each byte is granted only once. The GPUs of a GB10 or
// an MI300A take their memory from the machine's.
void divide_unified_memory(Hardware& hardware, Bytes for_host, Bytes physical) {
  const auto sharers = std::ranges::count_if(hardware.gpus, &Gpu::unified_memory);
  if (sharers == 0) return;
  hardware.memory = std::min(for_host, physical * 7 / 8);
  for (Gpu& gpu : hardware.gpus) {
    if (!gpu.unified_memory) continue;
    const Bytes total = gpu.total_memory();
    gpu.memory = std::min(gpu.memory, (physical - hardware.memory) / sharers);
    gpu.reserved = total - gpu.memory;
  }
}

}  // namespace

std::vector<Gpu> load_known_gpus(const std::string& folder) {
  std::vector<Gpu> gpus = json::decode<std::vector<Gpu>>(os::read_file(folder + kKnownGpusFile).value_or("[]"))
                              .value_or(std::vector<Gpu>());
  // The server would refuse the whole node for a damaged entry.
  const auto is_sound = [&](const Gpu& gpu) {
    return !gpu.uuid.empty() && gpu.memory > Bytes{} && std::ranges::count(gpus, gpu.uuid, &Gpu::uuid) == 1;
  };
  return gpus.size() <= kMaxGpusPerNode && std::ranges::all_of(gpus, is_sound) ? gpus : std::vector<Gpu>();
}

// The list is only a help at the next start, so a failure to write it is ignored.
void save_known_gpus(const std::string& folder, const std::vector<Gpu>& gpus) {
  if (gpus != load_known_gpus(folder))
    std::ignore = os::replace_file(folder + kKnownGpusFile, json::encode(gpus), os::Durability::process_crash);
}

void NodeDescription::set_engine(const container::Engine& found) {
  machine.container_engine = found.name;
  engine = found.socket;
  std::erase(machine.problems, engine_problem);
}

Hardware NodeDescription::hardware_with(const GpuInventory& inventory) const {
  Hardware hardware = machine;
  hardware.gpus = inventory.gpus;
  hardware.imex_channels = imex_channels();
  hardware.problems.insert(hardware.problems.begin(), inventory.problems.begin(), inventory.problems.end());
  divide_unified_memory(hardware, memory_for_host, physical_memory);
  const Result<std::optional<int>> count = blocks_of(blocks, hardware);
  hardware.blocks = count.value_or(std::nullopt);
  if (!count) hardware.problems.push_back(count.error().message + ", so grants are not rounded");
  if (Enforcement& enforced = hardware.enforcement;
      enforced.devices && std::ranges::count(hardware.gpus, kNoDeviceMinor, &Gpu::device_minor) > 0) {
    enforced.devices = false;
    if (enforced.cause.empty()) enforced.cause = "its GPUs have no device files of their own, as under WSL2";
  }
  return hardware;
}

Result<NodeDescription> describe_node(const flags::AgentFlags& given, const GpuInventory& inventory) {
  INSPAN_TRY(offer, flags::read_capacity_override(given.offer));
  INSPAN_TRY(address, address_of(given.address));
  const cgroups::Capacity own = cgroups::own_capacity();
  NodeDescription description{
      .machine = {.arch = kOwnArch,
                  .cpus = offer.cpus.value_or(own.cpus),
                  .memory = offer.memory.value_or(own.memory),
                  .address = address,
                  .as_root = ::geteuid() == 0,
                  .allows_unisolated = given.allow_unisolated || os::variable("INSPAN_ALLOW_UNISOLATED") == "1"},
      .blocks = given.blocks,
      .memory_for_host = offer.memory.value_or(own.memory / 4),
      .physical_memory = own.memory};
  Hardware& hardware = description.machine;
  // A GPU that does not answer must not keep the node's others out of service, so then any count of them will do.
  INSPAN_CHECK(blocks_of(given.blocks, inventory.problems.empty() ? description.hardware_with(inventory)
                                                                  : Hardware{.cpus = kCore * 1'000'000}));
  for (const std::string& label : given.labels) {
    const std::size_t equals = label.find('=');
    if (equals == 0 || equals == std::string::npos)
      return fail(ErrorKind::invalid, "--label: write NAME=VALUE, such as rack=r1");
    hardware.labels[label.substr(0, equals)] = label.substr(equals + 1);
  }
  if (given.kubernetes && given.kubernetes != "beside" && given.kubernetes != "only")
    return fail(ErrorKind::invalid, "--kubernetes: give beside or only");
  if (given.kubernetes) hardware.pods = given.kubernetes == "only" ? PodMode::only : PodMode::beside;
  if (given.in_pod) {
    hardware.container_engine = "Kubernetes";
    hardware.as_root = true;
    api::CallerContext& image = description.pod_image.emplace(api::CallerContext{.environment = os::environment()});
    image.environment.erase(kTokenVariable);
    if (const std::string folder = os::absolute("."); folder != "/") image.directory = folder;
  } else if (const auto engine = container::find_engine(); !engine) {
    hardware.problems.push_back(description.engine_problem = engine.error().message);
  } else if (*engine) {
    description.set_engine(**engine);
  }
  return description;
}

HostInfo prepare_host(const Identity& identity, NodeDescription& description, const GpuInventory& inventory) {
  const Hardware hardware = description.hardware_with(inventory);
  cgroups::NodeGroup node;
  if (!description.pod_image && hardware.pods != PodMode::only)
    node = cgroups::prepare_node("inspan-" + identity.incarnation, {hardware.cpus, hardware.memory});
  description.machine.enforcement = std::move(node.enforcement);
  return {identity.cluster,     "", description.hardware_with(inventory), std::move(node.group), description.engine,
          description.pod_image};
}

}  // namespace inspan::agent
