#include "base/os/redaction.h"

#include <algorithm>
#include <array>
#include <regex>

#include "base/os/system.h"
#include "base/text/masking.h"

namespace inspan::os {
namespace {

constexpr std::size_t kMaxLength = 2000;
constexpr std::size_t kMaxSecretLength = 4096;

// A secret may have been cut short, wrapped or escaped, so each piece of this length is masked by itself.
constexpr std::size_t kPiece = 10;

std::regex pattern(const char* text) {
  return std::regex(text, std::regex::icase);
}

void add_own_secrets(std::vector<std::string>& secrets) {
  static const std::regex secret_name = pattern("SECRET|TOKEN|PASSW|CREDENTIAL|(^|_)KEY(_|$)|APIKEY");
  for (const auto& [name, value] : os::environment()) {
    if (!value.starts_with('/') && std::regex_search(name, secret_name)) secrets.push_back(value);
  }
}

std::string without_pieces(const std::string& text, const std::vector<std::string>& secrets) {
  std::vector<std::string> pieces;
  for (const std::string& secret : secrets) {
    const std::size_t last = std::min(secret.size() - std::min(secret.size(), kPiece), kMaxSecretLength);
    for (std::size_t at = 0; at <= last; ++at) pieces.push_back(secret.substr(at, kPiece));
  }
  return SecretMatcher(pieces).masked(text);
}

// The first group of each pattern is kept, and the rest of its match is masked.
std::string without_credentials(std::string text) {
  static const std::array patterns{
      pattern(R"((-----BEGIN [A-Z ]*PRIVATE KEY-----).*)"), pattern(R"((://[^/\s:@]*:)[^/\s@]+(?=@))"),
      pattern(R"((\b(?:Bearer|Basic)(?: |%20))(?=[a-z]*[^a-z\s.,;])[\w.~+/=%-]{8,})"),
      // This pattern matches password=x, "api_key": "x" and 'secret': b'x'.
      pattern(
          R"(((?:token|secret|passw(?:or)?d|(?:api|access|private)[_-]?key|signature|\bsig)\w*[\\"']*\s*[=:]\s*(?:b?[\\"']+)?)[^\s"'\\&,;]{6,})"),
      // This pattern matches --password x and '--token', 'x'.
      pattern(R"((--[a-z-]*(?:token|secret|password|key)[\\"',]* [\\"']*)[^\s"'\\]{6,})"),
      // This pattern matches AWS's key ids and JSON Web Tokens.
      std::regex(R"((\b)(?:A[KS]IA[A-Z0-9]{16}|eyJ[\w.-]{16,}))"),
      // These patterns match any long hexadecimal or Base64 string, except a path.
      std::regex(R"(()[0-9a-f]{32,})"),
      std::regex(
          R"((^|[^A-Za-z0-9+/])(?=[a-z0-9+/]*[A-Z])(?=[A-Z0-9+/]*[a-z])(?=[A-Za-z+/]*[0-9])[A-Za-z0-9+][A-Za-z0-9+/]{39,}=*)")};
  for (const std::regex& each : patterns) text = std::regex_replace(text, each, "$1" + std::string(kMask));
  return text;
}

}  // namespace

std::string redacted(std::string_view text, std::vector<std::string> secrets) {
  if (text.empty()) return "";
  add_own_secrets(secrets);
  return without_credentials(without_pieces(without_tokens(text.substr(0, kMaxLength)), secrets));
}

}  // namespace inspan::os
