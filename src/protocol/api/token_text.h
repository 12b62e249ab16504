// Describes tokens in messages for people.
#pragma once

#include <string>
#include <vector>

#include "core/model/people.h"

namespace inspan::api {

// Returns a text such as "token 7 (ann's, laptop), token 9 (join) and 3 more".
std::string tokens_text(const std::vector<Token>& tokens);

}  // namespace inspan::api
