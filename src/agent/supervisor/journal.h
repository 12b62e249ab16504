// What a supervisor writes down for agents to read, whether or not one is running.
#pragma once

#include "agent/attempt/folder.h"
#include "agent/supervisor/secrets.h"
#include "base/os/file.h"

namespace inspan::supervisor {

class Journal {
 public:
  explicit Journal(attempt::Folder folder) : folder_(std::move(folder)) {}

  // Records, so that it survives a loss of power, that the job may have started. It also takes the room for the ending,
  // which can then be written on a full disk.
  Result<> claim();

  // Writes `progress` if it has changed. If that fails, the next call tries again.
  void publish();

  // Does not return until it has.
  void publish_ending();

  // Wakes the agent.
  static void poke();

  Progress progress;
  std::optional<cgroups::Group> group;
  Secrets secrets = Secrets({});  // These are masked in what is written.

 private:
  attempt::Folder folder_;
  Progress published_;
};

}  // namespace inspan::supervisor
