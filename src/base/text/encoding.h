// Converts a file's bytes to the one form of text that the YAML parser reads faithfully.
#pragma once

#include <string>
#include <string_view>

#include "base/types/result.h"

namespace inspan {

// Returns the bytes (UTF-8, or UTF-16 with a byte order mark) as UTF-8 with no byte order mark, in which every line
// ends in a line feed. Control characters are refused, as YAML requires: yaml-cpp would take some of them for the end
// of the file. `file` is the name for errors.
Result<std::string> decode_text(std::string_view bytes, std::string_view file);

// Returns whether YAML can hold these bytes as text, which means UTF-8 with none of Unicode's noncharacters.
bool is_unicode_text(std::string_view text);

}  // namespace inspan
