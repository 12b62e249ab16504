// The API client, which calls the server that the user is logged in to.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "base/net/http_client.h"
#include "protocol/api/login.h"
#include "protocol/api/routes.h"

namespace inspan::client {

struct RequestOptions {
  // How long to keep retrying a server that has gone away after it was reached, as it does over a restart.
  Duration retry_timeout = std::chrono::seconds(5);
  // A signal ends the call, which then fails. This is only for calls that change nothing.
  bool interruptible = false;
  net::Headers headers;
  // The call is not one that the user asked for, so neither its notices nor the loss of the server are shown.
  bool quiet = false;
};

// The options for calls that wait on a run, which may outlast any number of restarts of the server.
inline const RequestOptions kLongPoll{.retry_timeout = std::chrono::years(10), .interruptible = true};

// A blocking client of the API, with retries and exponential backoff. It owns an event loop, which runs during each
// call. Only one thread may use a client.
class Client {
 public:
  // Opens the current login. The project is the flag's, or else INSPAN_PROJECT, or else the login's.
  static Result<std::unique_ptr<Client>> open(const std::optional<std::string>& project_flag);

  // Opens a login that is not saved yet.
  static Result<std::unique_ptr<Client>> open_with(const api::Login& login);

  // Calls a route, with the client's project filled into its parameters. Returns the decoded answer or, for a route
  // whose answer is api::Raw, the whole response.
  template <class Params, class Body, class Answer>
  auto call(const api::Route<Params, Body, Answer>& route, const std::type_identity_t<Params>& given = {},
            const std::type_identity_t<Body>& body = {}, const RequestOptions& request_options = {}) {
    Result<net::Response> response = send(route, json::encode(in_project(given)), body_text(body), request_options);
    if constexpr (std::is_same_v<Answer, api::Raw>) {
      return response;
    } else {
      return response.and_then(
          [](const net::Response& good) { return json::decode<Answer>(good.body).map_error(decode_error); });
    }
  }

  // Calls a route that upgrades the connection, on a connection of its own. The result lives on `loop()`.
  template <class Params>
  Result<net::Upgraded> upgrade(const api::Route<Params, api::None, api::Raw>& route,
                                std::type_identity_t<Params> params) {
    params.project = project_;
    return send_upgrade(route, json::encode(params));
  }

  // Returns the event loop. Other callbacks on it also run during every call.
  net::Loop& loop() { return loop_; }

  // Counts these signals from now on, instead of letting them end the program.
  void catch_signals(const std::vector<int>& signals);

  // Interrupts a call as a signal would. Only the loop's own callbacks may call this.
  void interrupt() { ++signals_; }

  // Returns whether a signal has come since the last call of this function.
  bool take_signal();

  // Returns the first of the server's addresses, without a trailing slash.
  std::string server() const {
    return login_.server.substr(0, login_.server.find_last_not_of('/', login_.server.find(',') - 1) + 1);
  }

  // Returns whether any request may have reached the server.
  bool reached() const { return reached_; }

  // Runs the loop for that long, or until a signal comes.
  void sleep(Duration length);

 private:
  template <class Params>
  Params in_project(Params params) const {
    if constexpr (requires { params.project; }) params.project = project_;
    return params;
  }

  explicit Client(std::optional<std::string> project) : project_(std::move(project)) {}

  static std::string body_text(api::None /*unused*/) { return {}; }
  static std::string body_text(const api::Raw& body) { return body.bytes; }
  template <class Body>
  static std::string body_text(const Body& body) {
    if constexpr (std::is_base_of_v<api::Configuration, Body>) {
      return body.json;
    } else {
      return json::encode(body);
    }
  }
  static Error decode_error(const Error& cause);

  void print_notices(const net::Response& response);
  Result<> log_in();
  Result<> use(api::Login login);
  Error unreachable(const Error& cause) const;
  Result<net::Upgraded> send_upgrade(const api::RouteInfo& route, const std::string& params);
  Result<net::Response> send(const api::RouteInfo& route, const std::string& params, std::string body,
                             const RequestOptions& request_options);
  Result<net::Response> send_once(net::Request request, bool interruptible);

  net::Loop loop_;
  api::Login login_;
  bool is_local_ = false;
  std::optional<std::string> project_;
  std::optional<net::HttpClient> http_;
  bool reached_ = false;
  int signals_ = 0;
  std::set<std::string> notices_;  // The notices that have been shown, so that none is shown twice.
};

}  // namespace inspan::client
