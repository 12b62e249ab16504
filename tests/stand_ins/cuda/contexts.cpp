// Starting the driver, its devices and contexts, and looking its functions up.
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "state.h"
#include "visibility.h"

namespace inspan::stand_in {

Driver& Driver::get() {
  static Driver& driver = *new Driver;
  return driver;
}

cuda::Context& current() {
  thread_local cuda::Context context = nullptr;
  return context;
}

}  // namespace inspan::stand_in

namespace {

thread_local std::vector<cuda::Context> pushed;

template <class Act>
Status on_device(cuda::Device ordinal, Act act) {
  Driver& driver = Driver::get();
  const std::scoped_lock lock(driver.mutex);
  if (driver.devices.empty()) return Status::not_initialized;
  return ordinal >= 0 && ordinal < std::ssize(driver.devices) ? act(driver.devices[ordinal]) : Status::invalid_value;
}

Status open(cuda::OpaqueContext& context) {
  Driver& driver = Driver::get();
  if (!context.active && !driver.take(context.device, static_cast<std::int64_t>(driver.machine.context_bytes)))
    return Status::out_of_memory;
  context.active = true;
  return Status::success;
}

Status close(cuda::OpaqueContext& context) {
  Driver& driver = Driver::get();
  if (!std::exchange(context.active, false)) return Status::success;
  for (const auto& [key, block] : std::map(driver.blocks)) {
    if (block.context == &context) driver.release(key);
  }
  driver.take(context.device, -static_cast<std::int64_t>(driver.machine.context_bytes));
  return Status::success;
}

struct Export {
  std::string_view name;
  int version;
  bool per_thread;
  void* address;
};

}  // namespace

Status cuInit(unsigned /*flags*/) {
  Driver& driver = Driver::get();
  const std::scoped_lock lock(driver.mutex);
  if (!driver.devices.empty()) return Status::success;
  driver.machine = machine_from_environment().value_or(Machine());
  for (const Card& card : cuda_devices(driver.machine)) {
    const auto ordinal = static_cast<cuda::Device>(driver.devices.size());
    driver.devices.push_back({card, Activity::of(card, true), {ordinal}, {ordinal}});
  }
  const auto is_not_ready = [](const Device& device) { return current_state(device.card).says("cuda", "not-ready"); };
  if (std::erase_if(driver.devices, is_not_ready) > 0) return Status::system_not_ready;
  for (Device& device : driver.devices) driver.pools.insert(&device.pool);
  return driver.devices.empty() ? Status::no_device : Status::success;
}

Status cuGetErrorName(Status status, const char** name) {
  if (status == Status::system_not_ready) return give(name, "CUDA_ERROR_SYSTEM_NOT_READY");
  return give(name, status == Status::out_of_memory ? "CUDA_ERROR_OUT_OF_MEMORY" : "an error of the stand-in");
}

Status cuDeviceGetCount(int* count) {
  return on_device(0, [&](const Device&) { return give(count, static_cast<int>(Driver::get().devices.size())); });
}

Status cuDeviceGet(cuda::Device* device, int ordinal) {
  return on_device(ordinal, [&](const Device&) { return give(device, ordinal); });
}

Status cuDeviceGetUuid_v2(cuda::Uuid* uuid, cuda::Device ordinal) {
  return on_device(ordinal, [&](const Device& device) {
    std::string digits = device.card.uuid.substr(4);
    std::erase(digits, '-');
    for (std::size_t at = 0; at < uuid->size(); ++at)
      std::from_chars(&digits[2 * at], &digits[2 * at + 2], (*uuid)[at], 16);
    if (current_state(device.card).says("cuda", "misnamed")) uuid->fill(0);
    return Status::success;
  });
}

Status cuDeviceTotalMem_v2(std::size_t* bytes, cuda::Device ordinal) {
  return on_device(ordinal, [&](const Device& device) {
    return give(bytes, device.card.memory_bytes - Driver::get().machine.reserved_bytes);
  });
}

Status cuDevicePrimaryCtxRetain(cuda::Context* context, cuda::Device ordinal) {
  return on_device(ordinal, [&](Device& device) {
    if (const Status status = open(device.primary); !ok(status)) return status;
    ++device.primary.users;
    return give(context, &device.primary);
  });
}

Status cuDevicePrimaryCtxRelease_v2(cuda::Device ordinal) {
  return on_device(ordinal,
                   [](Device& device) { return --device.primary.users > 0 ? Status::success : close(device.primary); });
}

Status cuDevicePrimaryCtxReset_v2(cuda::Device ordinal) {
  return on_device(ordinal, [](Device& device) { return close(device.primary); });
}

Status cuDevicePrimaryCtxRelease(cuda::Device ordinal) {
  return cuDevicePrimaryCtxRelease_v2(ordinal);
}

Status cuDevicePrimaryCtxReset(cuda::Device ordinal) {
  return cuDevicePrimaryCtxReset_v2(ordinal);
}

Status cuDevicePrimaryCtxGetState(cuda::Device ordinal, unsigned* flags, int* active) {
  return on_device(ordinal,
                   [&](const Device& device) { return give(flags, 0), give(active, device.primary.active ? 1 : 0); });
}

Status cuCtxCreate_v2(cuda::Context* context, unsigned /*flags*/, cuda::Device ordinal) {
  return on_device(ordinal, [&](const Device&) {
    cuda::OpaqueContext made{ordinal};
    const Status status = open(made);
    return ok(status) ? give(context, current() = new cuda::OpaqueContext(made)) : status;
  });
}

Status cuCtxCreate_v3(cuda::Context* context, cuda::Affinity*, int, unsigned flags, cuda::Device ordinal) {
  return cuCtxCreate_v2(context, flags, ordinal);
}

Status cuCtxCreate_v4(cuda::Context* context, cuda::ContextOptions*, unsigned flags, cuda::Device ordinal) {
  return cuCtxCreate_v2(context, flags, ordinal);
}

Status cuCtxDestroy_v2(cuda::Context context) {
  return on_device(context->device, [&](const Device&) { return close(*context); });
}

Status cuCtxSetCurrent(cuda::Context context) {
  return give(&current(), context);
}

Status cuCtxGetCurrent(cuda::Context* context) {
  return give(context, current());
}

Status cuCtxGetDevice(cuda::Device* device) {
  return current() != nullptr ? give(device, current()->device) : Status::invalid_context;
}

Status cuCtxPushCurrent_v2(cuda::Context context) {
  pushed.push_back(std::exchange(current(), context));
  return Status::success;
}

Status cuCtxPopCurrent_v2(cuda::Context* context) {
  if (pushed.empty()) return Status::invalid_context;
  give(context, std::exchange(current(), pushed.back()));
  pushed.pop_back();
  return Status::success;
}

Status cuDeviceGetDefaultMemPool(cuda::Pool* pool, cuda::Device ordinal) {
  return on_device(ordinal, [&](Device& device) { return give(pool, &device.pool); });
}

Status cuDeviceGetMemPool(cuda::Pool* pool, cuda::Device ordinal) {
  return cuDeviceGetDefaultMemPool(pool, ordinal);
}

Status cuDeviceGetGraphMemAttribute(cuda::Device ordinal, cuda::GraphAttribute /*figure*/, void* value) {
  return on_device(ordinal,
                   [&](const Device& device) { return give(static_cast<std::int64_t*>(value), device.graph_bytes); });
}

Status cuDeviceGraphMemTrim(cuda::Device ordinal) {
  return on_device(ordinal, [&](Device& device) {
    Driver::get().take(ordinal, -std::exchange(device.graph_bytes, 0));
    return Status::success;
  });
}

// The newest that the version has, and its twin if that is asked for and exists.
Status cuGetProcAddress_v2(const char* name, void** found, int version, std::uint64_t flags, cuda::Lookup* outcome) {
#define INSPAN_EXPORT(name, version, suffix, ptsz, ...) \
  Export{#name, version, sizeof(#ptsz) > 1, reinterpret_cast<void*>(&name##suffix##ptsz)},
  static const std::array exports{INSPAN_CUDA_ALL(INSPAN_EXPORT)};
  const Export* best = nullptr;
  for (const Export& each : exports) {
    if (each.name != name || each.version > version || (each.per_thread && flags != cuda::kPerThreadLookup)) continue;
    if (best == nullptr || std::pair(each.per_thread, each.version) > std::pair(best->per_thread, best->version))
      best = &each;
  }
  give(outcome, best != nullptr ? cuda::Lookup::found : cuda::Lookup::unknown_symbol);
  return give(found, best != nullptr ? best->address : nullptr);
}

Status cuGetProcAddress(const char* name, void** found, int version, std::uint64_t flags) {
  cuGetProcAddress_v2(name, found, version, flags, nullptr);
  return *found != nullptr ? Status::success : Status::not_found;
}
