// Jobs that are plain processes on the node.
#pragma once

#include <memory>

#include "agent/attempt/runtime.h"

namespace inspan::supervisor {

// Both must outlive it.
std::unique_ptr<attempt::Runtime> make_host_runtime(const attempt::Record& record, const attempt::Job& job);

// Removes the files that a runtime keeps beside the working folder of the job with that rank.
void remove_host_files(const attempt::Record& record, int rank);

}  // namespace inspan::supervisor
