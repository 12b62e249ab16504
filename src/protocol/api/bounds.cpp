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

constexpr Bytes kMostMemory = kTerabyte * 1024;
constexpr Bytes kMostBytes = kMostMemory * 64;  // A shared file system can be larger than any memory.
constexpr Millicores kMostCpus = kCore * 1'000'000;
constexpr Microdollars kHighestPrice{1'000'000'000'000};
constexpr Duration kLongestSpan = std::chrono::years(20);
constexpr Time kLatestTime(std::chrono::years(8000));
constexpr std::int64_t kHighestId = std::int64_t{1} << 52;
constexpr std::size_t kLongestCause = 512;
constexpr std::size_t kLongestName = 256;  // No name or id is longer, so truncation never changes one.
constexpr std::size_t kMostItems = 4096;
constexpr std::size_t kMostNumbers = 1 << 16;  // A list of numbers may name every port.
constexpr std::string_view kCutMark = "...";

template <class T>
using FieldsOf = boost::describe::describe_members<T, boost::describe::mod_public>;

// Shortens the text to `max_length` bytes, ellipsis included, without splitting a UTF-8 character.
void cut(std::string& text, std::size_t longest) {
  if (text.size() <= longest) return;
  std::size_t end = longest - kCutMark.size();
  const auto is_inside_character = [&] { return (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80; };
  for (int steps = 0; steps < 3 && is_inside_character(); ++steps) --end;
  text.resize(end);
  text += kCutMark;
}

template <class T>
void cut(std::vector<T>& items, std::size_t most) {
  if (items.size() > most) items.erase(items.begin() + static_cast<std::ptrdiff_t>(most), items.end());
}

bool can_be_measured(const Level& level) {
  return level.peak >= 0 && level.peak <= kMostMemory.value && level.mean >= 0 &&
         level.mean <= static_cast<double>(kMostMemory.value);
}

// Lists of these types are never truncated, since the server must get every item.
template <class T>
constexpr bool kIsKeptWhole =
    std::is_same_v<T, AttemptReport> || std::is_same_v<T, AttemptOrigin> || std::is_same_v<T, SampleBatch>;

// A visitor that brings every field of a message within its bounds, recursively and by the field's type.
class Fitter {
 public:
  // Each halving halves the permitted length of texts and lists, down to a floor.
  explicit Fitter(int halvings)
      : longest_text_(std::max(kLongestText >> halvings, kLongestName)),
        longest_texts_(kLongestNotices >> halvings),
        most_items_(std::max<std::size_t>(kMostItems >> halvings, 1)) {}

  void fit(std::string& text) const { cut(text, longest_text_); }
  static void fit(double& number) { number = std::isfinite(number) ? number : 0; }
  static void fit(Duration& span) { span = std::clamp(span, Duration(), kLongestSpan); }
  static void fit(Time& time) { time = std::clamp(time, Time(), kLatestTime); }
  static void fit(Bytes& size) { size = std::clamp(size, Bytes{}, kMostBytes); }
  static void fit(Millicores& cpus) { cpus = std::clamp(cpus, Millicores{}, kMostCpus); }
  static void fit(MilliGpus& part) { part = std::clamp(part, MilliGpus{}, kWholeGpu * kMostGpusOnNode); }
  static void fit(Microdollars& price) { price = std::clamp(price, Microdollars{}, kHighestPrice); }

  template <class T>
  void fit(std::optional<T>& item) const {
    if constexpr (std::is_same_v<T, Level>) {
      if (item && !can_be_measured(*item)) item.reset();
    }
    if (item) fit(*item);
  }

  template <class T>
  void fit(std::vector<T>& items) const {
    if constexpr (std::is_arithmetic_v<T>) {
      cut(items, kMostNumbers);
    } else if constexpr (!kIsKeptWhole<T>) {
      cut(items, most_of<T>());
    }
    for (T& item : items) fit(item);
  }

  // Drops texts from the end until their total length fits, and then adds one that says how many were left out.
  void fit(std::vector<std::string>& texts) const {
    constexpr std::size_t kRoomForCount = 32;
    std::size_t size = 0;
    for (std::string& text : texts) {
      fit(text);
      size += text.size() + 1;
    }
    if (size <= longest_texts_ + kRoomForCount) return;
    const std::size_t count = texts.size();
    for (; size > longest_texts_; texts.pop_back()) size -= texts.back().size() + 1;
    texts.push_back(fmt::format("and {} more", count - texts.size()));
  }

  // Merges neighbouring samples until they are few enough, which preserves the means and the peaks.
  void fit(std::vector<Sample>& samples) const {
    for (Sample& sample : samples) fit(sample);
    while (samples.size() > most_items_) {
      std::vector<Sample> fewer;
      for (std::size_t i = 0; i < samples.size(); ++i)
        i % 2 == 0 ? fewer.push_back(samples[i]) : absorb(fewer.back(), samples[i]);
      samples = std::move(fewer);
      for (Sample& sample : samples) fit(sample);
    }
  }

  template <class T>
  void fit(std::map<std::string, T>& items) const {
    std::erase_if(items, [](const auto& item) { return item.first.size() > kLongestCause; });
    while (items.size() > std::max(most_items_, kMostGpusOnNode)) items.erase(std::prev(items.end()));
    for (auto& [key, item] : items) fit(item);
  }

  template <class T>
  void fit([[maybe_unused]] T& item) const {
    if constexpr (!std::is_arithmetic_v<T> && !std::is_enum_v<T>) {
      boost::mp11::mp_for_each<FieldsOf<T>>([&]<class Field>(Field /*unused*/) { fit(item.*Field::pointer); });
      refine(item);
    }
  }

 private:
  template <class T>
  std::size_t most_of() const {
    if constexpr (std::is_same_v<T, Outsider>) return std::min(kMostOutsiders, most_items_);
    // One extra GPU is kept, so that `refine` can report the excess.
    if constexpr (std::is_same_v<T, Gpu>) return kMostGpusOnNode + 1;
    constexpr bool kIsOnePerGpu = std::is_same_v<T, GpuLink> || std::is_same_v<T, GpuSample> ||
                                  std::is_same_v<T, GpuCondition> || std::is_same_v<T, GpuGauges> ||
                                  std::is_same_v<T, DeviceGrant>;
    return kIsOnePerGpu ? kMostGpusOnNode : std::max<std::size_t>(most_items_, 16);
  }

  // The `refine` overloads apply the rules that do not follow from a field's type alone.
  template <class T>
  static void refine(T& /*unused*/) {}
  static void refine(GpuFault& fault) { cut(fault.cause, kLongestCause); }
  static void refine(GpuOutage& outage) { cut(outage.cause, kLongestCause); }
  static void refine(ResetProgress& reset) { reset.id = std::clamp<std::int64_t>(reset.id, 0, kHighestId); }

  static void refine(Outsider& outsider) {
    cut(outsider.name, kLongestName);
    cut(outsider.owner, kLongestName);
    outsider.memory = std::min(outsider.memory, kMostMemory);
  }

  static void refine(DeviceGrant& device) {
    device.compute = std::min(device.compute, kWholeGpu);
    device.part = std::min(device.part, kWholeGpu);
  }

  void refine(Hardware& hardware) const {
    const auto tell = [&](const std::string& problem) { hardware.problems.insert(hardware.problems.begin(), problem); };
    hardware.cpus = std::max(hardware.cpus, Millicores{1});
    hardware.memory = std::clamp(hardware.memory, Bytes{1}, kMostMemory);
    if (!net::is_ip_address(hardware.address)) {
      tell("it has no IP address at which other nodes could reach it");
      hardware.address = "127.0.0.1";
    }
    if (hardware.gpus.size() > kMostGpusOnNode) tell(fmt::format("only {} of its GPUs are offered", kMostGpusOnNode));
    cut(hardware.gpus, kMostGpusOnNode);
    std::set<std::string> uuids;
    std::erase_if(hardware.gpus, [&](const Gpu& gpu) {
      const bool is_sound = !gpu.uuid.empty() && gpu.memory > Bytes{} && gpu.total_memory() <= kMostMemory &&
                            uuids.insert(gpu.uuid).second;
      if (!is_sound)
        tell(
            fmt::format("GPU {} is not offered, since its driver gives it no memory or no UUID of its own", gpu.index));
      return !is_sound;
    });
    if (const int blocks = hardware.blocks.value_or(1);
        blocks < 1 || blocks > 1'000'000 || std::ssize(hardware.gpus) % blocks != 0) {
      tell(fmt::format("grants are not rounded, since {} blocks do not divide its {}", blocks,
                       counted(std::ssize(hardware.gpus), "GPU")));
      hardware.blocks.reset();
    }
    fit(hardware.problems);
  }

  std::size_t longest_text_;
  std::size_t longest_texts_;  // The limit on all the texts of one list together.
  std::size_t most_items_;
};

}  // namespace

void fit_to_bounds(FromAgent& message) {
  Fitter(0).fit(message);
}

std::string encode_within_bounds(FromAgent message) {
  constexpr int kMostHalvings = 12;
  for (int halvings = 0;; halvings += 2) {
    Fitter(halvings).fit(message);
    std::string encoded = json::encode(message);
    if (std::ssize(encoded) <= net::kMaxMessageSize.value || halvings == kMostHalvings) return encoded;
  }
}

int count_parts(const FromAgent& message) {
  int parts = 0;
  boost::mp11::mp_for_each<FieldsOf<FromAgent>>([&]<class Field>(Field /*unused*/) {
    if constexpr (requires { (message.*Field::pointer).has_value(); }) parts += (message.*Field::pointer) ? 1 : 0;
  });
  return parts;
}

bool can_exist(const Hardware& hardware) {
  return hardware.cpus > Millicores{} && hardware.cpus <= kMostCpus && hardware.memory > Bytes{} &&
         hardware.memory <= kMostMemory && net::is_ip_address(hardware.address);
}

}  // namespace inspan::api
