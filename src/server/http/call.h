// One request on its way to an answer, and what a route's handler is given.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/net/http_server.h"
#include "base/os/system.h"
#include "core/model/run.h"
#include "protocol/api/route.h"
#include "server/server.h"
#include "server/store/accounts.h"
#include "server/store/tokens.h"

namespace inspan::server {

// It can be kept, and answered later from any thread.
struct Call : std::enable_shared_from_this<Call> {
  Call(Server& own_server, net::Request own_request, net::Reply own_reply)
      : server(own_server), request(std::move(own_request)), reply(std::move(own_reply)) {}

  template <class Answer>
  void answer(const Answer& body) const {
    send("application/json", json::encode(body));
  }

  // A large body is compressed for a caller that takes that.
  void send(const char* type, std::string body, net::Headers headers = {}) const;
  void refuse(const Error& error) const;

  // Has the handler run again at the next news of the topic. Gives false, and does not, once the request has waited for
  // `longest`.
  bool wait_for(Topic topic, Duration longest);

  // Has a worker run `handle`, once the caller's other requests in progress leave room for this one.
  void start();

  // Carries on in a worker's thread. An error is the answer.
  void resume(std::function<Result<>(Readers&)> next);

  // An error that `action` gives, or an exception that it throws, is the answer.
  void guard(const std::function<Result<>()>& action) const;

  // Says that the call keeps about so much more memory until it ends or waits. While one caller's calls keep much,
  // that caller's further requests wait.
  void weigh(Bytes memory);

  // The run of the call's project that its user means by that name or id. It may add to `notices`.
  Result<Run> find_run(Readers& store, const std::string& run) const;

  // For what acts under the run's Unix account: only its owner and administrators may.
  Result<> require_owner(const Run& run) const;

  Server& server;
  net::Request request;
  net::Reply reply;
  Token token;          // its subject is the user, or the agent's node
  User user;            // for a user's token
  std::string project;  // for a route that needs a role in one
  Role role = Role::read_only;
  os::Steady::time_point arrived = os::Steady::now();
  Waiters::Ticket ticket = 0;
  std::function<Result<>(Call&, Readers&)> handle;
  mutable std::vector<std::string> notices;  // They go with the answer.
  Lane lane;

 private:
  void work(Readers& store, const std::function<Result<>(Readers&)>& next);

  std::vector<std::shared_ptr<void>> holds_;
};

using CallPtr = std::shared_ptr<Call>;

}  // namespace inspan::server
