// Turns the server into a daemon, in such a way that whoever started it still learns whether it came up.
#pragma once

#include <string>

#include "base/os/file.h"

namespace inspan::server {

// Reports the result of the server's start, much as sd_notify does. A default-constructed notifier is for a server in
// the foreground.
class StartupNotifier {
 public:
  // Forks, and returns in the child, whose output goes to the log file. The parent prints what the child reports and
  // exits. Call this before any thread starts.
  static Result<StartupNotifier> detach(const std::string& log_path);

  // Report the result. Only the first call of either reaches whoever started a detached server.
  void started(const std::string& message);
  void failed(const Error& error);

 private:
  void send_outcome(char outcome, const std::string& message);

  os::Fd pipe_;
};

}  // namespace inspan::server
