// The CLI's saved logins. As in kubectl, a context is a name for a server, a token and a default project. Each context
// is a file that only its owner can read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/result.h"

namespace inspan::api {

struct Login {
  std::string server;
  std::string token;
  std::optional<std::string> project;
};
INSPAN_FIELDS(Login, server, token, project)

// Returns the name of the context that `inspan server` writes. The name includes the host's, since a home folder may be
// shared between machines.
std::string local_context();

// Returns INSPAN_CONTEXT, or else the context that was last chosen, or else the local one. Every function here takes
// the name `local` to mean the local context.
std::string current_context();
Result<> choose_context(const std::string& context);
std::vector<std::string> contexts();

Result<> remove_login(const std::string& context);
Result<> save_login(const std::string& context, const Login& login);
Result<Login> load_login(const std::string& context);

}  // namespace inspan::api
