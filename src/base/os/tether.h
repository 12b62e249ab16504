// Runs a program that ends with this process, even if this process is killed.
//
// The program's parent is a watchdog, which is this executable started anew. When its socket to us closes, it ends the
// program, its descendants and the rest of its session. What the program leaves behind when it exits by itself is left
// alone, as is a daemon that has left both its parent and its session, since either may be a machine that it made.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::os {

class Tethered {
 public:
  // `streams` become its standard input, output and error, and -1 is /dev/null.
  static Result<Tethered> start(std::vector<std::string> argv, std::array<int, 3> streams);

  Tethered(Tethered&&) = default;
  Tethered& operator=(Tethered&&) = delete;
  Tethered(const Tethered&) = delete;
  Tethered& operator=(const Tethered&) = delete;

  // Has the program ended, and does not wait for that.
  ~Tethered();

  // Becomes readable when the program has ended.
  int ended() const { return watchdog_.get(); }

  // Ends the program if it still runs, which takes at most a few seconds, and gives its exit code. That is absent if it
  // could not be started, and then its standard error says why.
  std::optional<int> finish();

 private:
  Tethered(pid_t pid, Fd socket, Fd watchdog) : pid_(pid), socket_(std::move(socket)), watchdog_(std::move(watchdog)) {}

  pid_t pid_;
  Fd socket_;
  Fd watchdog_;
};

// The `main` of each program that uses Tethered calls this first. It does not return in a watchdog.
void serve_if_watchdog(int argc, char** argv);

}  // namespace inspan::os
