#include "core/model/attempt.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

namespace inspan {

std::string to_text(const AttemptKey& key) {
  return fmt::format("{}-{}-{}", key.run, key.job, key.number);
}

std::optional<AttemptKey> parse_attempt_key(std::string_view text) {
  AttemptKey key;
  const char* next = text.begin();
  const auto read = [&](auto& number) {
    next = std::min(std::from_chars(next, text.end(), number).ptr + 1, text.end());
  };
  std::int64_t run = 0;
  read(run);
  key.run = RunId(run);
  read(key.job);
  read(key.number);
  if (to_text(key) != text) return std::nullopt;
  return key;
}

}  // namespace inspan
