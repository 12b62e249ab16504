// Gives a host job its own /dev/shm, System V objects and message queues. The supervisor itself moves into new mount
// and IPC namespaces, so the job and its sessions share them, and the kernel frees them even if the supervisor is
// killed.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>

#include "base/os/file.h"
#include "base/os/system.h"

namespace inspan::supervisor {

class Namespaces {
 public:
  // Moves the supervisor into new namespaces. Where that is not allowed, the job keeps the node's /dev/shm. A user
  // namespace is no fallback, because sudo fails in one and ssh refuses the node's configuration files.
  void enter(Bytes shm_size);

  // Repeats in the job's namespace what the node has mounted and unmounted since the last call. The kernel propagates
  // those changes by itself where the node's mounts are shared, as systemd makes them. Elsewhere this call starts a
  // short-lived child, which the caller must reap.
  void follow_node_mounts();

  // Frees the job's shared memory before its grant goes to another job. The call costs next to nothing if there is
  // none.
  void free_memory() const;

 private:
  os::Fd node_namespace_;
  os::Fd node_mounts_;  // The node's mountinfo, while its changes have to be followed.
  os::Steady::time_point next_poll_;
  std::set<std::string> seen_;  // The node's mounts when they were last repeated in the job's namespace.
  // The node's mounts may differ from `seen_`. The kernel signals each change only once, so this flag keeps the signal
  // until the change has been dealt with.
  bool is_behind_ = true;
  pid_t copier_ = 0;
  bool has_own_ipc_ = false;
  bool has_own_shm_ = false;
};

}  // namespace inspan::supervisor
