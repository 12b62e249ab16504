// An attempt on this node, as its agent knows it.
#pragma once

#include <vector>

#include "agent/attempt/folder.h"

namespace inspan::agent {

struct Supervised {
  AttemptKey key;
  attempt::Folder folder;
  attempt::Record record;
  int supervisor = 0;
  cgroups::Group group;  // where its processes are, once it has started
  Progress progress;     // with an ending once the supervisor is gone
  std::vector<int> pod_processes;
};

}  // namespace inspan::agent
