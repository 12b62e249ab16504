#include "protocol/api/bounds.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <type_traits>
#include <vector>

#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>

#include "base/json/codec.h"
#include "base/net/address.h"
#include "base/net/link.h"
#include "base/text/text.h"

namespace inspan::api {
namespace {

constexpr Bytes kMaxMemory = kTerabyte * 1024;
constexpr Bytes kMaxBytes = kMaxMemory * 64;  // A shared file system can be larger than any memory.
constexpr Millicores kMaxCpus = kCore * 1'000'000;
constexpr Microdollars kMaxPrice{1'000'000'000'000};
constexpr Duration kMaxSpan = std::chrono::years(20);
constexpr Time kMaxTime(std::chrono::years(8000));
constexpr std::int64_t kMaxId = std::int64_t{1} << 52;
constexpr std::size_t kMaxCauseLength = 512;
constexpr std::size_t kMaxNameLength = 256;  // No name or id is longer, so truncation never changes one.
constexpr std::size_t kMaxItems = 4096;
constexpr std::size_t kMaxNumbers = 1 << 16;  // A list of numbers may name every port.
constexpr std::string_view kEllipsis = "...";

template <class T>
using FieldsOf = boost::describe::describe_members<T, boost::describe::mod_public>;

// Shortens the text to `max_length` bytes, ellipsis included, without splitting a UTF-8 character.
void truncate_to(std::string& text, std::size_t max_length) {
  if (text.size() <= max_length) return;
  std::size_t end = max_length - kEllipsis.size();
  const auto is_inside_character = [&] { return (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80; };
  for (int steps = 0; steps < 3 && is_inside_character(); ++steps) --end;
  text.resize(end);
  text += kEllipsis;
}

template <class T>
void truncate_to(std::vector<T>& items, std::size_t max_count) {
  if (items.size() > max_count) items.erase(items.begin() + static_cast<std::ptrdiff_t>(max_count), items.end());
}

bool can_be_measured(const Measurement& level) {
  return level.peak >= 0 && level.peak <= kMaxMemory.value && level.mean >= 0 &&
         level.mean <= static_cast<double>(kMaxMemory.value);
}

template <class T>
constexpr bool kIsNumber = std::is_arithmetic_v<T> || std::is_same_v<T, RunId>;

// Lists of these types are never truncated, since the server must get every item.
template <class T>
constexpr bool kIsKeptWhole =
    std::is_same_v<T, AttemptReport> || std::is_same_v<T, AttemptOrigin> || std::is_same_v<T, SampleBatch>;

// A visitor that brings every field of a message within its bounds, recursively and by the field's type.
class Clamper {
 public:
  // Each halving halves the permitted length of texts and lists, down to a floor.
  explicit Clamper(int halvings)
      : max_text_length_(std::max(kMaxTextLength >> halvings, kMaxNameLength)),
        max_total_length_(kMaxNoticesLength >> halvings),
        max_items_(std::max<std::size_t>(kMaxItems >> halvings, 1)) {}

  void clamp_value(std::string& text) const { truncate_to(text, max_text_length_); }
  static void clamp_value(double& number) { number = std::isfinite(number) ? number : 0; }
  static void clamp_value(Duration& span) { span = std::clamp(span, Duration(), kMaxSpan); }
  static void clamp_value(Time& time) { time = std::clamp(time, Time(), kMaxTime); }
  static void clamp_value(Bytes& size) { size = std::clamp(size, Bytes{}, kMaxBytes); }
  static void clamp_value(Millicores& cpus) { cpus = std::clamp(cpus, Millicores{}, kMaxCpus); }
  static void clamp_value(MilliGpus& part) { part = std::clamp(part, MilliGpus{}, kWholeGpu * kMaxGpusPerNode); }
  static void clamp_value(Microdollars& price) { price = std::clamp(price, Microdollars{}, kMaxPrice); }

  template <class T>
  void clamp_value(std::optional<T>& item) const {
    if constexpr (std::is_same_v<T, Measurement>) {
      if (item && !can_be_measured(*item)) item.reset();
    }
    if (item) clamp_value(*item);
  }

  template <class T>
  void clamp_value(std::vector<T>& items) const {
    if constexpr (kIsNumber<T>) {
      truncate_to(items, kMaxNumbers);
    } else if constexpr (!kIsKeptWhole<T>) {
      truncate_to(items, max_count_of<T>());
    }
    for (T& item : items) clamp_value(item);
  }

  // Drops texts from the end until their total length fits, and then adds one that says how many were left out.
  void clamp_value(std::vector<std::string>& texts) const {
    constexpr std::size_t kRoomForCount = 32;
    std::size_t size = 0;
    for (std::string& text : texts) {
      clamp_value(text);
      size += text.size() + 1;
    }
    if (size <= max_total_length_ + kRoomForCount) return;
    const std::size_t count = texts.size();
    for (; size > max_total_length_; texts.pop_back()) size -= texts.back().size() + 1;
    texts.push_back(fmt::format("and {} more", count - texts.size()));
  }

  // Merges neighbouring samples until they are few enough, which preserves the means and the peaks.
  void clamp_value(std::vector<Sample>& samples) const {
    for (Sample& sample : samples) clamp_value(sample);
    while (samples.size() > max_items_) {
      std::vector<Sample> fewer;
      for (std::size_t i = 0; i < samples.size(); ++i)
        i % 2 == 0 ? fewer.push_back(samples[i]) : merge_into(fewer.back(), samples[i]);
      samples = std::move(fewer);
      for (Sample& sample : samples) clamp_value(sample);
    }
  }

  template <class T>
  void clamp_value(std::map<std::string, T>& items) const {
    std::erase_if(items, [](const auto& item) { return item.first.size() > kMaxCauseLength; });
    while (items.size() > std::max(max_items_, kMaxGpusPerNode)) items.erase(std::prev(items.end()));
    for (auto& [key, item] : items) clamp_value(item);
  }

  template <class T>
  void clamp_value([[maybe_unused]] T& item) const {
    if constexpr (!kIsNumber<T> && !std::is_enum_v<T>) {
      boost::mp11::mp_for_each<FieldsOf<T>>([&]<class Field>(Field /*unused*/) { clamp_value(item.*Field::pointer); });
      refine(item);
    }
  }

 private:
  template <class T>
  std::size_t max_count_of() const {
    if constexpr (std::is_same_v<T, ForeignProcess>) return std::min(kMaxForeignProcesses, max_items_);
    // One extra GPU is kept, so that `refine` can report the excess.
    if constexpr (std::is_same_v<T, Gpu>) return kMaxGpusPerNode + 1;
    constexpr bool kIsOnePerGpu = std::is_same_v<T, GpuLink> || std::is_same_v<T, GpuSample> ||
                                  std::is_same_v<T, GpuCondition> || std::is_same_v<T, GpuGauges> ||
                                  std::is_same_v<T, DeviceGrant>;
    return kIsOnePerGpu ? kMaxGpusPerNode : std::max<std::size_t>(max_items_, 16);
  }

  // The `refine` overloads apply the rules that do not follow from a field's type alone.
  template <class T>
  static void refine(T& /*unused*/) {}
  static void refine(GpuFault& fault) { truncate_to(fault.cause, kMaxCauseLength); }
  static void refine(GpuOutage& outage) { truncate_to(outage.cause, kMaxCauseLength); }
  static void refine(ResetProgress& reset) { reset.id = std::clamp<std::int64_t>(reset.id, 0, kMaxId); }

  static void refine(ForeignProcess& outsider) {
    truncate_to(outsider.name, kMaxNameLength);
    truncate_to(outsider.owner, kMaxNameLength);
    outsider.memory = std::min(outsider.memory, kMaxMemory);
  }

  static void refine(DeviceGrant& device) {
    device.compute = std::min(device.compute, kWholeGpu);
    device.part = std::min(device.part, kWholeGpu);
  }

  void refine(Hardware& hardware) const {
    const auto add_problem = [&](const std::string& problem) {
      hardware.problems.insert(hardware.problems.begin(), problem);
    };
    hardware.cpus = std::max(hardware.cpus, Millicores{1});
    hardware.memory = std::clamp(hardware.memory, Bytes{1}, kMaxMemory);
    if (!net::is_ip_address(hardware.address)) {
      add_problem("it has no IP address at which other nodes could reach it");
      hardware.address = "127.0.0.1";
    }
    if (hardware.gpus.size() > kMaxGpusPerNode)
      add_problem(fmt::format("only {} of its GPUs are offered", kMaxGpusPerNode));
    truncate_to(hardware.gpus, kMaxGpusPerNode);
    std::set<std::string> uuids;
    std::erase_if(hardware.gpus, [&](const Gpu& gpu) {
      const bool is_valid = !gpu.uuid.empty() && gpu.memory > Bytes{} && gpu.total_memory() <= kMaxMemory &&
                            uuids.insert(gpu.uuid).second;
      if (!is_valid)
        add_problem(
            fmt::format("GPU {} is not offered, since its driver gives it no memory or no UUID of its own", gpu.index));
      return !is_valid;
    });
    if (const int blocks = hardware.blocks.value_or(1);
        blocks < 1 || blocks > 1'000'000 || std::ssize(hardware.gpus) % blocks != 0) {
      add_problem(fmt::format("grants are not rounded, since {} blocks do not divide its {}", blocks,
                              counted(std::ssize(hardware.gpus), "GPU")));
      hardware.blocks.reset();
    }
    clamp_value(hardware.problems);
  }

  std::size_t max_text_length_;
  std::size_t max_total_length_;  // The limit on all the texts of one list together.
  std::size_t max_items_;
};

}  // namespace

void clamp_to_bounds(FromAgent& message) {
  Clamper(0).clamp_value(message);
}

std::string encode_within_bounds(FromAgent message) {
  constexpr int kMaxHalvings = 12;
  for (int halvings = 0;; halvings += 2) {
    Clamper(halvings).clamp_value(message);
    std::string encoded = json::encode(message);
    if (std::ssize(encoded) <= net::kMaxMessageSize.value || halvings == kMaxHalvings) return encoded;
  }
}

int count_parts(const FromAgent& message) {
  int parts = 0;
  boost::mp11::mp_for_each<FieldsOf<FromAgent>>([&]<class Field>(Field /*unused*/) {
    if constexpr (requires { (message.*Field::pointer).has_value(); }) parts += (message.*Field::pointer) ? 1 : 0;
  });
  return parts;
}

bool is_valid_hardware(const Hardware& hardware) {
  return hardware.cpus > Millicores{} && hardware.cpus <= kMaxCpus && hardware.memory > Bytes{} &&
         hardware.memory <= kMaxMemory && net::is_ip_address(hardware.address);
}

}  // namespace inspan::api
