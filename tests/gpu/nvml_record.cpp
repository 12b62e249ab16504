// Records what NVML answers, for the GPU check. It speaks the protocol of requests.h, and has one verb:
//
//   record UUID   calls each function of INSPAN_NVML_FUNCTIONS on that card, and then on its MIG instances, and gives a
//                 JSON array of {function, device, input, status, microseconds, outputs}
//
// A structure is written as an array of its fields, in the order of nvml_api.h. A function that is added there is
// either a plain getter, which is recorded unasked, or this file does not compile until it has a `record` for it.
#include <chrono>
#include <cstring>
#include <string_view>
#include <vector>

#include <boost/pfr/core.hpp>

#include "base/json/text.h"
#include "base/os/library.h"
#include "gpu/api/nvml_api.h"
#include "requests.h"

namespace inspan::gpu_check {
namespace {

namespace nvml = gpus::nvml;
using boost::json::array;
using boost::json::value;
using nvml::Status;

template <class... Parameters>
struct Signature {
  using Type = Status(Parameters...);
};

namespace fn {
#define INSPAN_TAG(symbol, ...)                   \
  struct symbol : Signature<__VA_ARGS__> {        \
    static constexpr const char* kName = #symbol; \
  };
INSPAN_NVML_FUNCTIONS(INSPAN_TAG)
}  // namespace fn

// The check must never change a card, so only such a function is called without a `record` of its own.
template <class Function>
concept Getter = std::string_view(Function::kName).starts_with("nvmlDeviceGet");

// An output that needs no version number and is no array.
template <class T>
concept Plain = std::is_scalar_v<T> || std::is_same_v<T, nvml::Memory> || std::is_same_v<T, nvml::Utilization> ||
                std::is_same_v<T, nvml::PciInfo>;

template <class T>
value json_of(const T& item) {
  if constexpr (std::is_enum_v<T>) {
    return static_cast<unsigned>(item);
  } else if constexpr (std::is_pointer_v<T>) {
    return item != nullptr ? value("a handle") : value();
  } else if constexpr (std::is_arithmetic_v<T>) {
    return item;
  } else if constexpr (requires { std::string_view(item.data()); }) {
    return value(std::string_view(item.data(), ::strnlen(item.data(), item.size())));
  } else {
    array parts;
    const auto add = [&](const auto& part) { parts.push_back(json_of(part)); };
    if constexpr (requires { item.begin(); }) {
      for (const auto& each : item) add(each);
    } else {
      boost::pfr::for_each_field(item, add);
    }
    return parts;
  }
}

class Recorder {
 public:
  std::string record_all(const std::string& uuid) {
    if (card_ == nullptr) find_card(uuid);
    instances_.clear();
    record_device(card_, "card");
    for (int number = 0; const nvml::Device instance : std::vector(instances_))
      record_device(instance, "MIG instance " + std::to_string(number++));
    return json::compact(std::exchange(calls_, {}));
  }

 private:
  static constexpr unsigned kMaxItems = 1024;

  // Times and notes one call. Its outputs are noted by `outputs`.
  template <class Function, class... Arguments>
  bool call(Function /*tag*/, Arguments... arguments) {
    auto* const address = library_.find<typename Function::Type>(Function::kName);
    const auto began = std::chrono::steady_clock::now();
    const Status status = address != nullptr ? address(arguments...) : Status::function_not_found;
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - began;
    calls_.push_back({{"function", Function::kName},
                      {"device", device_name_},
                      {"input", nullptr},
                      {"status", json_of(status)},
                      {"microseconds", took.count()},
                      {"outputs", nullptr}});
    return status == Status::success;
  }

  void note(const char* key, value noted) { calls_.back().as_object()[key] = std::move(noted); }

  template <class... Outputs>
  void outputs(const Outputs&... each) {
    array all;
    (all.push_back(json_of(each)), ...);
    note("outputs", std::move(all));
  }

  // Calls a function whose last parameter is its one output, and whose other arguments are given.
  template <class Output, class Function, class... Inputs>
  Output get(Function function, Inputs... inputs) {
    Output output{};
    if (call(function, inputs..., &output)) outputs(output);
    return output;
  }

  void find_card(const std::string& uuid) {
    if (!call(fn::nvmlInit_v2())) throw std::runtime_error("NVML does not start: " + json::compact(calls_));
    const auto count = get<unsigned>(fn::nvmlDeviceGetCount_v2());
    for (index_ = 0; index_ < count; ++index_) {
      device_ = get<nvml::Device>(fn::nvmlDeviceGetHandleByIndex_v2(), index_);
      if (text(fn::nvmlDeviceGetUUID()) != uuid) continue;
      card_ = device_;
      events_ = get<nvml::EventSet>(fn::nvmlEventSetCreate());
      return;
    }
    throw std::runtime_error("NVML does not list that card: " + json::compact(calls_));
  }

  void record_device(nvml::Device device, std::string name) {
    device_ = device;
    device_name_ = std::move(name);
#define INSPAN_RECORD(symbol, ...) record(fn::symbol());
    INSPAN_NVML_FUNCTIONS(INSPAN_RECORD)
  }

  template <Getter Function>
  void record(Function function) {
    record_getter(function, function);
  }

  template <class Function, Plain... Outputs>
  void record_getter(Function function, Signature<nvml::Device, Outputs*...> /*shape*/) {
    [&](Outputs... each) {
      if (call(function, device_, &each...)) outputs(each...);
    }(Outputs{}...);
  }

  // One that takes the number of a link or an instance is asked until it finds the number invalid.
  template <class Function, Plain Output>
  void record_getter(Function function, Signature<nvml::Device, unsigned, Output*> /*shape*/) {
    for (unsigned number = 0; number < nvml::kMaxLinks; ++number) {
      const auto output = get<Output>(function, device_, number);
      note("input", number);
      if constexpr (std::is_same_v<Output, nvml::Device>) {
        if (output != nullptr) instances_.push_back(output);
      } else if constexpr (std::is_same_v<Output, nvml::GpuInstance>) {
        if (output != nullptr) get<nvml::GpuInstanceInfo>(fn::nvmlGpuInstanceGetInfo(), output);
      }
      const auto status = static_cast<Status>(calls_.back().at("status").to_number<unsigned>());
      if (status != Status::success && status != Status::not_found) break;
    }
  }

  template <class Function>
  void record_getter(Function function, Signature<nvml::Device, char*, unsigned> /*shape*/) {
    text(function);
  }

  template <class Function>
  std::string text(Function function) {
    std::array<char, nvml::kTextSize> output{};
    if (call(function, device_, output.data(), nvml::kTextSize)) outputs(output);
    return output.data();
  }

  template <class Function>
  void record_getter(Function function, Signature<nvml::Device, unsigned*, nvml::Process*> /*shape*/) {
    std::vector<nvml::Process> items(kMaxItems);
    if (unsigned count = kMaxItems; call(function, device_, &count, items.data())) listed(items, count);
  }

  template <class Item>
  void listed(std::vector<Item>& items, unsigned count) {
    items.resize(std::min(count, kMaxItems));
    note("outputs", json_of(items));
  }

  void record(fn::nvmlDeviceGetProcessUtilization function) {
    using namespace std::chrono_literals;
    const unsigned long long since = (std::chrono::system_clock::now() - 1s).time_since_epoch() / 1us;
    std::vector<nvml::ProcessSample> items(kMaxItems);
    if (unsigned count = kMaxItems; call(function, device_, items.data(), &count, since)) listed(items, count);
    note("input", since);
  }

  // NVML counts its starts, so one more start and a shutdown leave it running.
  void record(fn::nvmlInit_v2 function) {
    if (call(function)) call(fn::nvmlShutdown());
  }
  void record(fn::nvmlShutdown /*with the start*/) {}

  void record(fn::nvmlDeviceGetCount_v2 function) { get<unsigned>(function); }
  void record(fn::nvmlDeviceGetHandleByIndex_v2 function) { get<nvml::Device>(function, index_); }

  void record(fn::nvmlDeviceGetMemoryInfo_v2 function) {
    if (nvml::MemoryV2 memory{.version = nvml::kMemoryV2Version}; call(function, device_, &memory)) outputs(memory);
  }

  void record(fn::nvmlDeviceGetMemoryAffinity function) {
    if (unsigned long nodes = 0; call(function, device_, 1U, &nodes, nvml::kNumaNodeScope)) outputs(nodes);
  }

  void record(fn::nvmlDeviceGetTopologyCommonAncestor function) {
    const auto other = get<nvml::Device>(fn::nvmlDeviceGetHandleByIndex_v2(), index_ == 0 ? 1U : 0U);
    get<nvml::TopologyLevel>(function, device_, other != nullptr ? other : device_);
  }

  void record(fn::nvmlDeviceGetTotalEccErrors function) {
    get<unsigned long long>(function, device_, nvml::MemoryErrorType::uncorrected, nvml::EccCounterType::since_load);
  }

  void record(fn::nvmlGpuInstanceGetInfo /*with each instance that is found*/) {}

  void record(fn::nvmlEventSetCreate function) {
    if (const auto made = get<nvml::EventSet>(function)) call(fn::nvmlEventSetFree(), made);
  }
  void record(fn::nvmlEventSetFree /*with the making*/) {}

  void record(fn::nvmlDeviceRegisterEvents function) {
    if (events_ == nullptr || std::exchange(is_registered_, true)) return;
    for (const unsigned long long kind : {nvml::kXidEvents, nvml::kUnavailableEvents}) {
      call(function, card_, kind, events_);
      note("input", kind);
    }
  }

  void record(fn::nvmlEventSetWait_v2 function) {
    nvml::Event event{};
    for (unsigned taken = 0; events_ != nullptr && taken < kMaxItems && call(function, events_, &event, 0U); ++taken)
      outputs(event);
  }

  void record(fn::nvmlDeviceGetTemperature function) { get<unsigned>(function, device_, nvml::Sensor::gpu); }

  void record(fn::nvmlDeviceGetFieldValues function) {
    if (nvml::FieldValue field{.field = nvml::kRecoveryActionField}; call(function, device_, 1, &field)) outputs(field);
  }

  void record(fn::nvmlGpmSampleAlloc /*with the metrics*/) {}
  void record(fn::nvmlGpmSampleFree /*with the metrics*/) {}
  void record(fn::nvmlGpmSampleGet /*with the metrics*/) {}
  void record(fn::nvmlGpmMigSampleGet /*with the metrics*/) {}

  // The metrics are of the time since the device's last sample.
  void record(fn::nvmlGpmMetricsGet function) {
    const auto later = get<nvml::GpmSample>(fn::nvmlGpmSampleAlloc());
    if (later == nullptr) return;
    if (device_ == card_) {
      call(fn::nvmlGpmSampleGet(), card_, later);
    } else {
      call(fn::nvmlGpmMigSampleGet(), card_, get<unsigned>(fn::nvmlDeviceGetGpuInstanceId(), device_), later);
    }
    const bool sampled = calls_.back().at("status") == 0U;
    const nvml::GpmSample earlier = std::exchange(samples_[device_name_], sampled ? later : nullptr);
    using enum nvml::GpmMetricId;
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): NVML reads only the first three metrics.
    nvml::GpmQuery query{nvml::kGpmVersion, 3, earlier, later, {{{sm}, {tensor}, {memory_bandwidth}}}};
    if (earlier != nullptr && sampled && call(function, &query))
      outputs(query.metrics[0], query.metrics[1], query.metrics[2]);
    if (earlier != nullptr) call(fn::nvmlGpmSampleFree(), earlier);
    if (!sampled) call(fn::nvmlGpmSampleFree(), later);
  }

  std::map<std::string, nvml::GpmSample> samples_;  // by the device's name

  os::Library library_{"libnvidia-ml.so.1"};
  array calls_;
  unsigned index_ = 0;
  nvml::Device card_ = nullptr;
  std::vector<nvml::Device> instances_;
  nvml::Device device_ = nullptr;  // the card or an instance, whichever is being recorded
  std::string device_name_ = "card";
  nvml::EventSet events_ = nullptr;
  bool is_registered_ = false;
};

}  // namespace
}  // namespace inspan::gpu_check

int main() {
  using namespace inspan::gpu_check;
  Recorder recorder;
  serve({{"record", [&](Arguments& arguments) { return recorder.record_all(arguments.next<std::string>()); }}});
}
