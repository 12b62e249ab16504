// Discovery of NVIDIA's cards and their MIG instances through NVML.
#pragma once

#include <string>
#include <vector>

#include "agent/gpus/nvml.h"
#include "agent/gpus/vendor.h"

namespace inspan::gpus {

// A driver that reports more cards or more bytes than these is taken to be wrong.
inline constexpr unsigned kMaxCards = 256;
inline constexpr unsigned long long kMaxMemory = 1ULL << 46U;

struct MemoryInfo {
  Bytes total;
  Bytes used;
  Bytes reserved;
};
Result<MemoryInfo> memory_of(const Nvml& driver, nvml::Device device);

// Makes the calls that `add_cards` would make first for this card, to learn whether the card answers.
Result<> probe_card(const Nvml& driver, unsigned index);

// Adds the cards that answer to `found`, or their instances if they are in MIG mode, and notes a problem for each other
// card. Afterwards `driver.handles` has each added GPU, and the card of each MIG instance.
void add_cards(Nvml& driver, const std::string& root, DriverInventory& found, const SkippedCards& skipped_cards);

}  // namespace inspan::gpus
