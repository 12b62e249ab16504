// Takes secrets out of what a backend says, which may quote its request or its credentials in any way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inspan::os {

// It masks our tokens, any piece of the given secrets and of those in the server's environment, and whatever has the
// form of a credential. Only the first 2,000 bytes of the text are kept.
std::string redacted(std::string_view text, std::vector<std::string> secrets = {});

}  // namespace inspan::os
