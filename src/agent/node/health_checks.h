// The health checks that an agent makes of its own node. Every function here can block.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/attempt/folder.h"
#include "agent/container/container.h"
#include "agent/disk/disks.h"
#include "base/os/file.h"

namespace inspan::agent {

struct CheckResult {
  std::optional<std::string> failure;
  std::vector<DiskReading> disks;
  std::optional<container::Engine> engine;  // An engine that has appeared since the agent started.
};

// Checks that the folders' disks can be written and are not full. `use` is "data" or "work". The first work folder is
// created if it is missing, and any later folder that is missing is skipped. `has_failed` says that the last check
// failed, so the disk needs more free space to pass.
CheckResult check_disks(const std::string& use, const std::vector<std::string>& folders, bool has_failed);

// Checks that inspan-supervisor can be executed.
CheckResult check_programs();

// Checks the container engine and its disks or, without a socket, looks for an engine. `known` are the engine's disks,
// as an earlier check found them.
CheckResult check_engine(const std::optional<std::string>& socket, const std::string& data_folder,
                         const std::vector<DiskReading>& known, bool has_failed);

// Has a real supervisor start a trial job that does nothing, and waits for as long as that takes.
CheckResult run_trial(const attempt::Folder& folder, const attempt::Launch& launch);

// An administrator's own health check (--health-check), like Slurm's HealthCheckProgram.
class HealthScript {
 public:
  HealthScript(std::string command, Duration timeout) : command_(std::move(command)), timeout_(timeout) {}

  CheckResult run(const std::map<std::string, std::string>& variables);

  // Kills a run that is under way. It may be called from any thread.
  void cancel() { is_cancelled_ = true; }

 private:
  Result<> run_command(const std::map<std::string, std::string>& variables);

  std::string command_;
  Duration timeout_;
  // The output pipe of a run that was killed. Its other end is open for as long as a process of that run lives on.
  os::Fd killed_output_;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace inspan::agent
