// The supervisor's end of the process that moves a job's files. See protocol/bundle/wire.h.
#pragma once

#include <cstddef>
#include <string>

#include "agent/attempt/runtime.h"
#include "base/os/system.h"

namespace inspan::supervisor {

Result<os::Fd> start_file_errand(attempt::Runtime& runtime);

// Waiting spends it and progress earns it back, so neither silence nor a trickle can last for ever.
class Patience {
 public:
  void earn(std::size_t bytes);

  // Waits a moment for these poll events.
  Result<> wait(int fd, short events);

 private:
  static constexpr Duration kLongestSilence = std::chrono::minutes(2);

  os::Steady::duration left_ = kLongestSilence;
};

tl::unexpected<Error> out_of_turn();

// The error's message, which also says so if the disk is full.
std::string cause_of(const Error& error);

}  // namespace inspan::supervisor
