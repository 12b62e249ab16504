// The web page's files, as they are built from web/ and linked into the server.
#pragma once

#include <optional>
#include <string_view>

namespace inspan::page {

struct File {
  const char* type = nullptr;
  std::string_view bytes;
};

std::optional<File> file_named(std::string_view name);

}  // namespace inspan::page
