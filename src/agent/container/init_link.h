// The supervisor's end of its connection to inspan-init (see init/protocol.h).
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

// The connection to one container's inspan-init. A job that is root in its container may have tampered with the other
// end. So nothing that comes from there can make the supervisor wait for ever, or is trusted as a process id.
class InitLink {
 public:
  // Listens in `folder` while `start_container` runs, and accepts inspan-init's connection. The socket file is then
  // removed, so nothing else can connect.
  static Result<InitLink> open(const std::string& folder, const std::function<Result<>()>& start_container,
                               const std::function<bool()>& is_running);

  pid_t pid() const { return pid_; }

  Result<> send(const init::Order& order, const os::Fd& helper_socket = {}) const {
    return init::send(socket_, order, helper_socket);
  }
  Result<init::Findings> probe(const init::ImageProbe& request);

  // Has inspan-init start a command, and returns non-blocking pipes with its stdout and stderr.
  tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> start(const init::Command& command);

  // Returns a descriptor that is readable when `read_reports` may have something to read, or once the container has
  // ended.
  int poll_fd() const { return socket_ ? socket_.get() : process_.get(); }

  // Reads the reports that have arrived, without waiting.
  void read_reports();

  std::optional<int> status() const { return wait_status_; }  // Returns the wait status of the last command.
  std::optional<Bytes> largest_process() const { return largest_process_; }
  bool told_to_end() const { return told_to_end_; }

  // Returns whether inspan-init has exited. The kernel ends a container's first process last, so the others are gone
  // too.
  bool has_ended() const;

  // Returns all of the container's processes but inspan-init.
  std::vector<pid_t> processes() const;

  void signal(pid_t pid, int number) const;

  // Closes the connection, which ends the container.
  void hang_up();

 private:
  Result<init::Received<init::Report>> next_report();
  Result<init::Received<init::Report>> send_and_wait(const init::Order& order);

  os::Fd socket_;
  os::Fd process_;
  pid_t pid_ = 0;
  std::optional<int> wait_status_;
  std::optional<Bytes> largest_process_;
  bool told_to_end_ = false;
};

}  // namespace inspan::container
