#include "protocol/api/token_text.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan::api {

std::string tokens_text(const std::vector<Token>& tokens) {
  constexpr std::size_t kMaxTokensNamed = 10;
  std::vector<std::string> parts;
  for (std::size_t at = 0; at < std::min(tokens.size(), kMaxTokensNamed); ++at) {
    const Token& token = tokens[at];
    const std::string whose = token.kind == TokenKind::user ? token.subject + "'s" : std::string(name_of(token.kind));
    parts.push_back(fmt::format("token {} ({}{}{})", token.id, whose, token.label.empty() ? "" : ", ", token.label));
  }
  if (tokens.size() > kMaxTokensNamed) parts.push_back(fmt::format("{} more", tokens.size() - kMaxTokensNamed));
  return listed(parts);
}

}  // namespace inspan::api
