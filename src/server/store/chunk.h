// The compact encoding in which a chunk of samples is stored.
//
// A chunk is a JSON list with one list for each sample: time, span, CPU and memory, and then index, utilisation and
// memory for each GPU. A measurement is null, one number if it was constant over the span, or [mean, peak, milliseconds
// covered].
//
// A GPU that has any of the measurements after the first two in `kGpuMeasurements` has a fourth cell. That cell is a
// list: a bit mask of the later measurements that are present, and then those measurements.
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
