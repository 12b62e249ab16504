#include "protocol/api/login.h"

#include "base/json/codec_impl.h"
#include "base/os/file.h"
#include "base/os/home.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::api {
namespace {

constexpr std::string_view kLocal = "local";
constexpr std::string_view kFileExtension = ".json";

Result<std::string> path_of(const std::string& context) {
  INSPAN_TRY(folder, os::config_folder());
  if (context.empty() || context.find('/') != std::string::npos || printable(context) != context) {
    return fail(ErrorKind::invalid, "'{}' cannot name a context", printable(context));
  }
  return fmt::format("{}/contexts/{}{}", folder, context == kLocal ? local_context() : context, kFileExtension);
}

std::string current_context_path() {
  return os::config_folder().value_or("") + "/context";
}

}  // namespace

std::string local_context() {
  return "local-" + os::host_name();
}

std::string current_context() {
  const std::optional<std::string> named = os::variable("INSPAN_CONTEXT");
  const std::string context = named ? *named : os::read_file(current_context_path()).value_or("");
  return context.empty() || context == kLocal ? local_context() : context;
}

Result<> choose_context(const std::string& context) {
  INSPAN_CHECK(load_login(context));
  // The alias is stored, since each machine that shares the home folder has a local context of its own.
  return os::replace_file(current_context_path(), context == local_context() ? kLocal : context);
}

std::vector<std::string> contexts() {
  std::vector<std::string> names;
  for (const std::string& file :
       os::list_folder(os::config_folder().value_or("") + "/contexts").value_or(std::vector<std::string>())) {
    if (file.ends_with(kFileExtension)) names.push_back(file.substr(0, file.size() - kFileExtension.size()));
  }
  return names;
}

Result<> remove_login(const std::string& context) {
  INSPAN_CHECK(load_login(context));
  if (os::read_file(current_context_path()) == context) INSPAN_CHECK(os::remove_tree(current_context_path()));
  return path_of(context).and_then(os::remove_tree);
}

Result<> save_login(const std::string& context, const Login& login) {
  INSPAN_TRY(path, path_of(context));
  const std::string text = json::encode(login) + "\n";
  if (os::read_file(path) == text) return {};
  INSPAN_CHECK(os::make_folder(os::parent_of(path)));
  return os::replace_file(path, text);
}

Result<Login> load_login(const std::string& context) {
  INSPAN_TRY(path, path_of(context));
  if (!os::exists(path))
    return fail(ErrorKind::not_found, "there is no context '{}'; `inspan context` lists them", context);
  INSPAN_TRY(text, os::read_file(path));
  auto login = json::decode<Login>(text);
  if (!login) return fail(ErrorKind::damaged, "{}: {}", path, login.error().message);
  return login;
}

}  // namespace inspan::api

INSPAN_JSON(inspan::api::Login);
