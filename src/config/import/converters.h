// The converters, one for each kind of foreign file, and the helpers that they share. Each converter returns inspan's
// YAML.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/import/notes.h"

namespace inspan::importing {

Result<std::string> from_dstack_server(const Field& root, Notes& notes);
Result<std::string> from_hived(const Field& root, Notes& notes);
Result<std::string> from_openpai_job(const Field& root, Notes& notes);

// Turns text into a lower-case name that begins with a letter or digit. A '-' replaces the characters that are neither
// letters, digits nor in `others`.
std::string sanitized_name(std::string_view text, std::string_view others, std::size_t max_length);
std::string sanitized_project_name(std::string_view text);

// Guesses the GPUs from a SKU's name, and returns them as a task writes them: "A100:80GB" for DGX-A100-80GB. Adds a
// note if the result is a guess, or if there is none.
std::optional<std::string> gpu_of_sku(const Field& location, const std::string& sku, Notes& notes);

}  // namespace inspan::importing
