// Tokens: inspan_KIND_SECRET_FINGERPRINT. The fingerprint is that of the server's own certificate authority, so whoever
// has a token can tell the real server from any other without being sent a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/model/people.h"

namespace inspan::api {

using inspan::TokenKind;

std::string make_token(TokenKind kind, std::string_view fingerprint);
std::string token_of(TokenKind kind, std::string_view secret, std::string_view fingerprint);
std::optional<TokenKind> kind_of(std::string_view token);

// Empty if it has been cut off, and then the system's authorities are trusted instead.
std::string fingerprint_in(std::string_view token);

// What the server stores. The fingerprint is no part of it.
std::string hash_of(std::string_view token);

}  // namespace inspan::api
