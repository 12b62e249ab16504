// YAML to a document, within limits, and JSON values to YAML.
#pragma once

#include <string>

#include "base/types/result.h"
#include "config/schema/document.h"

namespace inspan::config {

// "-" is standard input. An empty file has a null root. Errors are `invalid`.
Result<Document> read_yaml_file(const std::string& path);

// The same for text that came some other way. Its paths must be absolute.
Result<Document> read_yaml_text(std::string_view bytes, const std::string& name);

// The same, for a file that may have several. There is at least one.
Result<std::vector<Document>> read_yaml_documents(const std::string& path);
Result<> require_one(const std::vector<Document>& documents);

// Strings are quoted wherever a YAML reader, ours or another, could take them for something else.
std::string yaml_text(const boost::json::value& value);

}  // namespace inspan::config
