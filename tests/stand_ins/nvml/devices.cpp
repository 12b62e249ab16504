// The stand-in NVML: starting, listing the GPUs, and what each is and holds.
#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>

#include "nvml/listing.h"
#include "nvml/state.h"

namespace {

constexpr unsigned kLinksPerCard = 12;
constexpr unsigned kPciDomain = 0x7e57;  // one that no host has, so that sysfs knows nothing of these cards
constexpr unsigned kSwitchBus = 0xff;

std::mutex starting;

Status list_processes(nvml::Device device, unsigned* count, nvml::Process* output, std::string_view kind) {
  if (machine.old_driver) return Status::function_not_found;
  return ask(device, count, [&](const Card& card, const State&) {
    std::vector<nvml::Process> items;
    for (const Activity::Process& each : processes_on(card, kind))
      items.push_back({static_cast<unsigned>(each.pid), each.bytes, nvml::kNoInstance, nvml::kNoInstance});
    return give_list(output, count, items);
  });
}

nvml::PciInfo pci_at(unsigned bus) {
  nvml::PciInfo pci{};
  pci.domain = kPciDomain;
  pci.bus = bus;
  pci.device_id = 0x10de;
  std::snprintf(pci.legacy_bus_id.data(), pci.legacy_bus_id.size(), "%04X:%02X:00.0", kPciDomain, bus & 0xffU);
  std::snprintf(pci.bus_id.data(), pci.bus_id.size(), "%08X:%02X:00.0", kPciDomain, bus & 0xffU);
  return pci;
}

unsigned bus_of(unsigned index) {
  return index + 1;
}

Status tells_memory(const Card& card, const State& state) {
  if (machine.driver == "unprivileged" && is_divided(card) && card.instance == 0) return Status::no_permission;
  return state.condition == Condition::unsupported || card.unified_memory ? Status::not_supported : Status::success;
}

// Drivers that lack the second memory call do not report what they keep.
nvml::MemoryV2 memory_of(const Card& card, const State& state) {
  if (state.says("nonsense")) return {nvml::kMemoryV2Version, 0, ~0ULL, ~0ULL, ~0ULL};
  std::uint64_t used = state.used_bytes;
  for (const char* kind : {"compute", "graphics"}) {
    for (const Activity::Process& process : processes_on(card, kind)) used += process.bytes;
  }
  const std::uint64_t reserved = machine.old_driver || card.instance != 0 ? 0 : machine.reserved_bytes;
  used = std::min(used, card.memory_bytes - reserved);
  return {nvml::kMemoryV2Version, card.memory_bytes, reserved, card.memory_bytes - reserved - used, used};
}

// Calls `answer` with the bus at the other end of a link, if it is up.
template <class Output, class Answer>
Status ask_link(nvml::Device device, unsigned link, const Output* output, const Answer& answer) {
  return ask(device, output, [&](const Card& card, const State&) {
    if (machine.wiring == Wiring::none) return Status::not_supported;
    if (link >= kLinksPerCard) return Status::invalid_argument;
    if (machine.wiring == Wiring::nvswitch) return answer(std::optional(kSwitchBus));
    const unsigned partner = card.index ^ 1U;
    const bool paired = partner < machine.cards.size() && machine.cards[partner].product == card.product;
    return answer(paired ? std::optional(bus_of(partner)) : std::nullopt);
  });
}

}  // namespace

const char* nvmlErrorString(Status status) {
  switch (status) {
    case Status::success:
      return "Success";
    case Status::uninitialized:
      return "Uninitialized";
    case Status::invalid_argument:
      return "Invalid Argument";
    case Status::not_supported:
      return "Not Supported";
    case Status::insufficient_size:
      return "Insufficient Size";
    case Status::driver_not_loaded:
      return "Driver Not Loaded";
    case Status::function_not_found:
      return "Function Not Found";
    case Status::gpu_is_lost:
      return "GPU is lost";
    default:
      return "Unknown Error";
  }
}

Status nvmlInit_v2() {
  if (!wait_for_driver()) return Status::driver_not_loaded;
  const std::scoped_lock lock(starting);
  if (users == 0) {
    if (variable("INSPAN_TEST_GPUS").empty()) return Status::driver_not_loaded;
    std::optional<Machine> described = machine_from_environment();
    if (!described) return Status::unknown;
    machine = std::move(*described);
    listed_cards = accessible_cards(machine);
  }
  ++users;
  return Status::success;
}

Status nvmlShutdown() {
  const std::scoped_lock lock(starting);
  if (users == 0) return Status::uninitialized;
  --users;
  return Status::success;
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  if (users == 0) return Status::uninitialized;
  return count == nullptr ? Status::invalid_argument : give(count, static_cast<unsigned>(listed_cards.size()));
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml::Device* device) {
  const nvml::Device handle = index < listed_cards.size() ? handle_of(machine.cards[listed_cards[index]]) : nullptr;
  return ask(handle, device, [&](const Card&, const State&) { return give(device, handle); });
}

Status nvmlDeviceGetName(nvml::Device device, char* name, unsigned size) {
  return ask(device, name, [&](const Card& card, const State&) { return give_text(name, size, card.product); });
}

Status nvmlDeviceGetUUID(nvml::Device device, char* uuid, unsigned size) {
  return ask(device, uuid, [&](const Card& card, const State&) { return give_text(uuid, size, card.uuid); });
}

Status nvmlDeviceGetMinorNumber(nvml::Device device, unsigned* minor) {
  return ask(device, minor, [&](const Card& card, const State&) {
    return machine.driver == "wsl" ? Status::not_supported : give(minor, card.device_minor);
  });
}

Status nvmlDeviceGetMemoryInfo(nvml::Device device, nvml::Memory* memory) {
  return ask(device, memory, [&](const Card& card, const State& state) {
    if (const Status status = tells_memory(card, state); status != Status::success) return status;
    const nvml::MemoryV2 figures = memory_of(card, state);
    return give(memory, {figures.total, figures.free, figures.used + figures.reserved});
  });
}

Status nvmlDeviceGetMemoryInfo_v2(nvml::Device device, nvml::MemoryV2* memory) {
  if (machine.old_driver) return Status::function_not_found;
  return ask(device, memory, [&](const Card& card, const State& state) {
    if (memory->version != nvml::kMemoryV2Version) return Status::argument_version_mismatch;
    const Status status = tells_memory(card, state);
    return status == Status::success ? give(memory, memory_of(card, state)) : status;
  });
}

Status nvmlDeviceGetUtilizationRates(nvml::Device device, nvml::Utilization* busy) {
  return ask(device, busy, [&](const Card& card, const State& state) {
    if (state.condition == Condition::unsupported || is_divided(card)) return Status::not_supported;
    const unsigned percent = state.says("nonsense") ? ~0U : utilization_of(card, state);
    return give(busy, {.gpu = percent, .memory = percent / 2});
  });
}

Status nvmlDeviceGetCudaComputeCapability(nvml::Device device, int* major, int* minor) {
  return ask(device, major, [&](const Card& card, const State&) {
    if (minor == nullptr) return Status::invalid_argument;
    if (card.capability == 0) return Status::not_supported;
    *major = card.capability / 10;
    return give(minor, card.capability % 10);
  });
}

Status nvmlDeviceGetPciInfo_v3(nvml::Device device, nvml::PciInfo* pci) {
  return ask(device, pci, [&](const Card& card, const State&) { return give(pci, pci_at(bus_of(card.index))); });
}

Status nvmlDeviceGetMemoryAffinity(nvml::Device device, unsigned words, unsigned long* nodes, unsigned /*scope*/) {
  if (machine.old_driver) return Status::function_not_found;
  return ask(device, nodes, [&](const Card& card, const State&) {
    if (words == 0) return Status::invalid_argument;
    std::fill_n(nodes, words, 0);
    return give(nodes, 1UL << card.numa_node);
  });
}

Status nvmlDeviceGetNvLinkState(nvml::Device device, unsigned link, nvml::LinkState* state) {
  return ask_link(device, link, state, [&](std::optional<unsigned> bus) {
    return give(state, bus ? nvml::LinkState::up : nvml::LinkState::down);
  });
}

Status nvmlDeviceGetNvLinkRemoteDeviceType(nvml::Device device, unsigned link, nvml::LinkDeviceType* end) {
  if (machine.old_driver) return Status::function_not_found;
  return ask_link(device, link, end, [&](std::optional<unsigned> bus) {
    if (!bus) return give(end, nvml::LinkDeviceType::unknown);
    return give(end, bus == kSwitchBus ? nvml::LinkDeviceType::nvswitch : nvml::LinkDeviceType::gpu);
  });
}

Status nvmlDeviceGetNvLinkRemotePciInfo_v2(nvml::Device device, unsigned link, nvml::PciInfo* pci) {
  return ask_link(device, link, pci,
                  [&](std::optional<unsigned> bus) { return bus ? give(pci, pci_at(*bus)) : Status::not_supported; });
}

Status nvmlDeviceGetTopologyCommonAncestor(nvml::Device first, nvml::Device second, nvml::TopologyLevel* ancestor) {
  return ask(first, ancestor, [&](const Card& a, const State&) {
    return ask(second, ancestor, [&](const Card& b, const State&) {
      if (a.index / 2 == b.index / 2) return give(ancestor, nvml::TopologyLevel::one_switch);
      return give(ancestor, a.numa_node == b.numa_node ? nvml::TopologyLevel::node : nvml::TopologyLevel::system);
    });
  });
}

Status nvmlDeviceGetComputeRunningProcesses_v3(nvml::Device device, unsigned* count, nvml::Process* output) {
  return list_processes(device, count, output, "compute");
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(nvml::Device device, unsigned* count, nvml::Process* output) {
  return list_processes(device, count, output, "graphics");
}

Status nvmlDeviceGetProcessUtilization(nvml::Device device, nvml::ProcessSample* output, unsigned* count,
                                       unsigned long long since) {
  return ask(device, count, [&](const Card& card, const State& state) {
    if (state.condition == Condition::unsupported || is_divided(card)) return Status::not_supported;
    std::vector<nvml::ProcessSample> items;
    for (const Activity::Process& each : processes_on(card, "compute")) {
      if (each.busy_percent > 0)
        items.push_back({static_cast<unsigned>(each.pid), since + 1, each.busy_percent, 0, 0, 0});
    }
    return items.empty() ? Status::not_found : give_list(output, count, items);
  });
}

Status nvmlDeviceGetMigMode(nvml::Device device, unsigned* mode, unsigned* pending) {
  return ask(device, mode, [&](const Card& card, const State&) {
    return give(mode, *pending = is_divided(card) ? nvml::kMigEnabled : 0);
  });
}

Status nvmlDeviceGetMaxMigDeviceCount(nvml::Device device, unsigned* count) {
  return ask(device, count, [&](const Card&, const State&) { return give(count, 7U); });
}

Status nvmlDeviceGetMigDeviceHandleByIndex(nvml::Device device, unsigned index, nvml::Device* instance) {
  return ask(device, instance, [&](const Card& card, const State&) {
    if (!is_divided(card) || index >= machine.instances.size()) return Status::not_found;
    return give(instance, handle_of(machine.instances[index]));
  });
}

Status nvmlDeviceGetGpuInstanceId(nvml::Device device, unsigned* id) {
  return ask(device, id, [&](const Card& card, const State&) {
    return card.instance == 0 ? Status::not_supported : give(id, card.instance);
  });
}

Status nvmlDeviceGetComputeInstanceId(nvml::Device device, unsigned* id) {
  return ask(device, id,
             [&](const Card& card, const State&) { return card.instance == 0 ? Status::not_supported : give(id, 0U); });
}

Status nvmlDeviceGetGpuInstanceById(nvml::Device device, unsigned id, nvml::GpuInstance* instance) {
  return ask(device, instance, [&](const Card& card, const State&) {
    if (!is_divided(card) || id < 1 || id > machine.instances.size()) return Status::not_found;
    return give(instance, reinterpret_cast<nvml::GpuInstance>(&machine.instances[id - 1]));
  });
}

Status nvmlGpuInstanceGetInfo(nvml::GpuInstance instance, nvml::GpuInstanceInfo* info) {
  const Card& card = *reinterpret_cast<const Card*>(instance);
  return give(info, {handle_of(machine.cards.back()), card.instance, 0, {card.instance - 1, 1}});
}
