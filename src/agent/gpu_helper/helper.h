// The agent's handles on GPU helper processes. They are used on the agent's event loop, and nothing here blocks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/gpu_helper/protocol.h"
#include "base/net/loop.h"
#include "base/os/file.h"

namespace inspan::gpu_helper {

using Environment = std::map<std::string, std::string>;

// Returns this process's variables, adapted for a helper. The library path is made absolute, so that it holds in any
// folder, and gains the places where GKE and WSL2 put NVIDIA's driver.
Environment helper_environment();

// A GPU helper process and the socket to it. The destructor kills the process.
class Helper {
 public:
  struct Handlers {
    std::function<void(Message&)> on_message;
    // The process has released the driver by the time of this call. This handler may destroy the Helper.
    net::Callback on_exit;
  };

  // Starts the process. If it cannot be started, `on_exit` is called soon after, and `start_failure` has the cause.
  Helper(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment, Handlers handlers);
  ~Helper() { kill(); }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // Sends a request, or drops it if the helper has stopped reading.
  void send(const Request& request) const;

  // Kills the process, after which no message is delivered. A process that is stuck in the driver exits only when the
  // driver lets it.
  void kill();

  pid_t pid() const { return pid_; }
  bool is_killed() const { return is_killed_; }
  const std::string& start_failure() const { return start_failure_; }

 private:
  Result<> start(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment);
  void read();
  void report_exit();

  Handlers handlers_;
  pid_t pid_ = 0;
  bool is_killed_ = false;
  std::string start_failure_;
  std::string unread_;
  os::Fd socket_;
  std::optional<net::FdWatcher> watch_;
  net::Timer failed_;
};

// A helper that reports one result, and is killed if it passes a time limit.
class TimedHelper {
 public:
  // `on_outcome` is called once, when the process has exited or its time is up.
  TimedHelper(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment,
              Duration timeout, std::function<void(const HelperResult&)> on_outcome);

  // Kills the process, after which `on_outcome` is not called.
  void cancel();

  // Returns whether the process has yet to exit. A process that is stuck in the driver can outlive its time limit.
  bool is_alive() const { return !has_exited_; }
  pid_t pid() const { return helper_.pid(); }

 private:
  void finish(const HelperResult& outcome);

  std::function<void(const HelperResult&)> on_outcome_;
  std::optional<HelperResult> outcome_;
  bool has_exited_ = false;
  net::Timer timeout_;
  Helper helper_;
};

}  // namespace inspan::gpu_helper
