// SHA-256 and HMAC-SHA-256, in lower-case hex, and Base64.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace inspan::os {

std::string sha256_hex(std::string_view bytes);
std::string hmac_hex(std::string_view key, std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace inspan::os
