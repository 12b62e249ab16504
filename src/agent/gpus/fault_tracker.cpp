#include "agent/gpus/fault_tracker.h"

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

struct XidEntry {
  int code;
  XidSeverity severity;
  const char* meaning;
};

// An Xid is fatal here only if NVIDIA's catalog asks for a reset and no program can bring it about. After any other
// Xid, the driver's recovery action decides whether the GPU stays in service.
constexpr std::array kXidCatalog{
    XidEntry{kUnavailableXid, XidSeverity::fatal, "the driver reports that it is unavailable"},
    XidEntry{13, XidSeverity::program, "an exception in a kernel"},
    XidEntry{31, XidSeverity::program, "an access to an invalid address"},
    XidEntry{43, XidSeverity::program, "a program was stopped for an error"},
    XidEntry{45, XidSeverity::harmless, "a program was cleared away"},
    XidEntry{46, XidSeverity::fatal, "it has stopped working"},
    XidEntry{48, XidSeverity::fatal, "an uncorrectable memory error"},
    XidEntry{62, XidSeverity::fatal, "its microcontroller has halted"},
    XidEntry{63, XidSeverity::harmless, "bad memory will be replaced at its next reset"},
    XidEntry{64, XidSeverity::fatal, "bad memory could not be replaced"},
    XidEntry{74, XidSeverity::fatal, "an NVLink error"},
    XidEntry{79, XidSeverity::fatal, "it has fallen off the bus"},
    XidEntry{92, XidSeverity::harmless, "many corrected memory errors"},
    XidEntry{94, XidSeverity::contained, "a memory error that was contained"},
    XidEntry{95, XidSeverity::fatal, "a memory error that was not contained"},
    XidEntry{109, XidSeverity::suspect, "it could not switch between programs"},
    XidEntry{110, XidSeverity::fatal, "a security fault"},
    XidEntry{119, XidSeverity::fatal, "its firmware does not answer"},
    XidEntry{120, XidSeverity::fatal, "an error in its firmware"},
    XidEntry{136, XidSeverity::fatal, "an NVLink could not be brought up"},
    XidEntry{140, XidSeverity::fatal, "a memory error that it could not recover from"},
    XidEntry{143, XidSeverity::fatal, "it could not be initialised"},
    XidEntry{144, XidSeverity::contained, "an NVLink error"},
    XidEntry{145, XidSeverity::contained, "an NVLink error"},
    XidEntry{146, XidSeverity::contained, "an NVLink error"},
    XidEntry{147, XidSeverity::contained, "an NVLink error"},
    XidEntry{148, XidSeverity::contained, "an NVLink error"},
    XidEntry{149, XidSeverity::contained, "an NVLink error"},
    XidEntry{150, XidSeverity::contained, "an NVLink error"},
    XidEntry{154, XidSeverity::harmless, "the driver has a remedy for an earlier error"},
    XidEntry{155, XidSeverity::fatal, "an NVLink went down"},
    XidEntry{156, XidSeverity::fatal, "one of its units was retired"},
    XidEntry{158, XidSeverity::fatal, "a fatal timeout"},
    XidEntry{167, XidSeverity::fatal, "a fatal timeout on the PCIe bus"},
    XidEntry{169, XidSeverity::fatal, "its security processor has halted"},
    XidEntry{171, XidSeverity::contained, "an uncorrectable error in its memory"},
    XidEntry{172, XidSeverity::contained, "an uncorrectable error in its caches"},
    XidEntry{173, XidSeverity::fatal, "its link to the processor has failed"},
    XidEntry{175, XidSeverity::contained, "an error in its memory system"},
};

}  // namespace

XidDiagnosis diagnose(int xid) {
  const auto* const known = std::ranges::find(kXidCatalog, xid, &XidEntry::code);
  if (known == kXidCatalog.end()) return {XidSeverity::suspect, fmt::format("Xid {}", xid)};
  if (xid == kUnavailableXid) return {known->severity, known->meaning};
  return {known->severity, fmt::format("Xid {}, {}", xid, known->meaning)};
}

// When one card falls off the bus, the driver asks for a reboot on behalf of all, though the others' jobs run on.
std::optional<std::string> why_unusable(const Vitals& vitals) {
  if (vitals.recovery == Recovery::reboot) return "the driver asks for the node to be rebooted";
  if (vitals.recovery == Recovery::drain) return "the driver asks for it to be emptied and then reset";
  if (vitals.compute_mode == ComputeMode::prohibited) return "its compute mode is Prohibited, so CUDA cannot use it";
  return std::nullopt;
}

void FaultTracker::record(const std::string& uuid, const std::string& cause, bool lasts, Time now) {
  GpuFault& fault = faults_[uuid];
  // A fault often causes others, and the first cause is the most informative, so that cause is kept.
  const bool follows = now - fault.at < 10s && lasts;
  fault = {std::max(now, fault.at + 1ms), follows ? fault.cause : cause, lasts || fault.lasts};
}

void FaultTracker::record_lasting(const std::string& uuid, const std::string& cause, Time now) {
  const auto known = faults_.find(uuid);
  if (known == faults_.end() || !known->second.lasts) record(uuid, cause, true, now);
}

XidDiagnosis FaultTracker::on_xid(const Xid& xid, Time now) {
  XidDiagnosis diagnosis = diagnose(xid.code);
  if (diagnosis.severity >= XidSeverity::contained) explain_errors(xid.uuid, now);
  if (diagnosis.severity == XidSeverity::fatal) record(xid.uuid, diagnosis.cause, false, now);
  return diagnosis;
}

void FaultTracker::on_vitals(const std::string& uuid, const Vitals& vitals, Time now) {
  if (vitals.lost) {
    record_lasting(uuid, "it has fallen off the bus", now);
  } else if (vitals.out_of_spare_rows) {
    record_lasting(uuid, "it has no spare memory left for bad rows", now);
  } else if (vitals.recovery == Recovery::reset) {
    record_lasting(uuid, "the driver asks for it to be reset", now);
  } else if (const auto known = faults_.find(uuid); known != faults_.end()) {
    known->second.lasts = false;
  }

  EccErrors& errors = errors_[uuid];
  if (!vitals.uncorrected_errors) return;
  const std::optional<std::int64_t> before = std::exchange(errors.counted, vitals.uncorrected_errors);
  if (before && errors.counted > before && !errors.rose_at) errors.rose_at = now;
  if (!errors.rose_at || now - *errors.rose_at < kXidFollowsWithin) return;
  if (errors.explained_at < *std::exchange(errors.rose_at, std::nullopt) - kCountFollowsWithin)
    record(uuid, fmt::format("an uncorrectable memory error ({} so far)", *errors.counted), false, now);
}

}  // namespace inspan::gpus
