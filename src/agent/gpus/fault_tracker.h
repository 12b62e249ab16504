// The rules that tell a GPU's own faults from the errors of the programs on it. An Xid is the number by which NVIDIA's
// driver reports an error.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/gpus/vendor.h"
#include "core/model/condition.h"

namespace inspan::gpus {

// How serious an Xid is, from the least to the most.
enum class XidSeverity : std::uint8_t {
  harmless,   // The Xid needs no action, or only follows from another.
  program,    // The running program most likely caused the Xid.
  suspect,    // A program or the hardware can raise it, so the GPU must pass its self-test again.
  contained,  // The hardware caused the Xid, but only the program that it hit is ended.
  fatal       // The GPU needs a reset, or more.
};

struct XidDiagnosis {
  XidSeverity severity = XidSeverity::program;
  std::string cause;  // A text for users, such as "Xid 79, it has fallen off the bus".
};
// Looks an Xid up in the catalog. An unknown Xid is `suspect`.
XidDiagnosis diagnose(int xid);

// Returns the reason why the vitals keep new work off a GPU, if they do. The GPU's running jobs may go on.
std::optional<std::string> why_unusable(const Vitals& vitals);

// The latest fault of each GPU, worked out from Xids, vitals, hangs and self-tests. It has no clock or I/O of its own.
class FaultTracker {
 public:
  using Faults = std::map<std::string, GpuFault>;  // The key is the GPU's UUID.

  explicit FaultTracker(Faults known) : faults_(std::move(known)) {}

  XidDiagnosis on_xid(const Xid& xid, Time now);
  void on_vitals(const std::string& uuid, const Vitals& vitals, Time now);

  // Notes that an Xid accounts for a rise in the GPU's count of ECC errors, so that the rise is not another fault. MIG
  // instances have their card's count in common.
  void explain_errors(const std::string& uuid, Time now) { errors_[uuid].explained_at = now; }

  // Records that the driver has stopped answering about this GPU. The fault lasts until its vitals come again.
  void on_hang(const std::string& uuid, Time now) {
    record_lasting(uuid, "the driver has stopped answering about it", now);
  }

  // Records that the GPU's self-test computed a wrong answer.
  void on_miscalculation(const std::string& uuid, const std::string& cause, Time now) {
    record(uuid, cause, false, now);
  }

  const Faults& faults() const { return faults_; }

 private:
  struct EccErrors {
    // The driver's latest count of uncorrected errors.
    std::optional<std::int64_t> counted;
    // When the count rose, until that rise has been judged.
    std::optional<Time> rose_at;
    std::optional<Time> explained_at;  // When an Xid last accounted for such errors.
  };

  void record(const std::string& uuid, const std::string& cause, bool lasts, Time now);
  // Records a fault that the GPU still shows, unless the GPU has such a fault already.
  void record_lasting(const std::string& uuid, const std::string& cause, Time now);

  Faults faults_;
  std::map<std::string, EccErrors> errors_;
};

}  // namespace inspan::gpus
