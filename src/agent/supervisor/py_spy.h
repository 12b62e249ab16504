// Runs `py-spy dump` for one process without blocking the supervisor.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "agent/attempt/process_table.h"
#include "agent/attempt/runtime.h"
#include "protocol/session/wire.h"

namespace inspan::supervisor {

// One run of py-spy. Destroying the object ends the program.
class PySpy {
 public:
  // Runs the py-spy that the process would find, in a session, so that it has no rights but the job's.
  static Result<PySpy> start_in_job(attempt::Runtime& runtime, const attempt::Process& process, bool in_container);

  // Runs the py-spy on the agent's PATH with the agent's rights. Where Yama restricts tracing, only root's can succeed.
  static Result<PySpy> start_on_node(pid_t pid);

  PySpy(PySpy&&) = default;
  PySpy& operator=(PySpy&&) = default;
  ~PySpy();

  int poll_fd() const { return source_.get(); }

  // Reads the waiting output, and returns whether the program has finished.
  bool read();

  const std::string& output() const { return output_; }

 private:
  PySpy() = default;

  os::Fd source_;
  std::optional<session::FrameReader> frames_;  // Set if `source_` is a session.
  os::Fd pidfd_;                                // Open if the program is the supervisor's child.
  std::string output_;
};

}  // namespace inspan::supervisor
