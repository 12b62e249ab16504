#include "server/http/routes/edits.h"

#include "base/text/text.h"
#include "protocol/api/token.h"

namespace inspan::server {

void record_event(Step& step, const Call& call, std::string kind, std::string message,
                  std::optional<std::string> project) {
  control::on_audit_event(step.state, {.time = step.now,
                                       .kind = std::move(kind),
                                       .actor = call.token.subject,
                                       .project = std::move(project),
                                       .message = std::move(message)});
}

Result<User> existing_user(store::Database& db, const std::string& name) {
  INSPAN_TRY(user, store::find_user(db, name));
  if (!user) return fail(ErrorKind::not_found, "there is no user '{}'", printable(name.substr(0, 100)));
  return *user;
}

Result<api::NewToken> issue_token(Step& step, const ClusterIdentity& cluster, Token token,
                                  std::optional<Duration> lifetime) {
  constexpr Duration kMaxTokenLifetime = std::chrono::years(10);
  if (lifetime && (*lifetime <= Duration() || *lifetime > kMaxTokenLifetime))
    return fail(ErrorKind::invalid, "a token can last up to 10 years");
  token.created_at = step.now;
  if (lifetime) token.expires_at = step.now + *lifetime;
  std::string text = api::make_token(token.kind, cluster.fingerprint);
  INSPAN_TRY(id, store::add_token(step.db, api::hash_token(text), token));
  return api::NewToken{id, std::move(text), cluster.public_url, token.expires_at};
}

}  // namespace inspan::server
