// The interface to one vendor's GPU driver, and the types that it returns. A figure that the driver does not report is
// absent.
//
// Any call here can block for ever on a broken GPU, so only the agent's helper process makes these calls.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/condition.h"
#include "core/model/hardware.h"

namespace inspan::gpus {

// A measurement of how much one GPU is used.
struct Reading {
  std::optional<int> utilization_percent;
  std::optional<Bytes> memory_used;  // The memory in use, without what the driver reserves for itself.
  std::optional<int> memory_busy_percent;
  GpuActivity activity;
  std::optional<int> temperature_celsius;
  std::optional<std::int64_t> energy_millijoules;
};
INSPAN_FIELDS(Reading, utilization_percent, memory_used, memory_busy_percent, activity, temperature_celsius,
              energy_millijoules)

// A process that the driver lists on a GPU.
struct Process {
  int pid = 0;
  std::optional<Bytes> memory;
  bool graphics = false;  // The process uses the GPU only for graphics.
};
INSPAN_FIELDS(Process, pid, memory, graphics)

// The recovery action that the driver asks for before a GPU is used again. `drain` stands for any action that lets the
// GPU's jobs finish first.
enum class Recovery : std::uint8_t { unknown, none, drain, reset, reboot };
INSPAN_VALUES(Recovery, unknown, none, drain, reset, reboot)

enum class ComputeMode : std::uint8_t { shared, exclusive, prohibited };
INSPAN_VALUES(ComputeMode, shared, exclusive, prohibited)

// The driver's figures on one GPU's health.
struct Vitals {
  // The GPU has fallen off the bus.
  bool lost = false;
  // The count of uncorrected ECC errors.
  std::optional<std::int64_t> uncorrected_errors;
  // Row remapping has failed, so bad memory can no longer be replaced.
  bool out_of_spare_rows = false;
  Recovery recovery = Recovery::unknown;  // Older drivers report no recovery action.
  ComputeMode compute_mode = ComputeMode::shared;
};
INSPAN_FIELDS(Vitals, lost, uncorrected_errors, out_of_spare_rows, recovery, compute_mode)

// An error that NVIDIA's driver reports by its number.
struct Xid {
  std::string uuid;
  int code = 0;
  std::optional<int> gpu_instance;  // The MIG instance that the error concerns, if it concerns only one.
};
INSPAN_FIELDS(Xid, uuid, code, gpu_instance)

// This code stands for the driver's event that a GPU has become unavailable. NVIDIA has no such Xid.
inline constexpr int kUnavailableXid = -1;

// The result of discovering a node's GPUs, to which each vendor adds.
struct DriverInventory {
  std::vector<Gpu> gpus;
  std::vector<std::string> problems;  // Sentences about drivers that do not start and GPUs that are not offered.
  // The index that the next MIG instance or AMD GPU gets.
  int next_index = 0;
  std::optional<std::string> driver_failure;  // Why NVIDIA's driver, which is installed, lists no card.
  std::vector<int> unanswered;                // The indices of the NVIDIA cards that could not be identified.
  std::vector<int> dead;  // The unanswered cards that hang or are off the bus, on which no job can be making progress.
};
INSPAN_FIELDS(DriverInventory, gpus, problems, driver_failure, unanswered, dead)

// The reason why an NVIDIA card must not be queried. `SkippedCards` has such cards by their indices.
enum class SkipReason : std::uint8_t { hangs, crashes };
using SkippedCards = std::map<int, SkipReason>;

// Returns the UUID of the GPU's card, which is the GPU's own unless the GPU is a MIG instance.
inline const std::string& card_of(const Gpu& gpu) {
  return gpu.mig ? gpu.mig->card_uuid : gpu.uuid;
}

inline int card_index(const Gpu& gpu) {
  return gpu.mig ? gpu.mig->card_index : gpu.index;
}

// A vendor's driver. Different cards may be queried from different threads at the same time. For a single card, only
// `processes` may run concurrently with another call.
class Vendor {
 public:
  virtual ~Vendor() = default;

  virtual Reading read(const Gpu& gpu) const = 0;
  virtual std::optional<std::vector<Process>> processes(const Gpu& gpu) const = 0;
  virtual Vitals vitals(const Gpu& gpu) const = 0;

  // Returns each process's utilisation over the last second, in percent, by process id. A process that is not listed
  // was idle.
  virtual std::optional<std::map<int, int>> utilization_by_process(const Gpu& /*gpu*/) const { return std::nullopt; }

  // Returns the Xids of the GPU's card since the last call. Fails if the driver will not report them.
  virtual Result<std::vector<Xid>> take_xids(const Gpu& /*gpu*/) const { return {}; }
};

// Each of these functions adds one vendor's GPUs to `found`, and returns null where there is no such driver. `root` is
// put before /proc and /sys.
std::unique_ptr<Vendor> find_nvidia(const std::string& root, DriverInventory& found, const SkippedCards& skipped_cards);
std::unique_ptr<Vendor> find_amd(const std::string& root, DriverInventory& found);

}  // namespace inspan::gpus
