// What a file's name and format tell about whether it is whole.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan::bundle {

// Returns whether the file is of a kind that grows a record at a time, so that its beginning is worth having by itself.
bool has_name_of_log(std::string_view path);

// Returns whether the file is a log that a program reads, which half a line would break.
bool has_name_of_records(std::string_view path);

// Returns how many of a growing log's first `size` bytes may be saved, which for text is up to the last line break.
std::optional<Bytes> finished_part_of_log(const std::string& path, Bytes size);

// Returns whether the file ends before its format says that it should. This knows zip files, which torch.save, Keras
// and numpy.savez write, and safetensors.
bool is_truncated(const std::string& path, Bytes size);

// This is all that is read of the header of a safetensors file.
struct TensorPlace {
  std::vector<std::int64_t> data_offsets;
};
INSPAN_FIELDS(TensorPlace, data_offsets)
using SafetensorsHeader = std::map<std::string, TensorPlace>;

}  // namespace inspan::bundle
