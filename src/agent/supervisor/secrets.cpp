#include "agent/supervisor/secrets.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/json/text.h"

namespace inspan::supervisor {
namespace {

// Returns whether both the name and the value look like a credential's. The value matters because
// PAD_TOKEN=<|endoftext|> and CLIENT_SECRET=/etc/app/secret are ordinary text. An AWS key is never taken for a path,
// although one in 64 begins with a slash.
bool is_credential(const std::string& name, const std::string& value) {
  constexpr std::array kEndings{"_TOKEN", "_SECRET", "PASSWORD", "_KEY"};
  const std::size_t shortest = name.ends_with("PASSWORD") ? 8 : 16;
  const bool is_path = value.starts_with('/') && !name.ends_with("_ACCESS_KEY");
  return value.size() >= shortest && !value.starts_with('<') && !is_path &&
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

// Returns ":password@" for scheme://user:password@host, so that a password such as "postgres" is masked only there.
std::optional<std::string> password_in_url(const std::string& value) {
  const std::size_t scheme_end = value.find("://");
  if (scheme_end == std::string::npos) return std::nullopt;
  const std::size_t colon = value.find_first_of(":/@ ", scheme_end + 3);
  if (colon == std::string::npos || value[colon] != ':') return std::nullopt;
  const std::size_t end = value.find_first_of("/@ ", colon);
  if (end == std::string::npos || value[end] != '@') return std::nullopt;
  return value.substr(colon, end + 1 - colon);
}

// Adds the JSON-escaped form of each value, because a program that logs its settings as JSON escapes quotes and
// backslashes.
void add_json_forms(std::vector<std::string>& values) {
  for (const std::string& value : std::vector(values)) {
    if (value.size() < kMinSecretLength || value.find_first_of("\"\\\n") == std::string::npos) continue;
    std::string quoted;
    json::append_string(quoted, value);
    values.push_back(quoted.substr(1, quoted.size() - 2));
  }
}

}  // namespace

SecretMatcher secrets_of(const attempt::Job& job) {
  std::vector<std::string> values = job.masked;
  if (job.container && job.container->registry_auth) values.push_back(job.container->registry_auth->password);
  if (job.gang) values.push_back(job.gang->secret);
  for (const auto& [name, value] : job.environment) {
    if (is_credential(name, value)) values.push_back(value);
    if (std::optional<std::string> password = password_in_url(value)) values.push_back(std::move(*password));
  }
  add_json_forms(values);
  return SecretMatcher(values);
}

Progress masked(const SecretMatcher& secrets, Progress progress) {
  for (std::string& notice : progress.notices) notice = secrets.masked(notice);
  progress.held_up = secrets.masked(progress.held_up);
  progress.preparing = secrets.masked(progress.preparing);
  progress.save_problem = secrets.masked(progress.save_problem);
  if (progress.ending) progress.ending->detail = secrets.masked(progress.ending->detail);
  return progress;
}

}  // namespace inspan::supervisor
