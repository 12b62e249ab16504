// Tells a GPU's own faults from those of the programs on it, and remembers them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/gpus/vendor.h"
#include "core/model/condition.h"

namespace inspan::gpus {

enum class Gravity : std::uint8_t {
  harmless,   // or only the echo of another
  program,    // most likely the fault of the program that was running
  suspect,    // A program or the hardware can raise it, so the GPU must pass its self-test again.
  contained,  // the hardware's, but it ends only the program that it hit
  fatal       // the GPU needs a reset, or more
};

struct Diagnosis {
  Gravity gravity = Gravity::program;
  std::string cause;  // "Xid 79, it has fallen off the bus"
};
Diagnosis diagnose(int xid);

// Why the vitals keep new work off a GPU whose jobs may run on, if they do.
std::optional<std::string> why_unusable(const Vitals& vitals);

class Health {
 public:
  using Faults = std::map<std::string, GpuFault>;  // by UUID

  explicit Health(Faults known) : faults_(std::move(known)) {}

  Diagnosis on_xid(const Xid& xid, Time now);
  void on_vitals(const std::string& uuid, const Vitals& vitals, Time now);

  // Notes that an Xid accounts for a rise in the GPU's count of errors. MIG instances have their card's count in
  // common.
  void explain_errors(const std::string& uuid, Time now) { errors_[uuid].explained_at = now; }

  // Records that the driver has stopped answering about this GPU. The fault lasts until its vitals come again.
  void on_hang(const std::string& uuid, Time now) {
    record_lasting(uuid, "the driver has stopped answering about it", now);
  }

  void on_miscalculation(const std::string& uuid, const std::string& cause, Time now) {
    record(uuid, cause, false, now);
  }

  const Faults& faults() const { return faults_; }

 private:
  struct Errors {
    std::optional<std::int64_t> counted;
    std::optional<Time> rose_at;
    std::optional<Time> explained_at;  // by an Xid
  };

  void record(const std::string& uuid, const std::string& cause, bool lasts, Time now);
  void record_lasting(const std::string& uuid, const std::string& cause, Time now);

  Faults faults_;
  std::map<std::string, Errors> errors_;
};

}  // namespace inspan::gpus
