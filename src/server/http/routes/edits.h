// The functions that are shared by the routes that change users, projects and nodes.
#pragma once

#include <optional>
#include <string>

#include "protocol/api/accounts.h"
#include "server/auth/identity.h"
#include "server/http/call.h"

namespace inspan::server {

// Runs `change(Step&)` on the engine, and answers the call with its result once that is on disk.
template <class Change>
Result<> commit_and_answer(Call& call, Change change) {
  call.engine.commit(std::move(change), [shared_call = call.shared_from_this()](const auto& result) {
    if (!result) return shared_call->refuse(result.error());
    if constexpr (std::is_void_v<typename std::decay_t<decltype(result)>::value_type>) {
      shared_call->answer(api::None());
    } else {
      shared_call->answer(*result);
    }
  });
  return {};
}

// Adds an event to the audit log, with the caller as its actor. Only administrators see an event that has no project.
void record_event(Step& step, const Call& call, std::string kind, std::string message,
                  std::optional<std::string> project = {});

Result<User> existing_user(store::Database& db, const std::string& name);
Result<api::NewToken> issue_token(Step& step, const ClusterIdentity& cluster, Token token,
                                  std::optional<Duration> lifetime);

}  // namespace inspan::server
