// Reads NVIDIA's Xids from the kernel's log. NVML does not deliver several of the gravest, nor any that were raised
// while the agent was down.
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
  std::string pci_address;  // as in Gpu
  int code = 0;
  std::optional<int> gpu_instance;

  friend bool operator==(const LoggedXid&, const LoggedXid&) = default;
};

// Takes a message such as "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=x, GPU has fallen off the bus".
std::optional<LoggedXid> parse_xid(std::string_view message);

class KernelLog {
 public:
  // `position_path` is where it notes how far it has read, so that the next agent carries on from there. Without such a
  // note it skips what is in the log already, since those faults may have been mended long ago.
  explicit KernelLog(std::string position_path, const std::string& device = kKernelLog);

  // Why the log cannot be read, if it cannot.
  const std::optional<std::string>& failure() const { return failure_; }

  // The Xids since the last call. It never blocks.
  std::vector<LoggedXid> take_xids();

 private:
  void save_position() const;

  std::string position_path_;
  std::string boot_;
  os::Fd log_;
  std::optional<std::string> failure_;
  std::string unread_;
  std::int64_t sequence_ = -1;  // of the last record that has been seen
};

}  // namespace inspan::gpus
