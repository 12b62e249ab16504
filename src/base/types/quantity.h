// Amounts as integers with a distinct type for each unit, and how they are written for people.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace inspan {

template <class Unit>
struct Quantity {
  std::int64_t value = 0;

  friend constexpr auto operator<=>(Quantity, Quantity) = default;
  friend constexpr Quantity operator+(Quantity a, Quantity b) { return {a.value + b.value}; }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return {a.value - b.value}; }
  friend constexpr Quantity operator*(Quantity a, std::int64_t factor) { return {a.value * factor}; }
  friend constexpr Quantity operator/(Quantity a, std::int64_t divisor) { return {a.value / divisor}; }
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
};

using Bytes = Quantity<struct ByteUnit>;
using Millicores = Quantity<struct MillicoreUnit>;
using MilliGpus = Quantity<struct MilliGpuUnit>;  // Thousandths of one GPU's time.
using Microdollars = Quantity<struct MicrodollarUnit>;

// Sizes are 1024-based everywhere.
inline constexpr Bytes kKilobyte{1024};
inline constexpr Bytes kMegabyte = kKilobyte * 1024;
inline constexpr Bytes kGigabyte = kMegabyte * 1024;
inline constexpr Bytes kTerabyte = kGigabyte * 1024;
inline constexpr Millicores kCore{1000};
inline constexpr MilliGpus kWholeGpu{1000};

constexpr double in_dollars(Microdollars money) {
  return static_cast<double>(money.value) / 1e6;
}

using Duration = std::chrono::milliseconds;
using Time = std::chrono::sys_time<Duration>;

// A range with inclusive bounds. An absent bound leaves that end open.
template <class T>
struct Range {
  std::optional<T> min;
  std::optional<T> max;

  bool contains(const T& value) const { return (!min || *min <= value) && (!max || value <= *max); }
  friend auto operator<=>(const Range&, const Range&) = default;
};

std::string to_text(Bytes size);          // 300KB, 412MB, 1.37GB, 8GB
std::string to_text(Millicores cores);    // 2, 0.25
std::string to_text(MilliGpus gpus);      // 2, 0.25
std::string to_text(Microdollars money);  // $0.0281, $3.20, $120
std::string to_text(Duration duration);   // 40ms, 1.5s, 90s as 1m30s, 2d3h
inline std::string to_text(int count) {
  return std::to_string(count);
}

// Formats a range as 8GB, 8GB.., ..8GB or 8GB..16GB.
template <class T>
std::string to_text(const Range<T>& range) {
  if (range.min && range.min == range.max) return to_text(*range.min);
  return (range.min ? to_text(*range.min) : "") + ".." + (range.max ? to_text(*range.max) : "");
}

}  // namespace inspan
