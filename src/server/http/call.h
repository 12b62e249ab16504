// One API request on its way to an answer. A Call is the request context that a route's handler is given.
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
#include "server/auth/auth_cache.h"
#include "server/auth/caller_cache.h"
#include "server/engine/engine.h"
#include "server/engine/server_status.h"
#include "server/engine/waiters.h"
#include "server/http/request_pool.h"
#include "server/store/accounts.h"
#include "server/store/tokens.h"

namespace inspan::server {

// What every call uses, whatever its route. A route names what else it needs when it is added to the router.
struct CallContext {
  Engine& engine;
  RequestPool& request_pool;
  Waiters& waiters;
  AuthCache& auth_cache;
  CallerCache& caller_cache;
  const ServerStatus& status;
  bool store_is_shared = false;
};

// A Call is owned by shared_ptr. A handler can keep it, and answer it later from any thread.
struct Call : std::enable_shared_from_this<Call> {
  Call(const CallContext& own_context, net::Request own_request, net::Reply own_reply)
      : context(own_context),
        engine(own_context.engine),
        request(std::move(own_request)),
        reply(std::move(own_reply)) {}

  template <class Answer>
  void answer(const Answer& body) const {
    send("application/json", json::encode(body));
  }

  // Sends a successful answer. A large body is compressed if the caller accepts gzip.
  void send(const char* type, std::string body, net::Headers headers = {}) const;
  void refuse(const Error& error) const;

  // Parks the call as a long poll, so that its handler runs again at the next notification of the topic. Returns false,
  // and does not park it, once `longest` has passed since the request arrived.
  bool wait_for(Topic topic, Duration longest);

  // Runs `handle` on a request thread, once the caller's other requests in progress leave room for this one.
  void start();

  // Continues the call on a request thread, inside a read transaction. An error that `next` returns becomes the answer.
  void resume(std::function<Result<>(StoreReaders&)> next);

  // Runs `action`. An error that it returns, or an exception that it throws, becomes the answer.
  void guard(const std::function<Result<>()>& action) const;

  // Declares that the call keeps about so much more memory until it ends or is parked. While one caller's calls keep
  // much, that caller's further requests wait.
  void charge_memory(Bytes memory);

  // Finds the run in the call's project that its user means by that name or id. It may add to `notices`.
  Result<Run> find_run(StoreReaders& store, const std::string& run) const;

  // Fails unless the caller is the run's owner or an administrator. It guards whatever acts under the run's Unix
  // account.
  Result<> require_owner(const Run& run) const;

  const CallContext& context;
  Engine& engine;
  net::Request request;
  net::Reply reply;
  Token token;          // The token's subject is the user, or the agent's node.
  User user;            // This is set only for a user's token.
  std::string project;  // This is set only for a route that needs a role in a project.
  Role role = Role::read_only;
  os::Steady::time_point arrived = os::Steady::now();
  // The waiters' sequence number from before the handler last read the store.
  Waiters::Sequence sequence = 0;
  std::function<Result<>(Call&, StoreReaders&)> handle;
  mutable std::vector<std::string> notices;  // The notices are sent in a header of the answer.
  WorkOwner work_owner;

 private:
  void work(StoreReaders& store, const std::function<Result<>(StoreReaders&)>& next);

  std::vector<std::shared_ptr<void>> memory_charges_;
};

using CallPtr = std::shared_ptr<Call>;

}  // namespace inspan::server
