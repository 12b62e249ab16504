// A file that holds some room on the agent's data disk. When that disk is full, the room lets jobs that have ended
// store the last of their output, so that their runs end, or go elsewhere, without waiting for an administrator.
#pragma once

#include <string>

#include "agent/disk/blocking_queue.h"
#include "core/model/condition.h"

namespace inspan::agent {

class Ballast {
 public:
  Ballast(BlockingQueue& disk, const std::string& data_folder) : disk_(disk), path_(data_folder + "/ballast") {}

  // About once a second. It gives up a part of its room each time that it is needed, and grows back once it can.
  void tend(const NodeDisk& data_disk, bool is_needed);

 private:
  BlockingQueue& disk_;
  std::string path_;
  bool is_whole_ = false;
  bool is_busy_ = false;
};

}  // namespace inspan::agent
