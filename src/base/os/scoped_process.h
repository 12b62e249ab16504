// Runs a child program that ends when this process does, even if this process is killed.
//
// The program's parent is a watchdog, which is a new process of this executable. When the watchdog's socket to us
// closes, it kills the program, its descendants and the rest of its session. Processes that the program leaves behind
// when it exits by itself are left alone, as is a daemon that has left both its parent and its session, since either
// may be a machine that the program created.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::os {

class ScopedProcess {
 public:
  // Starts a program. `streams` become its standard input, output and error, and -1 stands for /dev/null.
  static Result<ScopedProcess> start(std::vector<std::string> argv, std::array<int, 3> streams);

  ScopedProcess(ScopedProcess&&) = default;
  ScopedProcess& operator=(ScopedProcess&&) = delete;
  ScopedProcess(const ScopedProcess&) = delete;
  ScopedProcess& operator=(const ScopedProcess&) = delete;

  // Makes the watchdog end the program, and does not wait for that.
  ~ScopedProcess();

  // Returns a descriptor that becomes readable when the program has ended.
  int ended() const { return watchdog_.get(); }

  // Ends the program if it still runs, which takes at most a few seconds, and returns its exit code. Returns nullopt if
  // the program could not be started, and then its standard error says why.
  std::optional<int> finish();

 private:
  ScopedProcess(pid_t pid, Fd socket, Fd watchdog)
      : pid_(pid), socket_(std::move(socket)), watchdog_(std::move(watchdog)) {}

  pid_t pid_;
  Fd socket_;
  Fd watchdog_;
};

// Runs the watchdog, and never returns, if this process was started as one. The `main` of each program that uses
// ScopedProcess must call this first.
void serve_if_watchdog(int argc, char** argv);

}  // namespace inspan::os
