// Keeps an agent running for the server's own machine. It is an ordinary agent, which ends when the server does.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/net/loop.h"
#include "base/os/file.h"

namespace inspan::server {

// Starts the agent's process, and starts it again whenever it exits. It is used on the event loop's thread.
class LocalAgent {
 public:
  // `refused` is called if the agent cannot be started, or says that it cannot run here at all.
  LocalAgent(net::Loop& loop, std::vector<std::string> arguments, std::function<void(const Error&)> refused);
  ~LocalAgent();
  LocalAgent(const LocalAgent&) = delete;
  LocalAgent& operator=(const LocalAgent&) = delete;

 private:
  void start();
  void on_exit();

  net::Loop& loop_;
  std::vector<std::string> argv_;
  std::function<void(const Error&)> refused_;
  pid_t pid_ = 0;
  os::Fd process_;
  std::optional<net::FdWatcher> watch_;
  net::Timer restart_;
};

}  // namespace inspan::server
