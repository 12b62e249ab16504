// A client for inspan's server, for use on the event loop's thread.
#pragma once

#include <deque>

#include "base/net/http_client.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"
#include "protocol/api/token.h"

namespace inspan::kube {

// A queue of API calls, which are sent one after another and so arrive in order.
class ServerClient {
 public:
  ServerClient(net::Loop& loop, std::vector<net::Address> servers, std::string token, Duration timeout)
      : client_(loop, std::move(servers), api::fingerprint_in(token)), token_(std::move(token)), timeout_(timeout) {}

  template <class Params, class Body, class Answer>
  void call(const api::Route<Params, Body, Answer>& route, const Params& params, const Body& body,
            std::type_identity_t<std::function<void(Result<Answer>)>> done) {
    waiting_.push_back(
        {{std::string(route.method),
          api::target_of(route, json::encode(params)),
          {{"authorization", "Bearer " + token_}},
          route.method == "GET" ? "" : json::encode(body)},
         [done = std::move(done)](const Result<net::Response>& response) {
           if (!response)
             return done(fail(ErrorKind::unavailable, "cannot reach inspan's server: {}", response.error().message));
           done(response->status == 200 ? json::decode<Answer>(response->body) : fail(api::error_of(*response)));
         }});
    if (waiting_.size() == 1) send_first(true);
  }

  bool is_idle() const { return waiting_.empty(); }

 private:
  // Sends the first call in the queue, and tries it once more if it fails. Every call is safe to repeat, and the server
  // closes a connection that has been idle.
  void send_first(bool may_repeat) {
    client_.send(waiting_.front().first, timeout_, [this, may_repeat](Result<net::Response> response) {
      if (!response && may_repeat) return send_first(false);
      const net::HttpClient::ResponseHandler done = std::move(waiting_.front().second);
      waiting_.pop_front();
      if (!waiting_.empty()) send_first(true);
      done(std::move(response));
    });
  }

  net::HttpClient client_;
  std::string token_;
  Duration timeout_;
  std::deque<std::pair<net::Request, net::HttpClient::ResponseHandler>> waiting_;
};

}  // namespace inspan::kube
