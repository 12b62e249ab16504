// Learns how a process ended, though another process is its parent and reaps it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "base/os/file.h"

namespace inspan::supervisor {

// The status is in /proc until the process is reaped. After that, Linux keeps it for a pidfd since version 6.15. Older
// kernels report it through their process events, but only in the machine's own namespaces and, before 6.6, only to
// root.
class ExitWatch {
 public:
  explicit ExitWatch(pid_t pid);
  ExitWatch(ExitWatch&&) = default;
  ExitWatch& operator=(ExitWatch&&) = default;
  ~ExitWatch();

  // This becomes readable when the process has ended. It is closed if the process was gone before it could be watched.
  const os::Fd& pidfd() const { return pidfd_; }

  // Returns whether the process has begun to exit. It closes its files at some time after that.
  bool is_dead_or_dying() const;

  // Returns the wait status of a process that is dead or dying, if the kernel tells it.
  std::optional<int> wait_status();

 private:
  pid_t pid_;
  os::Fd pidfd_;
  os::Fd events_;
  std::uint64_t started_;  // With `pid_`, this identifies the process.
  std::optional<int> wait_status_;
};

}  // namespace inspan::supervisor
