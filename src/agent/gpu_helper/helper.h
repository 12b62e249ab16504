// The agent's handle on one helper process. Nothing here blocks.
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

// This process's variables, with a library path that holds in any folder and has the places where GKE and WSL2 put
// NVIDIA's driver.
Environment helper_environment();

class Helper {
 public:
  struct Handlers {
    std::function<void(Message&)> on_message;
    net::Callback on_exit;  // The process has let go of the driver by now. This handler may destroy the Helper.
  };

  // A helper that cannot be started exits at once, with the cause in `start_failure`.
  Helper(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment, Handlers handlers);
  ~Helper() { kill(); }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // The request is dropped if the helper has stopped reading.
  void send(const Request& request) const;

  // No message follows. A process that is stuck in the driver exits only when the driver lets it.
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
  std::optional<net::Watch> watch_;
  net::Timer failed_;
};

// Runs a helper that has one outcome to give, within a time limit.
class TimedHelper {
 public:
  // `on_outcome` is called once, when the process has exited or its time is up.
  TimedHelper(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment,
              Duration timeout, std::function<void(const Outcome&)> on_outcome);

  // No outcome follows.
  void cancel();

  // This can still be true after its time is up, if it is stuck in the driver.
  bool is_alive() const { return !has_exited_; }
  pid_t pid() const { return helper_.pid(); }

 private:
  void finish(const Outcome& outcome);

  std::function<void(const Outcome&)> on_outcome_;
  std::optional<Outcome> outcome_;
  bool has_exited_ = false;
  net::Timer timeout_;
  Helper helper_;
};

}  // namespace inspan::gpu_helper
