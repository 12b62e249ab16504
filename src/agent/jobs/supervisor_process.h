// Spawns a supervisor process, and reads what it writes. The free functions here can block on the node's disks.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "agent/attempt/folder.h"
#include "base/json/codec.h"
#include "base/os/file.h"

namespace inspan::agent {

inline constexpr const char* kSupervisorProgram = "inspan-supervisor";

// The agent's end of a supervisor's `news` FIFO. Reading it never blocks.
struct NewsReader {
  // Reads all that has arrived, and returns whether the supervisor is alive.
  bool drain();

  os::Fd fifo;
  std::string error_message;  // The error of a supervisor that could not write to any file.
  bool job_started = false;   // These two record the bytes of attempt/phases.h.
  bool job_ended = false;
};

struct SupervisorProcess {
  pid_t pid = 0;
  os::Fd news;
};

// Creates the attempt's folder, and writes record.json if the launch is that of a job or a pod.
Result<> prepare_folder(const attempt::Folder& folder, const attempt::Launch& launch);

// Creates the folder and its FIFOs, and spawns inspan-supervisor with the launch on its standard input. `may_start` is
// asked last of all, when nothing is left to do on a disk.
Result<SupervisorProcess> spawn_supervisor(const attempt::Folder& folder, const attempt::Launch& launch,
                                           const std::function<bool()>& may_start);

template <class T>
Result<T> read_json(const std::string& path) {
  return os::read_file(path).and_then([](const std::string& text) { return json::decode<T>(text); });
}

}  // namespace inspan::agent
