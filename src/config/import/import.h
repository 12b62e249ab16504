// Other systems' files, turned into ours.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"

namespace inspan::importing {

struct Imported {
  std::string kind;  // dstack-server, hived or openpai-job
  std::string yaml;
  std::vector<std::string> notes;  // as "FILE:LINE: KEY: what to do", in the file's order
};

// "-" is standard input. Every key that has a value is either carried over or in a note, and no credential is in
// either. Errors are `invalid`, as "FILE:LINE: what is wrong".
Result<Imported> import_file(const std::string& path);

}  // namespace inspan::importing
