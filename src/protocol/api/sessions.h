// The way into a running job, for `exec` and `attach`. protocol/session/wire.h has what is said on a channel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "protocol/api/route.h"

namespace inspan::api {

// The caller opens a channel for each session. One for `attach` is named by the job's port, and needs no request. A
// `lifeline` has no channels: the run is aborted when it closes. `ssh` is `exec` for one login, and only for the owner.
enum class Purpose : std::uint8_t { exec, attach, lifeline, ssh };
INSPAN_VALUES(Purpose, exec, attach, lifeline, ssh)

struct SessionParams {
  std::string run;
  std::optional<std::string> project;
  int job = 0;
  Purpose purpose = Purpose::exec;
};
INSPAN_FIELDS(SessionParams, run, project, job, purpose)

inline constexpr Route<SessionParams, None, Raw> kSessions{
    {"GET", "/api/v1/runs/{run}/sessions", "openSessions", Access::member,
     "Upgrades to a connection for commands in a job, or for its ports. For the run's owner and administrators"}};

}  // namespace inspan::api
