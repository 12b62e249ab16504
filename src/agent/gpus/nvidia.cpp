// The `Vendor` for NVIDIA's GPUs, which measures them and checks their health through NVML.
#include <algorithm>
#include <climits>

#include "agent/gpus/activity.h"
#include "agent/gpus/cards.h"
#include "base/os/system.h"

namespace inspan::gpus {
namespace {

// Returns the items of an NVML call that fills an array. Such a call reports the size that it needs when the array is
// too small, and is then repeated with a larger one.
template <class Item, class Call>
tl::expected<std::vector<Item>, nvml::Status> query_list(Call call) {
  constexpr unsigned kMaxItems = 100'000;
  std::vector<Item> items(128);
  for (int tries = 0;; ++tries) {
    auto count = static_cast<unsigned>(items.size());
    const nvml::Status status = call(items.data(), &count);
    if (!ok(status) && (status != nvml::Status::insufficient_size || tries == 3 || count > kMaxItems))
      return tl::unexpected(status);
    items.resize(ok(status) ? std::min<std::size_t>(count, items.size()) : std::max<std::size_t>(count, 128) * 2);
    if (ok(status)) return items;
  }
}

Throttle throttle_of(unsigned long long reasons) {
  if ((reasons & nvml::kThermalReasons) != 0) return Throttle::thermal;
  if ((reasons & nvml::kHardwareReasons) != 0) return Throttle::hardware;
  return (reasons & nvml::kPowerCapReasons) != 0 ? Throttle::power : Throttle::none;
}

Recovery recovery_of(nvml::RecoveryAction action) {
  switch (action) {
    case nvml::RecoveryAction::none:
      return Recovery::none;
    case nvml::RecoveryAction::reset:
      return Recovery::reset;
    case nvml::RecoveryAction::reboot:
      return Recovery::reboot;
    default:
      return Recovery::drain;
  }
}

class Nvidia final : public Vendor {
 public:
  Nvidia(std::unique_ptr<Nvml> driver, const std::vector<Gpu>& gpus) : nvml_(std::move(driver)) {
    for (const Gpu& gpu : gpus) {
      meters_.try_emplace(gpu.uuid, *nvml_, card_handle(gpu),
                          gpu.mig ? std::optional(gpu.mig->gpu_instance) : std::nullopt);
      events_[card_of(gpu)] = nullptr;
    }
  }

  ~Nvidia() override {
    for (const auto& [card, events] : events_) {
      if (events != nullptr) nvml_->nvmlEventSetFree(events);
    }
  }

  Nvidia(const Nvidia&) = delete;
  Nvidia& operator=(const Nvidia&) = delete;

  Reading read(const Gpu& gpu) const override {
    Reading reading{.activity = meters_.at(gpu.uuid).measure()};
    if (nvml::Utilization busy{}; ok(nvml_->nvmlDeviceGetUtilizationRates(handle_of(gpu), &busy)) && busy.gpu <= 100) {
      reading.utilization_percent = static_cast<int>(busy.gpu);
      if (busy.memory <= 100) reading.memory_busy_percent = static_cast<int>(busy.memory);
    }
    if (const Result<MemoryInfo> memory = memory_of(*nvml_, handle_of(gpu))) reading.memory_used = memory->used;
    const nvml::Device card = card_handle(gpu);
    if (unsigned long long reasons = 0; ok(nvml_->nvmlDeviceGetCurrentClocksEventReasons(card, &reasons)))
      reading.activity.throttle = throttle_of(reasons);
    if (unsigned heat = 0; ok(nvml_->nvmlDeviceGetTemperature(card, nvml::Sensor::gpu, &heat)) && heat < 200)
      reading.temperature_celsius = static_cast<int>(heat);
    // The driver does not say how a card's power is divided among its MIG instances.
    if (gpu.mig) return reading;
    if (unsigned power = 0; ok(nvml_->nvmlDeviceGetPowerUsage(card, &power)) && power <= kMaxMilliwatts)
      reading.activity.power_milliwatts = power;
    if (unsigned long long energy = 0;
        ok(nvml_->nvmlDeviceGetTotalEnergyConsumption(card, &energy)) && energy <= kMaxMillijoules)
      reading.energy_millijoules = static_cast<std::int64_t>(energy);
    return reading;
  }

  // A process that does both graphics and compute is in both of NVML's lists, with all its memory in each.
  std::optional<std::vector<Process>> processes(const Gpu& gpu) const override {
    std::map<int, Process> all;
    for (const bool graphics : {true, false}) {
      const auto& query =
          graphics ? nvml_->nvmlDeviceGetGraphicsRunningProcesses_v3 : nvml_->nvmlDeviceGetComputeRunningProcesses_v3;
      const auto listed = query_list<nvml::Process>(
          [&](nvml::Process* items, unsigned* count) { return query(handle_of(gpu), count, items); });
      if (!listed && !graphics) return std::nullopt;
      for (const nvml::Process& each : listed.value_or(std::vector<nvml::Process>())) {
        const auto pid = static_cast<int>(each.pid);
        if (pid <= 0) continue;
        Process& process = all[pid] = {.pid = pid, .graphics = graphics};
        if (each.memory <= kMaxMemory) process.memory = Bytes{static_cast<std::int64_t>(each.memory)};
      }
    }
    std::vector<Process> processes;
    processes.reserve(all.size());
    for (const auto& [pid, process] : all) processes.push_back(process);
    return processes;
  }

  std::optional<std::map<int, int>> utilization_by_process(const Gpu& gpu) const override {
    const std::chrono::microseconds since = (os::now() - std::chrono::seconds(1)).time_since_epoch();
    const auto samples = query_list<nvml::ProcessSample>([&](nvml::ProcessSample* items, unsigned* count) {
      return nvml_->nvmlDeviceGetProcessUtilization(handle_of(gpu), items, count, since.count());
    });
    std::map<int, int> percents;
    if (!samples) return samples.error() == nvml::Status::not_found ? std::optional(percents) : std::nullopt;
    std::map<int, int> counts;
    for (const nvml::ProcessSample& sample : *samples) {
      percents[static_cast<int>(sample.pid)] += static_cast<int>(std::min(sample.gpu, 100U));
      ++counts[static_cast<int>(sample.pid)];
    }
    for (auto& [pid, percent] : percents) percent /= counts[pid];
    return percents;
  }

  Vitals vitals(const Gpu& gpu) const override {
    const nvml::Device card = card_handle(gpu);
    nvml::Memory memory{};
    const nvml::Status presence = nvml_->nvmlDeviceGetMemoryInfo(card, &memory);
    Vitals vitals{.lost = presence == nvml::Status::gpu_is_lost};
    if (unsigned long long count = 0; ok(nvml_->nvmlDeviceGetTotalEccErrors(card, nvml::MemoryErrorType::uncorrected,
                                                                            nvml::EccCounterType::since_load, &count)))
      vitals.uncorrected_errors = static_cast<std::int64_t>(count);
    std::array<unsigned, 4> rows{};  // The figures are the corrected, uncorrected, pending and failed rows.
    const nvml::Status has_rows = nvml_->nvmlDeviceGetRemappedRows(card, rows.data(), &rows[1], &rows[2], &rows[3]);
    vitals.out_of_spare_rows = ok(has_rows) && rows[3] != 0;
    if (nvml::FieldValue action{.field = nvml::kRecoveryActionField};
        ok(nvml_->nvmlDeviceGetFieldValues(card, 1, &action)) && ok(action.status))
      vitals.recovery = recovery_of(static_cast<nvml::RecoveryAction>(static_cast<unsigned>(action.value)));
    if (presence == nvml::Status::reset_required || has_rows == nvml::Status::reset_required)
      vitals.recovery = Recovery::reset;
    if (auto mode = nvml::ComputeMode::shared; ok(nvml_->nvmlDeviceGetComputeMode(handle_of(gpu), &mode))) {
      if (mode == nvml::ComputeMode::exclusive_process) vitals.compute_mode = ComputeMode::exclusive;
      if (mode == nvml::ComputeMode::prohibited) vitals.compute_mode = ComputeMode::prohibited;
    }
    return vitals;
  }

  Result<std::vector<Xid>> take_xids(const Gpu& gpu) const override {
    constexpr int kMaxEventsAtOnce = 1000;
    nvml::EventSet& events = events_.at(card_of(gpu));
    if (events == nullptr) INSPAN_CHECK(register_events(card_handle(gpu), events));
    std::vector<Xid> xids;
    nvml::Event event{};
    for (int taken = 0; taken < kMaxEventsAtOnce && ok(nvml_->nvmlEventSetWait_v2(events, &event, 0)); ++taken) {
      if (event.type == nvml::kUnavailableEvents) xids.push_back({card_of(gpu), kUnavailableXid});
      if (event.type != nvml::kXidEvents || event.xid > INT_MAX) continue;
      Xid& xid = xids.emplace_back(Xid{card_of(gpu), static_cast<int>(event.xid)});
      if (event.gpu_instance != nvml::kNoInstance) xid.gpu_instance = static_cast<int>(event.gpu_instance);
    }
    return xids;
  }

 private:
  static constexpr unsigned kMaxMilliwatts = 20'000'000;
  static constexpr unsigned long long kMaxMillijoules = 1ULL << 53U;

  // Creates an event set for the card's Xids. It also registers for "GPU unavailable" events, but only if the driver
  // has them, since one unsupported kind would make the whole call fail.
  Result<> register_events(nvml::Device card, nvml::EventSet& events) const {
    unsigned long long supported = 0;
    nvml_->nvmlDeviceGetSupportedEventTypes(card, &supported);
    nvml::EventSet made = nullptr;
    INSPAN_CHECK(nvml_->check(nvml_->nvmlEventSetCreate(&made)));
    const nvml::Status status =
        nvml_->nvmlDeviceRegisterEvents(card, nvml::kXidEvents | (supported & nvml::kUnavailableEvents), made);
    if (ok(status)) events = made;
    if (!ok(status)) nvml_->nvmlEventSetFree(made);
    return nvml_->check(status);
  }

  nvml::Device handle_of(const Gpu& gpu) const { return nvml_->handles.at(gpu.uuid); }
  nvml::Device card_handle(const Gpu& gpu) const { return nvml_->handles.at(card_of(gpu)); }

  std::unique_ptr<Nvml> nvml_;
  // The constructor makes every entry of these two maps. After that, only the thread that polls a card touches its
  // entries.
  mutable std::map<std::string, ActivityMeter> meters_;   // The key is the GPU's UUID.
  mutable std::map<std::string, nvml::EventSet> events_;  // The key is the card's UUID.
};

}  // namespace

std::unique_ptr<Vendor> find_nvidia(const std::string& root, DriverInventory& found,
                                    const SkippedCards& skipped_cards) {
  Result<std::unique_ptr<Nvml>> driver = Nvml::start();
  if (!driver) found.driver_failure = driver.error().message;
  if (driver && *driver) add_cards(**driver, root, found, skipped_cards);
  if (found.driver_failure) found.problems.push_back(*found.driver_failure);
  if (!driver || !*driver) return nullptr;
  return std::make_unique<Nvidia>(std::move(*driver), found.gpus);
}

}  // namespace inspan::gpus
