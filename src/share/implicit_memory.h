// Limits on the calls that take memory of a size which only the driver knows: loading a module, instantiating a graph,
// raising a limit, and a kernel's first launch, at which the driver loads the kernel and sets aside its stack.
#pragma once

#include <cstdint>

#include "share/driver.h"

namespace inspan::share {

// Returns the bytes that are free on the card of the current context, or -1 outside a share.
std::int64_t free_on_card();

// Returns whether the call that was made since `free_before` has taken the job so far past its limit that the agent
// would kill it.
bool exceeded_limit(std::int64_t free_before);

// Corrects the charge after the memory that such a call took has been given back.
void measure_again();

// Makes the call. If the call took too much, undoes it as far as `undo` can, and returns the out-of-memory error.
template <class Call, class Undo>
Status within_limit(Call call, Undo undo) {
  const std::int64_t free_before = free_on_card();
  const Status status = call();
  if (!ok(status) || !exceeded_limit(free_before)) return status;
  undo();
  measure_again();
  return Status::out_of_memory;
}

}  // namespace inspan::share
