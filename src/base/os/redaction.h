// Redacts secrets from a backend's messages, which may quote the request or the credentials in any form.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inspan::os {

// Returns the text with these masked: inspan's tokens, any piece of the given secrets or of the secrets in this
// process's environment, and anything that has the form of a credential. Only the first 2,000 bytes of the text are
// kept.
std::string redacted(std::string_view text, std::vector<std::string> secrets = {});

}  // namespace inspan::os
