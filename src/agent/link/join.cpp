#include "agent/link/join.h"

#include <thread>

#include "agent/link/identity.h"
#include "base/net/http_client.h"
#include "base/os/digest.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "protocol/api/link.h"
#include "protocol/api/nodes.h"
#include "protocol/api/problem.h"
#include "protocol/api/token.h"

namespace inspan::agent {
namespace {

Result<> send_join_request(const std::vector<net::Address>& servers, const std::string& token,
                           const api::JoinRequest& request) {
  net::Loop loop;
  net::HttpClient client(loop, servers, api::fingerprint_in(token));
  std::optional<Result<net::Response>> answer;
  client.send({std::string(api::kJoin.method),
               api::target_of(api::kJoin, "{}"),
               {{"authorization", "Bearer " + token}},
               json::encode(request)},
              std::chrono::seconds(30), [&](Result<net::Response> response) { answer = std::move(response); });
  loop.run_until([&] { return answer.has_value(); });
  if (!*answer)
    return fail(answer->error().kind, "cannot reach the server at {}: {}", to_text(servers.front()),
                answer->error().message);
  return (*answer)->status == 200 ? Result<>() : fail(api::error_of(**answer));
}

}  // namespace

Result<std::string> join(const std::string& folder, const std::vector<net::Address>& servers, const std::string& token,
                         const std::string& name, Duration timeout) {
  const std::optional<api::TokenKind> kind = api::token_kind_of(token);
  if (kind == api::TokenKind::node) return token;
  if (kind != api::TokenKind::join)
    return fail(ErrorKind::invalid, "--token: this is not a join token; `inspan node token` prints one");
  INSPAN_TRY(identity, load_identity(folder));
  if (identity.joined_with == os::sha256_hex(token)) return identity.token;

  // The node's token is on disk before the server hears of it, so that the request can be repeated if the answer is
  // lost.
  const std::string fingerprint = api::fingerprint_in(token);
  const bool same_server = !identity.token.empty() && api::fingerprint_in(identity.token) == fingerprint;
  std::string own = same_server ? identity.token : api::make_token(api::TokenKind::node, fingerprint);
  if (identity.joined_with.empty()) {
    identity.token = own;
    INSPAN_CHECK(save_identity(folder, identity));
  }
  const api::JoinRequest request{api::kProtocolVersion, name, api::hash_token(own)};
  const auto deadline = os::Steady::now() + timeout;
  Result<> joined = send_join_request(servers, token, request);
  for (bool first = true; !joined && joined.error().kind == ErrorKind::unavailable && os::Steady::now() < deadline;
       first = false) {
    if (first) log::warn("{}; trying again", joined.error().message);
    std::this_thread::sleep_for(std::chrono::seconds(1));
    joined = send_join_request(servers, token, request);
  }
  INSPAN_CHECK(joined);
  identity.token = own;
  identity.joined_with = os::sha256_hex(token);
  INSPAN_CHECK(save_identity(folder, identity));
  log::info("joined as node {}", name);
  return own;
}

}  // namespace inspan::agent
