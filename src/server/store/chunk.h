// Samples in the compact form in which they are stored.
//
// A JSON list with a list for each sample: time, span, CPU, memory, and then index, utilisation and memory for each
// GPU. A level is null, one number if it was steady over the span, or [mean, peak, milliseconds covered].
//
// A GPU that has any of the later levels of `kGpuLevels` has a fourth cell. That cell is a list: a number with a bit
// for each later level that is present, and then those levels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"
#include "core/model/sample.h"

namespace inspan::store {

std::string pack(const std::vector<Sample>& samples);
Result<std::vector<Sample>> unpack(std::string_view chunk);

}  // namespace inspan::store
