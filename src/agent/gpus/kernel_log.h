// A reader of NVIDIA's Xids in the kernel's log. NVML does not deliver several of the gravest Xids, nor any that were
// raised while the agent was down.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/file.h"

namespace inspan::gpus {

inline constexpr const char* kKernelLog = "/dev/kmsg";

struct LoggedXid {
  std::string pci_address;  // The address has the form of `Gpu::pci_address`.
  int code = 0;
  std::optional<int> gpu_instance;

  friend bool operator==(const LoggedXid&, const LoggedXid&) = default;
};

// Parses a message such as "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=x, GPU has fallen off the bus".
std::optional<LoggedXid> parse_xid(std::string_view message);

class KernelLog {
 public:
  // The reader saves how far it has read in `position_path`, so that the next agent carries on from there. Without a
  // saved position it skips what is in the log already, since those faults may have been mended long ago.
  explicit KernelLog(std::string position_path, const std::string& device = kKernelLog);

  // Returns the reason why the log cannot be read, if it cannot.
  const std::optional<std::string>& failure() const { return failure_; }

  // Returns the Xids that have been logged since the last call. It never blocks.
  std::vector<LoggedXid> take_xids();

 private:
  void save_position() const;

  std::string position_path_;
  std::string boot_;
  os::Fd log_;
  std::optional<std::string> failure_;
  std::string unread_;
  std::int64_t sequence_ = -1;  // The sequence number of the last record that was read.
};

}  // namespace inspan::gpus
