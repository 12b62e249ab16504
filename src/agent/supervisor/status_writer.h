// Writes an attempt's progress.json and ending.json (see attempt/folder.h), whether or not an agent is running to read
// them.
#pragma once

#include "agent/attempt/folder.h"
#include "agent/supervisor/secrets.h"
#include "base/os/file.h"

namespace inspan::supervisor {

// The supervisor's record of its attempt. The supervisor's parts change `progress` and then call `publish`.
class StatusWriter {
 public:
  explicit StatusWriter(attempt::Folder folder) : folder_(std::move(folder)) {}

  // Records that the job may have started, in a way that survives a loss of power, by creating ending.json. The file
  // also reserves the space for the exit status, which can then be written on a full disk.
  Result<> record_start();

  // Writes `progress` if it has changed. If that fails, the next call tries again.
  void publish();

  // Writes the final `progress` to ending.json. It retries until it succeeds or the attempt's folder is gone.
  void publish_exit_status();

  // Wakes the agent by writing a byte to the `news` FIFO.
  static void wake_agent();

  Progress progress;
  std::optional<cgroups::Group> group;
  SecretMatcher secrets = SecretMatcher({});  // The values to mask in all that is written.

 private:
  attempt::Folder folder_;
  Progress published_;
};

}  // namespace inspan::supervisor
