// Content-defined chunking, which cuts a file where its bytes say and not at fixed offsets. A change then alters only
// the chunks that it touches, even if it moves all that follows, as a longer header in a checkpoint does.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/types/quantity.h"

namespace inspan::bundle {

// Returns the length of the first chunk of `content`, or nothing if that chunk may go on past its end. Chunks average
// 128KB, and more in a file of several gigabytes, so that its manifest stays small.
std::optional<std::size_t> first_cut(std::string_view content, Bytes file_size);

}  // namespace inspan::bundle
