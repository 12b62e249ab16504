// One converter for each kind of file, and what they share. Each gives our YAML.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/import/notes.h"

namespace inspan::importing {

Result<std::string> from_dstack_server(const Field& root, Notes& notes);
Result<std::string> from_hived(const Field& root, Notes& notes);
Result<std::string> from_openpai_job(const Field& root, Notes& notes);

// In lower case, beginning with a letter or digit, and with '-' for whatever is not one of those or of `others`.
std::string name_like(std::string_view text, std::string_view others, std::size_t longest);
std::string project_like(std::string_view text);

// The GPUs that a SKU's name speaks of, as in a task: "A100:80GB" for DGX-A100-80GB. Notes a guess, and a failure.
std::optional<std::string> gpu_of_sku(const Field& place, const std::string& sku, Notes& notes);

}  // namespace inspan::importing
