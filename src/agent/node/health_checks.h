// The checks that an agent makes of its own node. Every function here can block.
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
  std::optional<container::Engine> engine;  // One that has been found since the agent started.
};

// `use` is data or work. The first folder is made if it is missing, and the others are skipped then.
CheckResult check_disks(const std::string& use, const std::vector<std::string>& folders, bool has_failed);

CheckResult check_programs();

// Without a socket it looks for an engine. `known` are the engine's disks, as an earlier check found them.
CheckResult check_engine(const std::optional<std::string>& socket, const std::string& data_folder,
                         const std::vector<DiskReading>& known, bool has_failed);

// Has a real supervisor start a job that does nothing. It waits for as long as that takes.
CheckResult run_trial(const attempt::Folder& folder, const attempt::Launch& launch);

// An administrator's own check.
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
  os::Fd killed_output_;  // It is open at its other end for as long as a process of a run that was killed lives on.
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace inspan::agent
