// Breaking long lines between words, where a terminal would break them anywhere.
#pragma once

#include <string>
#include <string_view>

namespace inspan::flags {

// `line` has no line feed. Those after the first begin with `indent` spaces, and a word too long for one stays whole.
std::string wrapped(std::string_view line, std::size_t width, std::size_t indent);

}  // namespace inspan::flags
