// The routes that lock a user out, and let them in again.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "protocol/api/people.h"

namespace inspan::api {

struct RunInProject {
  std::string project;
  std::string name;
};
INSPAN_FIELDS(RunInProject, project, name)

struct SomeRuns {
  std::int64_t count = 0;
  std::vector<RunInProject> first;  // It names up to 100.
};
INSPAN_FIELDS(SomeRuns, count, first)

struct Lockout {
  std::vector<Token> tokens;  // These are the user's, which are now refused, or accepted again.
  SomeRuns ended;             // These are the waiting runs, arrays, schedules and services that start nothing more.
  SomeRuns running;
};
INSPAN_FIELDS(Lockout, tokens, ended, running)

inline constexpr Route<Named, None, Lockout> kDisableUser{
    {"POST", "/api/v1/users/{name}/disable", "disableUser", Access::admin,
     "Refuses all of a user's tokens, and ends their sessions, schedules and waiting runs"}};

inline constexpr Route<Named, None, Lockout> kEnableUser{
    {"POST", "/api/v1/users/{name}/enable", "enableUser", Access::admin, "Accepts a disabled user's tokens again"}};

}  // namespace inspan::api
