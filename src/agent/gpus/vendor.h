// One maker's GPUs, as its driver tells of them. A figure that the driver does not give is absent.
//
// Any call here can block for as long as a sick GPU likes, so only the agent's helper process makes them.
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

struct Reading {
  std::optional<int> utilization_percent;
  std::optional<Bytes> memory_used;  // without what the driver keeps for itself
  std::optional<int> memory_busy_percent;
  GpuActivity activity;
  std::optional<int> temperature_celsius;
  std::optional<std::int64_t> energy_millijoules;
};
INSPAN_FIELDS(Reading, utilization_percent, memory_used, memory_busy_percent, activity, temperature_celsius,
              energy_millijoules)

struct Process {
  int pid = 0;
  std::optional<Bytes> memory;
  bool graphics = false;  // and nothing else
};
INSPAN_FIELDS(Process, pid, memory, graphics)

// What the driver says must be done before a GPU is used again. `drain` is any action that lets its jobs finish first.
enum class Recovery : std::uint8_t { unknown, none, drain, reset, reboot };
INSPAN_VALUES(Recovery, unknown, none, drain, reset, reboot)

enum class ComputeMode : std::uint8_t { shared, exclusive, prohibited };
INSPAN_VALUES(ComputeMode, shared, exclusive, prohibited)

struct Vitals {
  bool lost = false;
  std::optional<std::int64_t> uncorrected_errors;
  bool out_of_spare_rows = false;
  Recovery recovery = Recovery::unknown;  // Older drivers do not say.
  ComputeMode compute_mode = ComputeMode::shared;
};
INSPAN_FIELDS(Vitals, lost, uncorrected_errors, out_of_spare_rows, recovery, compute_mode)

// An error that NVIDIA's driver reports by its number.
struct Xid {
  std::string uuid;
  int code = 0;
  std::optional<int> gpu_instance;  // The one MIG instance of the card that it concerns.
};
INSPAN_FIELDS(Xid, uuid, code, gpu_instance)

// This stands for the driver's event that a GPU has become unavailable, which is not an Xid of NVIDIA's.
inline constexpr int kUnavailableXid = -1;

struct Found {
  std::vector<Gpu> gpus;
  std::vector<std::string> problems;  // sentences about a driver that does not start or a GPU that does not answer
  int next_index = 0;
  std::optional<std::string> driver_failure;  // Why NVIDIA's driver, which is installed, lists no card.
  std::vector<int> unanswered;                // The indices of the NVIDIA cards that could not be identified.
  std::vector<int> dead;  // Those of them that hang or are off the bus, on which no job can be getting anywhere.
};
INSPAN_FIELDS(Found, gpus, problems, driver_failure, unanswered, dead)

// The NVIDIA cards that must not be asked anything, by their indices.
enum class Hazard : std::uint8_t { hangs, crashes };
using Hazards = std::map<int, Hazard>;

// The UUID of the GPU's card, which is its own unless it is a MIG instance.
inline const std::string& card_of(const Gpu& gpu) {
  return gpu.mig ? gpu.mig->card_uuid : gpu.uuid;
}

inline int card_index(const Gpu& gpu) {
  return gpu.mig ? gpu.mig->card_index : gpu.index;
}

// Different cards may be asked about at the same time. Of one card, only `processes` may be asked beside another call.
class Vendor {
 public:
  virtual ~Vendor() = default;

  virtual Reading read(const Gpu& gpu) const = 0;
  virtual std::optional<std::vector<Process>> processes(const Gpu& gpu) const = 0;
  virtual Vitals vitals(const Gpu& gpu) const = 0;

  // Percentages over the last second, by process. One that is not listed was idle.
  virtual std::optional<std::map<int, int>> utilization_by_process(const Gpu& /*gpu*/) const { return std::nullopt; }

  // The Xids of the GPU's card since the last call. Fails if the driver will not report them.
  virtual Result<std::vector<Xid>> take_xids(const Gpu& /*gpu*/) const { return {}; }
};

// Each adds to `found`, and gives null where there is no such driver. `root` is put before /proc and /sys.
std::unique_ptr<Vendor> find_nvidia(const std::string& root, Found& found, const Hazards& hazards);
std::unique_ptr<Vendor> find_amd(const std::string& root, Found& found);

}  // namespace inspan::gpus
