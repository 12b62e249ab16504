#include "config/schema/flag.h"

namespace inspan::config {

bool is_given(const FlagValues& values, std::string_view long_name) {
  const auto found = values.find(long_name);
  if (found == values.end()) return false;
  if (const auto* const on = std::get_if<bool>(&found->second)) return *on;
  if (const auto* const list = std::get_if<std::vector<std::string>>(&found->second)) return !list->empty();
  return std::get<std::optional<std::string>>(found->second).has_value();
}

}  // namespace inspan::config
