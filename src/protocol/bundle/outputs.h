// Reads a job's outputs for its supervisor. It runs with the job's rights and its view of the machine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "protocol/bundle/wire.h"

namespace inspan::bundle {

struct Output {
  std::string path;
  bool optional = false;
  std::string stamp;  // What was at the path before the job started, or empty. A required output must differ from it.
};
INSPAN_FIELDS(Output, path, optional, stamp)

// Whatever the job has made below one of the `folders` since it started goes with it, unless it is below an exception.
struct Scratch {
  Time since;
  std::vector<std::string> folders;
  std::vector<std::string> exceptions;
};
INSPAN_FIELDS(Scratch, since, folders, exceptions)

struct OutputRequest {
  std::vector<Output> outputs;
  Bytes limit;
  bool all_or_nothing = false;    // Passing the limit is then a failure. Otherwise what fits is saved.
  Scratch scratch;                // A link to that is saved as the content that it leads to.
  std::optional<Time> own_since;  // An output that has been modified since then is the run's own, and gets no stamp.
};
INSPAN_FIELDS(OutputRequest, outputs, limit, all_or_nothing, scratch, own_since)

// These two answer Word::stamp and Word::get.
Result<> stamp_outputs(Wire& wire, OutputRequest request);
Result<> send_outputs(Wire& wire, const OutputRequest& request);

}  // namespace inspan::bundle
