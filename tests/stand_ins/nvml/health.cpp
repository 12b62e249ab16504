// The stand-in NVML: error counts, recovery actions, compute modes and events.
#include <map>
#include <span>

#include "nvml/state.h"

namespace {

// How much of each card's file of events has been seen.
using Events = std::map<Card*, std::size_t>;

unsigned long long supported_events() {
  if (machine.driver == "guest") return 0;
  return nvml::kXidEvents | (machine.old_driver ? 0 : nvml::kUnavailableEvents);
}

}  // namespace

Status nvmlDeviceGetTotalEccErrors(nvml::Device device, nvml::MemoryErrorType /*kind*/, nvml::EccCounterType /*since*/,
                                   unsigned long long* count) {
  return ask(device, count,
             [&](const Card&, const State& state) { return give<unsigned long long>(count, state.number("ecc", 0)); });
}

Status nvmlDeviceGetRemappedRows(nvml::Device device, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                                 unsigned* failed) {
  return ask(device, failed, [&](const Card&, const State& state) {
    *corrected = *uncorrected = *pending = 0;
    return give(failed, state.says("no-spare-rows") ? 1U : 0U);
  });
}

Status nvmlDeviceGetFieldValues(nvml::Device device, int count, nvml::FieldValue* values) {
  return ask(device, values, [&](const Card&, const State& state) {
    for (nvml::FieldValue& value : std::span(values, count)) {
      const bool is_known = value.field == nvml::kRecoveryActionField && !machine.old_driver;
      value.status = is_known ? Status::success : Status::not_supported;
      value.type = 1;
      // The value is an unsigned int in a wider union, so its high bytes mean nothing.
      value.value = 0xdeadbeefULL << 32U | state.number("recovery", 0);
    }
    return Status::success;
  });
}

Status nvmlDeviceGetComputeMode(nvml::Device device, nvml::ComputeMode* mode) {
  return ask(device, mode, [&](const Card&, const State& state) {
    if (state.says("mode", "exclusive")) return give(mode, nvml::ComputeMode::exclusive_process);
    return give(mode, state.says("mode", "prohibited") ? nvml::ComputeMode::prohibited : nvml::ComputeMode::shared);
  });
}

Status nvmlDeviceGetSupportedEventTypes(nvml::Device device, unsigned long long* types) {
  return ask(device, types, [&](const Card&, const State&) { return give(types, supported_events()); });
}

Status nvmlEventSetCreate(nvml::EventSet* set) {
  return give(set, reinterpret_cast<nvml::EventSet>(new Events));
}

Status nvmlEventSetFree(nvml::EventSet set) {
  delete reinterpret_cast<Events*>(set);
  return Status::success;
}

Status nvmlDeviceRegisterEvents(nvml::Device device, unsigned long long types, nvml::EventSet set) {
  return ask(device, set, [&](Card& card, const State&) {
    if ((types & ~supported_events()) != 0 || card.instance != 0) return Status::not_supported;
    reinterpret_cast<Events*>(set)->try_emplace(&card, state_text(card, ".xids").size());
    return Status::success;
  });
}

Status nvmlEventSetWait_v2(nvml::EventSet set, nvml::Event* event, unsigned /*milliseconds*/) {
  for (auto& [card, seen] : *reinterpret_cast<Events*>(set)) {
    const std::string text = state_text(*card, ".xids");
    const std::size_t end = text.find('\n', seen);
    if (end == std::string::npos) continue;
    *event = {handle_of(*card), nvml::kXidEvents, 0, nvml::kNoInstance, nvml::kNoInstance};
    std::istringstream(text.substr(seen, end - seen)) >> event->xid >> event->gpu_instance;
    if (text.compare(seen, end - seen, "unavailable") == 0) event->type = nvml::kUnavailableEvents;
    seen = end + 1;
    return Status::success;
  }
  return Status::timeout;
}
