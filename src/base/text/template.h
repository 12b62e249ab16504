// Text with ${{ NAME }} in it. $${{ stands for a plain ${{, and nothing else is special.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan {

// The names, such as "secrets.TOKEN" or "groups[0].nodes[1].IP_ADDRESS". Fails on a ${{ that is not closed.
Result<std::vector<std::string>> names_in(std::string_view text);

// The plain text. What `value_of` gives is not looked into again.
Result<std::string> substitute(std::string_view text,
                               const std::function<Result<std::string>(const std::string&)>& value_of);

// The template whose plain text is `text`.
std::string escaped(std::string_view text);

// An output's path, with an element's index in place of $INSPAN_ARRAY_INDEX or ${INSPAN_ARRAY_INDEX}.
std::string with_array_index(std::string path, int index);

}  // namespace inspan
