// How the CLI finds a server: named contexts, each a file that only its owner can read.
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

// The context that `inspan server` writes. It has the host in its name, since a home may be shared between machines.
std::string local_context();

// INSPAN_CONTEXT, or else the one last chosen, or else the local one. `local` stands for that everywhere.
std::string current_context();
Result<> choose_context(const std::string& context);
std::vector<std::string> contexts();

Result<> remove_login(const std::string& context);
Result<> save_login(const std::string& context, const Login& login);
Result<Login> load_login(const std::string& context);

}  // namespace inspan::api
