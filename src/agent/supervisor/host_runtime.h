// The runtime (attempt/runtime.h) for host jobs, which are plain processes on the node.
#pragma once

#include <memory>

#include "agent/attempt/runtime.h"

namespace inspan::supervisor {

// Returns a runtime that refers to the record and the job, so both must outlive it.
std::unique_ptr<attempt::Runtime> make_host_runtime(const attempt::Record& record, const attempt::Job& job);

// Removes the MPI host file and the copy of inspan-rsh that lie beside the working folder of the job with that rank.
void remove_host_files(const attempt::Record& record, int rank);

}  // namespace inspan::supervisor
