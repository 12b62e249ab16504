#include "agent/node/exporter.h"

#include "base/net/connection_budget.h"
#include "base/net/http_server.h"
#include "base/os/digest.h"
#include "base/os/log.h"
#include "protocol/api/problem.h"
#include "protocol/metrics/page.h"

namespace inspan::agent {
namespace {

// The agent needs its descriptors and its time for jobs, and only a few scrapers ever call.
constexpr std::size_t kMaxScrapers = 64;

Result<> admit(const net::Request& request, const std::optional<std::string>& token) {
  // The hashes are compared, so that the time taken tells a timing attack nothing of the token.
  if (token && os::sha256_hex(net::header(request.headers, "authorization")) != os::sha256_hex("Bearer " + *token))
    return fail(ErrorKind::unauthorized, "the token of --metrics-token-file is needed, as Authorization: Bearer TOKEN");
  if (request.method != "GET" || to_text(net::Target{request.target.path, {}}) != "/metrics")
    return fail(ErrorKind::not_found, "an agent serves only GET /metrics");
  return {};
}

}  // namespace

Result<std::unique_ptr<net::Listener>> serve_metrics(net::Loop& loop, const ExporterOptions& options,
                                                     std::function<std::string()> page) {
  INSPAN_TRY(listener, net::Listener::open(loop, options.address));
  net::limit_anonymous_connections(kMaxScrapers);
  log::info("serving metrics at http://{}/metrics", to_text(listener->address()));
  const net::Handler handler = [token = options.token, page = std::move(page)](const Result<net::Request>& request,
                                                                               const net::Reply& reply) {
    const Result<> admitted = request.and_then([&](const net::Request& asked) { return admit(asked, token); });
    reply.send(admitted ? net::Response{200, {{"content-type", metrics::kContentType}}, page()}
                        : api::response_of(admitted.error()));
  };
  listener->accept([&loop, handler](net::StreamPtr stream) { net::serve_http(loop, {std::move(stream)}, handler); });
  return std::move(listener);
}

}  // namespace inspan::agent
