// What the watch on the GPUs needs of the node's jobs.
#pragma once

#include <functional>
#include <vector>

#include "agent/attempt/supervised.h"

namespace inspan::agent {

struct NodeJobs {
  std::function<std::vector<const Supervised*>()> live;
  std::function<const Supervised*(const AttemptKey&)> find;
  std::function<void(const AttemptKey&, const attempt::Blame&)> blame;
  std::function<void(const AttemptKey&)> kill;  // This is for a job that has been blamed for something.
};

}  // namespace inspan::agent
