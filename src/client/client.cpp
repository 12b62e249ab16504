#include "client/client.h"

#include <algorithm>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/api/link.h"
#include "protocol/api/notices.h"
#include "protocol/api/problem.h"
#include "protocol/api/token.h"
#include "term/terminal.h"

namespace inspan::client {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRequestTimeout = api::kLongPollTimeout + 20s;
constexpr Duration kQuietRetryPeriod = 2s;
constexpr Duration kFailoverTimeout = 15s;  // How long to wait for a standby to take over.

}  // namespace

Result<std::unique_ptr<Client>> Client::open(const std::optional<std::string>& project_flag) {
  std::unique_ptr<Client> client(new Client(project_flag ? project_flag : os::variable("INSPAN_PROJECT")));
  INSPAN_CHECK(client->log_in());
  if (!client->project_) client->project_ = client->login_.project;
  return client;
}

Result<std::unique_ptr<Client>> Client::open_with(const api::Login& login) {
  std::unique_ptr<Client> client(new Client(login.project));
  INSPAN_CHECK(client->use(login));
  return client;
}

Result<> Client::use(api::Login login) {
  login_ = std::move(login);
  INSPAN_TRY(addresses, net::parse_server_urls(login_.server));
  http_.emplace(loop_, std::move(addresses), api::fingerprint_in(login_.token));
  return {};
}

Result<> Client::log_in() {
  const std::optional<std::string> server = os::variable("INSPAN_SERVER");
  const std::optional<std::string> token = os::variable("INSPAN_TOKEN");
  const std::string context = api::current_context();
  const Result<api::Login> saved = api::load_login(context);
  // A saved token goes only to the server that it came from.
  const bool is_saved = saved && server.value_or(saved->server) == saved->server;
  is_local_ = is_saved && context == api::local_context();
  if (is_saved) return use({saved->server, token.value_or(saved->token), saved->project});
  if (server && token) return use({*server, *token, std::nullopt});
  if (server) return fail(ErrorKind::unauthorized, "INSPAN_SERVER is set, so INSPAN_TOKEN must be too");
  if (saved.error().kind != ErrorKind::not_found || context != api::local_context()) return fail(saved.error());
  return fail(ErrorKind::unavailable,
              "no server is running here; start one with `inspan server -d`, or use `inspan login`");
}

Error Client::unreachable(const Error& cause) const {
  if (cause.kind == ErrorKind::unauthorized)
    return {cause.kind, fmt::format("{} is not the server that issued the token: {}", login_.server, cause.message)};
  if (!is_local_ && login_.server.starts_with("http:") && cause.message.find("closed") != std::string::npos) {
    return {ErrorKind::unavailable,
            fmt::format("{} closed the connection; a server that other machines can reach accepts only https://",
                        login_.server)};
  }
  return {ErrorKind::unavailable, fmt::format("no server answers at {} ({}){}", login_.server, cause.message,
                                              is_local_ ? "; start it with `inspan server -d`" : "")};
}

Result<net::Upgraded> Client::send_upgrade(const api::RouteInfo& route, const std::string& params) {
  INSPAN_TRY(addresses, net::parse_server_urls(login_.server));
  net::HttpClient own(loop_, std::move(addresses), api::fingerprint_in(login_.token));
  std::optional<Result<net::Response>> answer;
  own.send({std::string(route.method),
            api::target_of(route, params),
            {{"authorization", "Bearer " + login_.token}, {"connection", "upgrade"}, {"upgrade", api::kLinkProtocol}},
            ""},
           kRequestTimeout, [&](Result<net::Response> response) { answer = std::move(response); });
  loop_.run_until([&] { return answer.has_value(); });
  if (!*answer) return fail(unreachable(answer->error()));
  if ((*answer)->status != 101) return fail(api::error_of(**answer));
  return own.upgrade();
}

Error Client::decode_error(const Error& cause) {
  return {ErrorKind::failed, "this CLI cannot read the server's answer: " + cause.message};
}

void Client::print_notices(const net::Response& response) {
  std::vector<std::string> notices;
  boost::split(notices, net::header(response.headers, api::kNoticeHeader), boost::is_any_of(api::kNoticeSeparator));
  for (const std::string& notice : notices) {
    if (!notice.empty() && notices_.insert(notice).second) term::note(printable(notice));
  }
}

void Client::catch_signals(const std::vector<int>& signals) {
  loop_.on_signals(signals, [this](int /*unused*/) { ++signals_; });
}

bool Client::take_signal() {
  return std::exchange(signals_, 0) > 0;
}

void Client::sleep(Duration length) {
  bool over = false;
  net::Timer timer(loop_);
  timer.set(length, [&] { over = true; });
  loop_.run_until([&, before = signals_] { return over || signals_ > before; });
}

Result<net::Response> Client::send_once(net::Request request, bool interruptible) {
  std::optional<Result<net::Response>> answer;
  request.headers["authorization"] = "Bearer " + login_.token;
  http_->send(std::move(request), kRequestTimeout,
              [&](Result<net::Response> response) { answer = std::move(response); });
  loop_.run_until([&] {
    if (interruptible && signals_ > 0) http_->cancel();
    return answer.has_value();
  });
  reached_ |= http_->reached();
  return std::move(*answer);
}

Result<net::Response> Client::send(const api::RouteInfo& route, const std::string& params, std::string body,
                                   const RequestOptions& request_options) {
  net::Request request{std::string(route.method), api::target_of(route, params), request_options.headers,
                       std::move(body)};
  if (!request.body.empty()) request.headers["content-type"] = "application/json";
  std::optional<os::Steady::time_point> failing_since;
  bool has_reported = false;
  for (Duration pause = 20ms;; pause = std::min<Duration>(pause * 2, 1s)) {
    Result<net::Response> response = send_once(request, request_options.interruptible);
    const bool is_unavailable = !response || response->headers.contains("retry-after");
    if (!is_unavailable && has_reported) term::note("the server is back");
    if (!is_unavailable && response->status != 200) return fail(api::error_of(*response));
    if (!is_unavailable) {
      if (!request_options.quiet) print_notices(*response);
      return response;
    }

    failing_since = failing_since.value_or(os::Steady::now());
    const auto failing_for = os::Steady::now() - *failing_since;
    const bool interrupted = signals_ > 0 && (request_options.interruptible || failing_for > kQuietRetryPeriod);
    const Duration retry_timeout = !response  ? request_options.retry_timeout
                                   : reached_ ? std::max(request_options.retry_timeout, kFailoverTimeout)
                                              : kFailoverTimeout;
    if (response && (interrupted || failing_for > retry_timeout)) return fail(api::error_of(*response));
    if (!response &&
        (!reached_ || interrupted || failing_for > retry_timeout || response.error().kind == ErrorKind::unauthorized))
      return fail(unreachable(response.error()));
    if (failing_for > kQuietRetryPeriod && !request_options.quiet && !std::exchange(has_reported, true)) {
      term::note((response ? api::error_of(*response).message : "lost the server at " + login_.server) +
                 "; jobs keep running; trying again");
    }
    sleep(pause);
    // A local server that restarts may listen on another address.
    if (const auto local = api::load_login(api::local_context());
        is_local_ && local && local->server != login_.server) {
      INSPAN_CHECK(use({local->server, login_.token, login_.project}));
    }
  }
}

}  // namespace inspan::client
