// The kinds of access token. A token's text begins with its kind, which is how masking recognises one. A `ticket` is a
// login link's one-time token, which is traded for a user's token.
#pragma once

#include <cstdint>

#include "base/types/describe.h"

namespace inspan {

enum class TokenKind : std::uint8_t { user, join, node, metrics, ticket, kubernetes };
INSPAN_VALUES(TokenKind, user, join, node, metrics, ticket, kubernetes)

}  // namespace inspan
