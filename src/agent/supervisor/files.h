// Moves a job's files in before it starts, and its outputs out after it ends, always with the job's own rights.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/runtime.h"

namespace inspan::supervisor {

Result<> put_uploads(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Preparation& preparation);

// Into the attempt's folder. Gives the bundle's hash, if there was anything to save. An output that is missing or
// cannot be read adds a notice; an error says why outputs which exist were not saved.
Result<std::optional<std::string>> save_outputs(attempt::Runtime& runtime, const attempt::Job& job,
                                                const attempt::Folder& folder, std::vector<std::string>& notices);

}  // namespace inspan::supervisor
