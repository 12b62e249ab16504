// The route that opens sessions in a running job, for `exec` and `attach`. protocol/session/wire.h defines the frames
// on a session's channel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "protocol/api/route.h"

namespace inspan::api {

// What an upgraded connection is for. The caller opens one channel for each session. With `attach`, a channel is named
// after the job's port, and needs no request. A `lifeline` has no channels, and the run is aborted when it closes.
// `ssh` is like `exec`, but for one SSH login and only for the run's owner.
enum class SessionPurpose : std::uint8_t { exec, attach, lifeline, ssh };
INSPAN_VALUES(SessionPurpose, exec, attach, lifeline, ssh)

struct SessionParams {
  std::string run;
  std::optional<std::string> project;
  int job = 0;
  SessionPurpose purpose = SessionPurpose::exec;
};
INSPAN_FIELDS(SessionParams, run, project, job, purpose)

inline constexpr Route<SessionParams, None, Raw> kSessions{
    {"GET", "/api/v1/runs/{run}/sessions", "openSessions", Access::member,
     "Upgrades to a connection for commands in a job, or for its ports. For the run's owner and administrators"}};

}  // namespace inspan::api
