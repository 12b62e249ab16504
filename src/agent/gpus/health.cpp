#include "agent/gpus/health.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

namespace inspan::gpus {
namespace {

using namespace std::chrono_literals;

// A rise in the count of ECC errors and the Xid that says how bad they are arrive separately, in either order.
constexpr Duration kXidFollowsWithin = 2s;
constexpr Duration kCountFollowsWithin = 1min;

struct Known {
  int code;
  Gravity gravity;
  const char* meaning;
};

// An Xid is fatal here only if NVIDIA's catalog asks for a reset and no program can bring it about. After any other
// Xid, the driver's recovery action decides whether the GPU stays in service.
constexpr std::array kKnown{
    Known{kUnavailableXid, Gravity::fatal, "the driver reports that it is unavailable"},
    Known{13, Gravity::program, "an exception in a kernel"},
    Known{31, Gravity::program, "an access to an invalid address"},
    Known{43, Gravity::program, "a program was stopped for an error"},
    Known{45, Gravity::harmless, "a program was cleared away"},
    Known{46, Gravity::fatal, "it has stopped working"},
    Known{48, Gravity::fatal, "an uncorrectable memory error"},
    Known{62, Gravity::fatal, "its microcontroller has halted"},
    Known{63, Gravity::harmless, "bad memory will be replaced at its next reset"},
    Known{64, Gravity::fatal, "bad memory could not be replaced"},
    Known{74, Gravity::fatal, "an NVLink error"},
    Known{79, Gravity::fatal, "it has fallen off the bus"},
    Known{92, Gravity::harmless, "many corrected memory errors"},
    Known{94, Gravity::contained, "a memory error that was contained"},
    Known{95, Gravity::fatal, "a memory error that was not contained"},
    Known{109, Gravity::suspect, "it could not switch between programs"},
    Known{110, Gravity::fatal, "a security fault"},
    Known{119, Gravity::fatal, "its firmware does not answer"},
    Known{120, Gravity::fatal, "an error in its firmware"},
    Known{136, Gravity::fatal, "an NVLink could not be brought up"},
    Known{140, Gravity::fatal, "a memory error that it could not recover from"},
    Known{143, Gravity::fatal, "it could not be initialised"},
    Known{144, Gravity::contained, "an NVLink error"},
    Known{145, Gravity::contained, "an NVLink error"},
    Known{146, Gravity::contained, "an NVLink error"},
    Known{147, Gravity::contained, "an NVLink error"},
    Known{148, Gravity::contained, "an NVLink error"},
    Known{149, Gravity::contained, "an NVLink error"},
    Known{150, Gravity::contained, "an NVLink error"},
    Known{154, Gravity::harmless, "the driver has a remedy for an earlier error"},
    Known{155, Gravity::fatal, "an NVLink went down"},
    Known{156, Gravity::fatal, "one of its units was retired"},
    Known{158, Gravity::fatal, "a fatal timeout"},
    Known{167, Gravity::fatal, "a fatal timeout on the PCIe bus"},
    Known{169, Gravity::fatal, "its security processor has halted"},
    Known{171, Gravity::contained, "an uncorrectable error in its memory"},
    Known{172, Gravity::contained, "an uncorrectable error in its caches"},
    Known{173, Gravity::fatal, "its link to the processor has failed"},
    Known{175, Gravity::contained, "an error in its memory system"},
};

}  // namespace

Diagnosis diagnose(int xid) {
  const auto* const known = std::ranges::find(kKnown, xid, &Known::code);
  if (known == kKnown.end()) return {Gravity::suspect, fmt::format("Xid {}", xid)};
  if (xid == kUnavailableXid) return {known->gravity, known->meaning};
  return {known->gravity, fmt::format("Xid {}, {}", xid, known->meaning)};
}

// When one card falls off the bus, the driver asks for a reboot on behalf of all, though the others' jobs run on.
std::optional<std::string> why_unusable(const Vitals& vitals) {
  if (vitals.recovery == Recovery::reboot) return "the driver asks for the node to be rebooted";
  if (vitals.recovery == Recovery::drain) return "the driver asks for it to be emptied and then reset";
  if (vitals.compute_mode == ComputeMode::prohibited) return "its compute mode is Prohibited, so CUDA cannot use it";
  return std::nullopt;
}

void Health::record(const std::string& uuid, const std::string& cause, bool lasts, Time now) {
  GpuFault& fault = faults_[uuid];
  // A fault often causes others, and the first cause is the most informative, so that cause is kept.
  const bool follows = now - fault.at < 10s && lasts;
  fault = {std::max(now, fault.at + 1ms), follows ? fault.cause : cause, lasts || fault.lasts};
}

void Health::record_lasting(const std::string& uuid, const std::string& cause, Time now) {
  const auto known = faults_.find(uuid);
  if (known == faults_.end() || !known->second.lasts) record(uuid, cause, true, now);
}

Diagnosis Health::on_xid(const Xid& xid, Time now) {
  Diagnosis diagnosis = diagnose(xid.code);
  if (diagnosis.gravity >= Gravity::contained) explain_errors(xid.uuid, now);
  if (diagnosis.gravity == Gravity::fatal) record(xid.uuid, diagnosis.cause, false, now);
  return diagnosis;
}

void Health::on_vitals(const std::string& uuid, const Vitals& vitals, Time now) {
  if (vitals.lost) {
    record_lasting(uuid, "it has fallen off the bus", now);
  } else if (vitals.out_of_spare_rows) {
    record_lasting(uuid, "it has no spare memory left for bad rows", now);
  } else if (vitals.recovery == Recovery::reset) {
    record_lasting(uuid, "the driver asks for it to be reset", now);
  } else if (const auto known = faults_.find(uuid); known != faults_.end()) {
    known->second.lasts = false;
  }

  Errors& errors = errors_[uuid];
  if (!vitals.uncorrected_errors) return;
  const std::optional<std::int64_t> before = std::exchange(errors.counted, vitals.uncorrected_errors);
  if (before && errors.counted > before && !errors.rose_at) errors.rose_at = now;
  if (!errors.rose_at || now - *errors.rose_at < kXidFollowsWithin) return;
  if (errors.explained_at < *std::exchange(errors.rose_at, std::nullopt) - kCountFollowsWithin)
    record(uuid, fmt::format("an uncorrectable memory error ({} so far)", *errors.counted), false, now);
}

}  // namespace inspan::gpus
