// The routes that disable a user, and enable them again.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "protocol/api/accounts.h"

namespace inspan::api {

struct RunRef {
  std::string project;
  std::string name;
};
INSPAN_FIELDS(RunRef, project, name)

// A count of runs, with the names of the first ones.
struct TruncatedRunList {
  std::int64_t count = 0;
  std::vector<RunRef> first;  // At most 100 runs.
};
INSPAN_FIELDS(TruncatedRunList, count, first)

// The effects of disabling or enabling a user.
struct Lockout {
  std::vector<Token> tokens;  // The user's tokens, which are now refused or accepted again.
  TruncatedRunList ended;     // The waiting runs, arrays, schedules and services that will start nothing more.
  TruncatedRunList running;
};
INSPAN_FIELDS(Lockout, tokens, ended, running)

inline constexpr Route<Named, None, Lockout> kDisableUser{
    {"POST", "/api/v1/users/{name}/disable", "disableUser", Access::admin,
     "Refuses all of a user's tokens, and ends their sessions, schedules and waiting runs"}};

inline constexpr Route<Named, None, Lockout> kEnableUser{
    {"POST", "/api/v1/users/{name}/enable", "enableUser", Access::admin, "Accepts a disabled user's tokens again"}};

}  // namespace inspan::api
