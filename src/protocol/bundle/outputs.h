// Reads a job's outputs for its supervisor. This code runs in a process that has the job's rights and the job's view of
// the machine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "protocol/bundle/file_listing.h"
#include "protocol/bundle/wire.h"

namespace inspan::bundle {

struct Output {
  std::string path;
  bool optional = false;
  // A fingerprint of what was at the path before the job started, or empty. A required output must differ from it.
  std::string stamp;
};
INSPAN_FIELDS(Output, path, optional, stamp)

// The storage that is deleted when the job ends: whatever the job has created below one of `folders` after `since`,
// unless it is below one of `exceptions`.
struct Scratch {
  Time since;
  std::vector<std::string> folders;
  std::vector<std::string> exceptions;

  // Returns whether a path without links is in these folders, whenever it was created.
  bool holds(const std::string& real_path) const;
};
INSPAN_FIELDS(Scratch, since, folders, exceptions)

struct OutputRequest {
  std::vector<Output> outputs;
  Bytes limit;
  bool all_or_nothing = false;    // If true, passing the limit is a failure. Otherwise what fits is saved.
  Scratch scratch;                // A link into this storage is saved as the content that it leads to.
  std::optional<Time> own_since;  // An output that was modified since this time is the run's own, and gets no stamp.
};
INSPAN_FIELDS(OutputRequest, outputs, limit, all_or_nothing, scratch, own_since)

// Replaces the links into scratch storage with their targets' content.
Result<> follow_links_to_scratch(FileListing& listing, const Scratch& scratch);

// These two functions answer MessageType::stamp and MessageType::get.
Result<> stamp_outputs(Wire& wire, OutputRequest request);
Result<> send_outputs(Wire& wire, const OutputRequest& request);

}  // namespace inspan::bundle
