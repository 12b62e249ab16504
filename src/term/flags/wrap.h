// Word wrapping, which breaks a long line between words where a terminal would break it anywhere.
#pragma once

#include <string>
#include <string_view>

namespace inspan::flags {

// Wraps `line`, which must have no line feed. Each line after the first begins with `indent` spaces. A word that is too
// long for one line stays whole.
std::string wrapped(std::string_view line, std::size_t width, std::size_t indent);

}  // namespace inspan::flags
