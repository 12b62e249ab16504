#include "protocol/api/token.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/os/digest.h"
#include "base/os/system.h"

namespace inspan::api {
namespace {

std::size_t end_of_secret(std::string_view token) {
  std::size_t place = 0;
  for (int part = 0; part < 3 && place != std::string_view::npos; ++part) place = token.find('_', place + 1);
  return std::min(place, token.size());
}

}  // namespace

std::string make_token(TokenKind kind, std::string_view fingerprint) {
  return format_token(kind, os::random_hex(20), fingerprint);
}

std::string format_token(TokenKind kind, std::string_view secret, std::string_view fingerprint) {
  return fmt::format("inspan_{}_{}{}{}", name_of(kind), secret, fingerprint.empty() ? "" : "_", fingerprint);
}

std::optional<TokenKind> token_kind_of(std::string_view token) {
  for (const TokenKind kind : {TokenKind::user, TokenKind::join, TokenKind::node, TokenKind::metrics, TokenKind::ticket,
                               TokenKind::kubernetes}) {
    if (token.starts_with(fmt::format("inspan_{}_", name_of(kind)))) return kind;
  }
  return std::nullopt;
}

std::string fingerprint_in(std::string_view token) {
  return std::string(token.substr(std::min(end_of_secret(token) + 1, token.size())));
}

std::string hash_token(std::string_view token) {
  return os::sha256_hex(token.substr(0, end_of_secret(token)));
}

}  // namespace inspan::api
