// The supervisor's end of its connection to inspan-init. A job that is root in its container may have tampered with the
// other end, so nothing that comes from there can make us wait for ever or is taken as a process's number.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/init/protocol.h"
#include "agent/job_process/job_process.h"

namespace inspan::container {

class InitLink {
 public:
  // Listens in `folder` while `start_container` runs. Once it has the connection, there is no socket left to connect
  // to.
  static Result<InitLink> open(const std::string& folder, const std::function<Result<>()>& start_container,
                               const std::function<bool()>& is_running);

  pid_t pid() const { return pid_; }

  Result<> send(const init::Order& order, const os::Fd& errand = {}) const {
    return init::send(socket_, order, errand);
  }
  Result<init::Findings> survey(const init::Survey& survey);

  // Gives its stdout and stderr, which do not block.
  tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> start(const init::Command& command);

  // Readable when `listen` may have news, or once the container has ended.
  int news_fd() const { return socket_ ? socket_.get() : process_.get(); }

  // Takes in what has been reported, without waiting.
  void listen();

  std::optional<int> status() const { return status_; }  // of the last command
  std::optional<Bytes> largest_process() const { return largest_process_; }
  bool told_to_end() const { return told_to_end_; }

  // The kernel ends a container's first process last.
  bool has_ended() const;

  // All but inspan-init.
  std::vector<pid_t> processes() const;

  void signal(pid_t pid, int number) const;

  // Ends the container.
  void hang_up();

 private:
  Result<init::Received<init::Report>> next_report();
  Result<init::Received<init::Report>> ask(const init::Order& order);

  os::Fd socket_;
  os::Fd process_;
  pid_t pid_ = 0;
  std::optional<int> status_;
  std::optional<Bytes> largest_process_;
  bool told_to_end_ = false;
};

}  // namespace inspan::container
