#include "base/types/result.h"

#include <cstdio>
#include <cstdlib>

namespace inspan {

void invariant(bool holds, const char* what, std::source_location where) {
  if (holds) return;
  fmt::print(stderr, "{}:{}: broken invariant: {}\n", where.file_name(), where.line(), what);
  std::abort();
}

}  // namespace inspan
