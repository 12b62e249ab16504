// A file's bytes as the one kind of text that the YAML parser reads faithfully.
#pragma once

#include <string>
#include <string_view>

#include "base/types/result.h"

namespace inspan {

// UTF-8 with no byte order mark, in which every line ends in \n. Control characters are refused, as YAML requires:
// yaml-cpp would take some of them for the end of the file.
Result<std::string> decoded(std::string_view bytes, std::string_view file);

// Whether YAML can hold this as text: UTF-8 with none of Unicode's noncharacters.
bool is_unicode_text(std::string_view text);

}  // namespace inspan
