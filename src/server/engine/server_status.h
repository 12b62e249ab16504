// Facts about the server that many of its threads need, and that they read without asking the engine.
#pragma once

#include <atomic>

#include "base/os/system.h"

namespace inspan::server {

struct ServerStatus {
  // This is false until the local agent has connected, if the server has one.
  std::atomic<bool> ready = false;
  // This is true while the cluster is paused after a restore. Nothing may be deleted then.
  std::atomic<bool> paused = false;
  const Time started_at = os::now();
};

}  // namespace inspan::server
