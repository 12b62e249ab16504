// Converts the configuration files of dstack, HiveD and OpenPAI into inspan's, for `inspan import`.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"

namespace inspan::importing {

struct Imported {
  std::string kind;  // The kind is dstack-server, hived or openpai-job.
  std::string yaml;
  std::vector<std::string> notes;  // Each note is "FILE:LINE: KEY: what to do". They are in the file's order.
};

// Converts a file, whose kind its keys tell; "-" is standard input. Every key that has a value is either converted or
// named in a note, and neither the YAML nor the notes contain a credential. Errors are `invalid`, as "FILE:LINE: what
// is wrong".
Result<Imported> import_file(const std::string& path);

}  // namespace inspan::importing
