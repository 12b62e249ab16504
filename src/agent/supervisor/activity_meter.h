// Looks for signs that a job is saving its work, in the counters that the kernel keeps for its processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

#include "agent/attempt/process_roles.h"
#include "agent/attempt/process_table.h"
#include "base/types/quantity.h"

namespace inspan::supervisor {

// What a job has done between two samples.
struct JobActivity {
  bool writes = false;    // A program, or a process that serves one, has written to a file.
  bool computes = false;  // A program has worked on new memory, or waits for a processor or a disk.
};

class ActivityMeter {
 public:
  // `output` is the size of the job's log so far, which does not count as writing. The first sample shows no writing.
  JobActivity sample(const attempt::ProcessTable& table, const std::vector<attempt::Role>& roles, Bytes output);

 private:
  struct Counters {
    std::uint64_t cpu_ticks = 0;
    std::uint64_t page_faults = 0;
    std::uint64_t passed = 0;  // The bytes passed to write(), whether for files or not.
    std::uint64_t stored = 0;  // The bytes that are bound for a disk.
  };

  bool has_sampled_ = false;
  std::map<pid_t, Counters> last_;
  Bytes last_output_;
};

}  // namespace inspan::supervisor
