// Templates, which are texts with ${{ NAME }} in them. $${{ stands for a literal ${{, and nothing else is special.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan {

// Returns the names that a template refers to, such as "secrets.TOKEN" or "groups[0].nodes[1].IP_ADDRESS". Fails on a
// ${{ that is not closed.
Result<std::vector<std::string>> template_names(std::string_view text);

// Expands a template. The values that `value_of` returns are not expanded again.
Result<std::string> substitute(std::string_view text,
                               const std::function<Result<std::string>(const std::string&)>& value_of);

// Returns the template that expands to exactly `text`.
std::string escape_template(std::string_view text);

// Returns an output's path with an array task's index in place of $INSPAN_ARRAY_INDEX or ${INSPAN_ARRAY_INDEX}.
std::string with_array_index(std::string path, int index);

}  // namespace inspan
