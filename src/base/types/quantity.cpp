#include "base/types/quantity.h"

#include <fmt/core.h>

namespace inspan {
namespace {

// Formats a number with at most `decimals` decimals, and drops trailing zeros.
std::string trimmed(double number, int decimals) {
  std::string text = fmt::format("{:.{}f}", number, decimals);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

}  // namespace

std::string to_text(Bytes size) {
  const auto rounded = [size](Bytes unit) { return (size.value / (unit.value / 2) + 1) / 2; };
  if (size.value == 0) return "0MB";
  if (size < kKilobyte) return fmt::format("{}B", size.value);
  if (rounded(kKilobyte) < 1024) return fmt::format("{}KB", rounded(kKilobyte));
  if (rounded(kMegabyte) < 1024) return fmt::format("{}MB", rounded(kMegabyte));
  // Sizes are never shown in TB, since two decimals of a terabyte would hide ten gigabytes.
  return trimmed(static_cast<double>(size.value) / static_cast<double>(kGigabyte.value), 2) + "GB";
}

std::string to_text(Millicores cores) {
  return trimmed(static_cast<double>(cores.value) / 1000, 3);
}

std::string to_text(MilliGpus gpus) {
  return trimmed(static_cast<double>(gpus.value) / 1000, 3);
}

std::string to_text(Microdollars money) {
  const std::string text = trimmed(in_dollars(money), 4);
  return fmt::format("${}{}", text, text.size() > 2 && text[text.size() - 2] == '.' ? "0" : "");
}

std::string to_text(Duration duration) {
  const std::int64_t seconds = duration.count() / 1000;
  const auto pair = [](std::int64_t large, char large_unit, std::int64_t small, char small_unit) {
    return small == 0 ? fmt::format("{}{}", large, large_unit)
                      : fmt::format("{}{}{}{}", large, large_unit, small, small_unit);
  };
  if (duration.count() == 0) return "0s";
  if (seconds < 1) return fmt::format("{}ms", duration.count());
  if (seconds < 10) return trimmed(static_cast<double>(duration.count()) / 1000, 1) + "s";
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return pair(seconds / 60, 'm', seconds % 60, 's');
  if (seconds < 86400) return pair(seconds / 3600, 'h', seconds / 60 % 60, 'm');
  return pair(seconds / 86400, 'd', seconds / 3600 % 24, 'h');
}

}  // namespace inspan
