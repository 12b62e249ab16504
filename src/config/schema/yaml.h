// Reads YAML into a `Document`, within the limits of document.h, and writes JSON values as YAML.
#pragma once

#include <string>

#include "base/types/result.h"
#include "config/schema/document.h"

namespace inspan::config {

// Reads a file that has one document. The path "-" is standard input. An empty file has a null root. Errors are
// `invalid`.
Result<Document> read_yaml_file(const std::string& path);

// Reads one document from text that is not in a file. The document has no folder, so its paths must be absolute.
Result<Document> read_yaml_text(std::string_view bytes, const std::string& name);

// Reads a file that may have several documents, and returns at least one.
Result<std::vector<Document>> read_yaml_documents(const std::string& path);
Result<> require_one_document(const std::vector<Document>& documents);

// Writes a JSON value as YAML. Strings are quoted wherever a YAML parser, ours or another, could take them for
// something else.
std::string yaml_text(const boost::json::value& value);

}  // namespace inspan::config
