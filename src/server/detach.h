// Going to the background, while whoever started the server still learns how its start went.
#pragma once

#include <string>

#include "base/os/file.h"

namespace inspan::server {

class Launcher {
 public:
  // Call before any thread starts. It returns in a new process, whose output goes to the log file; the old process
  // prints what the new one tells it and exits.
  static Result<Launcher> detach(const std::string& log_path);

  // Only the first of these reaches whoever started a detached server.
  void started(const std::string& message);
  void failed(const Error& error);

 private:
  void tell(char outcome, const std::string& message);

  os::Fd pipe_;
};

}  // namespace inspan::server
