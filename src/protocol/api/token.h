// The format of tokens, which is inspan_KIND_SECRET_FINGERPRINT. The fingerprint is that of the server's own
// certificate authority (certificate pinning), so whoever has a token can verify the server without being sent a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/model/people.h"

namespace inspan::api {

using inspan::TokenKind;

// Returns a token with a new random secret.
std::string make_token(TokenKind kind, std::string_view fingerprint);
std::string format_token(TokenKind kind, std::string_view secret, std::string_view fingerprint);
std::optional<TokenKind> token_kind_of(std::string_view token);

// Returns the token's fingerprint. It is empty if it has been cut off, and the client then trusts the system's
// certificate authorities instead.
std::string fingerprint_in(std::string_view token);

// Returns the hash that the server stores in place of the token. The hash does not cover the fingerprint.
std::string hash_token(std::string_view token);

}  // namespace inspan::api
