#include "config/task/paths.h"

#include <climits>

#include "base/os/file.h"
#include "base/os/system.h"
#include "base/text/ascii.h"
#include "config/schema/codecs.h"

namespace inspan::config {
namespace {

Result<std::string> read_absolute_path(const Field& field) {
  INSPAN_TRY(path, field.text("an absolute path"));
  if (!path.starts_with('/')) return field.error("{} is not an absolute path; begin it with '/'", shown(path));
  INSPAN_CHECK(field.with_location(check_path(path)));
  return path;
}

template <Result<std::string> (*Resolve)(std::string_view, const Field&)>
Result<std::string> read_path(const Field& field) {
  INSPAN_TRY(typed, field.text("a path"));
  return Resolve(typed, field);
}

Result<> check_home(std::string_view path) {
  if (!path.starts_with('~') || path == "~" || path.starts_with("~/")) return {};
  return fail(ErrorKind::invalid, "{} names another user's home; write the path in full", shown(path));
}

}  // namespace

const Codec<std::string> kAbsolutePath = {read_absolute_path, write_text, [] { return pattern_schema("^/"); }};
const Codec<std::string> kLocalPath = {read_path<local_path>, write_text, text_schema};
const Codec<std::string> kJobPath = {read_path<job_path>, write_text, text_schema};

Result<> check_path(std::string_view path) {
  if (path.empty()) return fail(ErrorKind::invalid, "a path is empty; write . for the folder itself");
  if (path.size() >= PATH_MAX) return fail(ErrorKind::invalid, "a path must be under the limit of {} bytes", PATH_MAX);
  return {};
}

bool has_dot_dot(std::string_view path) {
  return contains(fmt::format("/{}/", path), "/../");
}

std::string normalized_path(const std::string& path) {
  std::string tidy = os::absolute(path);
  while (tidy.size() > 1 && tidy.ends_with('/')) tidy.pop_back();
  return tidy;
}

Result<std::string> local_path(std::string_view typed, const Field& location) {
  INSPAN_CHECK(location.with_location(check_path(typed)));
  std::string path(typed);
  if (location.folder().empty()) return path;
  INSPAN_CHECK(location.with_location(check_home(path)));
  if (path.starts_with('~')) {
    const std::optional<std::string> home = os::variable("HOME");
    if (!home) return location.error("HOME is not set, so ~ means nothing; write the path in full");
    path.replace(0, 1, *home);
  } else if (!path.starts_with('/')) {
    path = fmt::format("{}/{}", location.folder(), path);
  }
  return normalized_path(path);
}

Result<std::string> job_path(std::string_view typed, const Field& location) {
  INSPAN_CHECK(location.with_location(check_path(typed)));
  INSPAN_CHECK(location.with_location(check_home(typed)));
  // A bare ~ gets a slash, so that one test for "~/" recognizes every path under the home.
  return std::string(typed == "~" ? "~/" : typed);
}

}  // namespace inspan::config
