// The reading half of yaml.h. It runs yaml-cpp's parser, and rewords the parser's errors so that they say what to fix.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "base/os/file.h"
#include "base/text/ascii.h"
#include "base/text/encoding.h"
#include "base/text/text.h"
#include "config/schema/tree_builder.h"
#include "config/schema/yaml.h"

namespace inspan::config {
namespace {

namespace message = YAML::ErrorMsg;

// Feeds the whole text to the builder. Throws `YamlError` or YAML::Exception.
void run_parser(const std::string& text, TreeBuilder& builder) {
  // yaml-cpp accepts a quote that is never closed if the input ends with a line break, so a comment is appended.
  std::istringstream stream(text + "#");
  YAML::Parser parser(stream);
  while (parser.HandleNextDocument(builder)) {
  }
}

// Checks the limits on growing prefixes of the text. yaml-cpp buffers every token between [ and ] before it reports the
// first, which for a megabyte of brackets takes hundreds of megabytes. If a prefix exceeds a limit, so does the whole
// file.
void check_limits_early(const std::string& text) {
  for (std::size_t size = 8192; size < text.size(); size *= 4) {
    const std::string start = text.substr(0, size) + "\n";
    TreeBuilder builder(start);
    try {
      run_parser(start, builder);
    } catch (const YamlError& yaml_error) {
      if (yaml_error.past_limit) throw;
    } catch (const YAML::Exception&) {
      continue;  // Cutting the text can itself make a syntax error.
    }
  }
}

// Returns the line of a quote that is never closed, which the parser notices only at the end of the file. Once the
// quote is closed there, the last scalar is the one that it opened.
int line_of_open_quote(const std::string& text) {
  int line = 1;
  for (const char* const quote : {"\" ", "' "}) {
    const std::string closed = text + quote;
    TreeBuilder builder(closed);
    try {
      run_parser(closed, builder);
    } catch (const std::runtime_error&) {
      line = std::max(line, builder.last_scalar_line());
      continue;
    }
    return builder.last_scalar_line();
  }
  return line;
}

// Looks on one line for characters that an editor or a paste has left, which the parser may notice only further down.
std::optional<YamlError> stray_characters(std::string_view text, int line) {
  for (int i = 1; i < line; ++i) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find('\n'));
  if (contains(text.substr(0, text.find_first_not_of(" \t")), "\t")) {
    return YamlError(line, "this line is indented with a tab; YAML needs spaces");
  }
  if (contains(text, "\u00a0")) return YamlError(line, "this line has a no-break space; use ordinary spaces");
  if (text.starts_with("```")) return YamlError(line, "this line is a Markdown fence; remove it");
  if (trimmed(text).starts_with("//")) return YamlError(line, "a comment begins with '#', not '//'");
  return std::nullopt;
}

// Puts a parser's error in our own words, since some of yaml-cpp's messages quote the text, which may be a secret.
YamlError explain_error(const YAML::Exception& error, const std::string& text, const TreeBuilder& builder) {
  const std::string& what = error.msg;
  const int line = std::clamp(error.mark.line + 1, 1, static_cast<int>(std::count(text.begin(), text.end(), '\n')));
  if (what == message::EOF_IN_SCALAR) return {line_of_open_quote(text), "a quote opened here is never closed"};
  if (what == message::DOC_IN_SCALAR) return {line, "a quote opened above this line is never closed"};
  if (what == message::END_OF_SEQ_FLOW || what == message::END_OF_MAP_FLOW) {
    return {builder.open_line(),
            "a bracket opened here is not closed, or lacks a comma; if it is part of a value, put the value in quotes"};
  }
  if (what.starts_with(message::INVALID_UNICODE)) {
    return {line, "a \\u escape is not a whole character; write the character itself"};
  }
  if (what.starts_with(message::INVALID_ESCAPE) || what == message::INVALID_HEX) {
    return {line, "a backslash in double quotes begins an escape; double it, or use single quotes"};
  }
  if (what.starts_with(message::UNKNOWN_ANCHOR) || what == message::ALIAS_NOT_FOUND) {
    return {line, "no anchor above has this alias's name; put a value that begins with '*' in quotes"};
  }
  for (const int suspect : {line, std::max(1, line - 1), 1}) {
    if (const std::optional<YamlError> stray = stray_characters(text, suspect)) return *stray;
  }
  if (what == message::MAP_VALUE) {
    return {line, "a ':' is not expected here; check the indentation, and put a value that holds ': ' in quotes"};
  }
  return {line, fmt::format("not valid YAML ({}); check the indentation, and put a value with quotes or special "
                            "characters in quotes as a whole",
                            printable(what.substr(0, what.find(':'))))};
}

Result<std::vector<Document>> parse_yaml(const std::string& text, const std::string& file) {
  const auto rejected = [&file](const YamlError& yaml_error) {
    return fail(ErrorKind::invalid, "{}:{}: {}", file, yaml_error.line, yaml_error.what());
  };
  TreeBuilder builder(text);
  try {
    check_limits_early(text);
    run_parser(text, builder);
  } catch (const YamlError& yaml_error) {
    return rejected(yaml_error);
  } catch (const YAML::Exception& error) {
    return rejected(explain_error(error, text, builder));
  }
  std::vector<Document> documents;
  for (auto& [line, root] : builder.roots())
    documents.push_back({.file = file, .root = std::move(root), .begins_at = line});
  return documents;
}

Result<std::string> read_bytes(const std::string& path, std::string_view name) {
  if (path != "-") return os::read_file(path, kMaxFileSize);
  return os::read_all(os::Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)), name, kMaxFileSize);
}

// Returns the folder that a file's relative paths start from. Symbolic links are resolved, so that .. means what it
// does to a shell. For a pipe, the folder is the current one.
std::string folder_of(const std::string& path) {
  std::error_code code;
  const std::string folder = path != "-" && std::filesystem::is_regular_file(path, code) ? os::parent_of(path) : ".";
  const std::filesystem::path real = std::filesystem::canonical(folder, code);
  return code ? os::absolute(folder) : real.string();
}

}  // namespace

Result<std::vector<Document>> read_yaml_documents(const std::string& path) {
  const std::string name = path == "-" ? "<stdin>" : printable(path);
  const Result<std::string> bytes = read_bytes(path, name);
  if (!bytes && bytes.error().kind == ErrorKind::too_large) {
    return fail(ErrorKind::invalid, "{}:1: the file is larger than the limit of {}", name, to_text(kMaxFileSize));
  }
  if (!bytes) return fail(ErrorKind::invalid, "{}", printable(bytes.error().message));
  INSPAN_TRY(text, decode_text(*bytes, name));
  INSPAN_TRY(documents, parse_yaml(text, name));
  for (Document& document : documents) document.folder = folder_of(path);
  return std::move(documents);
}

Result<> require_one_document(const std::vector<Document>& documents) {
  if (documents.size() == 1) return {};
  return fail(ErrorKind::invalid, "{}:{}: a second document begins here; give each one its own file", documents[1].file,
              documents[1].begins_at);
}

Result<Document> read_yaml_text(std::string_view bytes, const std::string& name) {
  if (std::ssize(bytes) > kMaxFileSize.value)
    return fail(ErrorKind::too_large, "{}:1: it is larger than the limit of {}", name, to_text(kMaxFileSize));
  INSPAN_TRY(text, decode_text(bytes, name));
  INSPAN_TRY(documents, parse_yaml(text, name));
  INSPAN_CHECK(require_one_document(documents));
  return std::move(documents.front());
}

Result<Document> read_yaml_file(const std::string& path) {
  INSPAN_TRY(documents, read_yaml_documents(path));
  INSPAN_CHECK(require_one_document(documents));
  return std::move(documents.front());
}

}  // namespace inspan::config
