#include "core/scheduler/placement/room.h"

#include <algorithm>

namespace inspan::scheduler {

Load& Load::operator+=(const Load& other) {
  return *this = {gpus + other.gpus, cpus + other.cpus, memory + other.memory, runs + other.runs, cost + other.cost};
}

Load& Load::operator-=(const Load& other) {
  return *this = {gpus - other.gpus, cpus - other.cpus, memory - other.memory, runs - other.runs, cost - other.cost};
}

// A load that needs none of a resource is not stopped by others being over that resource's quota.
bool Load::within(const Load& room) const {
  return gpus <= std::max(room.gpus, {}) && cpus <= std::max(room.cpus, {}) && memory <= std::max(room.memory, {}) &&
         runs <= std::max<std::int64_t>(room.runs, 0) && cost <= std::max(room.cost, {});
}

std::int64_t Load::weight() const {
  return std::max({gpus.value, cpus.value / 16, memory.value / (kGigabyte * 128 / 1000).value, std::int64_t{1}});
}

GpuMask Use::gpus() const {
  GpuMask all = 0;
  for (const DeviceUse& device : devices) all |= bit(device.position);
  return all;
}

Load Use::load() const {
  Load load{.cpus = cpus, .memory = memory, .cost = cost};
  for (const DeviceUse& device : devices) load.gpus += device.part;
  return load;
}

Room Room::of(const Hardware& hardware) {
  Room room{hardware.cpus, hardware.memory};
  for (const Gpu& gpu : hardware.gpus) room.devices.push_back({gpu.memory, kWholeGpu});
  return room;
}

Room& Room::operator+=(const Use& use) {
  cpus += use.cpus;
  memory += use.memory;
  for (const DeviceUse& device : use.devices) {
    devices[device.position].memory += device.memory;
    devices[device.position].compute += device.compute;
  }
  return *this;
}

Room& Room::operator-=(const Use& use) {
  cpus -= use.cpus;
  memory -= use.memory;
  for (const DeviceUse& device : use.devices) {
    devices[device.position].memory -= device.memory;
    devices[device.position].compute -= device.compute;
  }
  return *this;
}

void Room::keep_within(const Room& other) {
  cpus = std::min(cpus, other.cpus);
  memory = std::min(memory, other.memory);
  for (std::size_t at = 0; at < devices.size(); ++at) {
    devices[at] = {std::min(devices[at].memory, other.devices[at].memory),
                   std::min(devices[at].compute, other.devices[at].compute)};
  }
}

bool Room::can_fit(const Use& use) const {
  const auto has = [this](const DeviceUse& device) {
    return device.memory <= devices[device.position].memory && device.compute <= devices[device.position].compute;
  };
  return use.cpus <= std::max(cpus, {}) && use.memory <= std::max(memory, {}) && std::ranges::all_of(use.devices, has);
}

GpuMask Room::whole_gpus(const Hardware& hardware) const {
  GpuMask whole = 0;
  for (int at = 0; at < std::ssize(devices); ++at) {
    if (devices[at].compute == kWholeGpu && devices[at].memory == hardware.gpus[at].memory) whole |= bit(at);
  }
  return whole;
}

}  // namespace inspan::scheduler
