// A ballast file, which reserves some space on the agent's data disk. When that disk is full, the space lets jobs that
// have ended store the last of their output. Their runs then end, or go elsewhere, without waiting for an
// administrator.
#pragma once

#include <string>

#include "agent/disk/blocking_queue.h"
#include "core/model/condition.h"

namespace inspan::agent {

class Ballast {
 public:
  Ballast(BlockingQueue& disk, const std::string& data_folder) : disk_(disk), path_(data_folder + "/ballast") {}

  // Shrinks the file by one part if space is needed, and grows it back once the disk has ample space. Call it about
  // once a second.
  void update(const NodeDisk& data_disk, bool is_needed);

 private:
  BlockingQueue& disk_;
  std::string path_;
  bool is_whole_ = false;
  bool is_busy_ = false;
};

}  // namespace inspan::agent
