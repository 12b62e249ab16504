// Recognizes the names of dstack's task files. A file with such a name gets dstack's defaults.
#pragma once

#include <string_view>

namespace inspan::config {

inline bool is_dstack_file(std::string_view path) {
  return path.ends_with(".dstack.yml") || path.ends_with(".dstack.yaml");
}

}  // namespace inspan::config
