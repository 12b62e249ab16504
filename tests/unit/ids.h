// Short ways to write and print the ids of runs in tests.
#pragma once

#include <ostream>

#include "core/model/run_id.h"

namespace inspan {

constexpr RunId operator""_run(unsigned long long number) {
  return RunId(static_cast<std::int64_t>(number));
}

// Returns the run that was made `count` runs after `run`, such as one of its children.
constexpr RunId operator+(RunId run, int count) {
  return RunId(run.value() + count);
}

inline std::ostream& operator<<(std::ostream& out, RunId run) {
  return out << run.value();
}

}  // namespace inspan
