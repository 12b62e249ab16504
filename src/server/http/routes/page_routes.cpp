// The routes for the web page's files, and for logging a browser in with a single-use ticket.
//
// The page sends its token in a header, like any other caller. There is no cookie, so another site cannot act as the
// user (CSRF).
#include <algorithm>

#include "protocol/api/overview.h"
#include "server/auth/revocation.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/page/files.h"
#include "server/store/cluster.h"

namespace inspan::server {
namespace {

constexpr Duration kTicketLifetime = std::chrono::minutes(2);
constexpr Duration kLoginLifetime = std::chrono::days(7);
constexpr std::ptrdiff_t kMaxLogins = 50;

constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

Result<> send_file(const Call& call, std::string_view name) {
  const std::optional<page::File> file = page::file_named(name);
  if (!file) return fail(ErrorKind::not_found, "the page has no such file");
  call.send(file->type, std::string(file->bytes),
            {{"content-security-policy", kContentSecurityPolicy},
             {"referrer-policy", "no-referrer"},
             {"cross-origin-opener-policy", "same-origin"},
             {"cross-origin-resource-policy", "same-origin"}});
  return {};
}

// Revokes the user's logins that have expired, and the oldest ones over the limit, since nobody removes logins by hand.
Result<> drop_old_logins(Step& step, const Token& caller) {
  INSPAN_TRY(tokens, store::tokens_of_user(step.db, caller.subject));
  std::erase_if(tokens, [](const Token& token) { return !is_login(token); });
  const auto has_expired = [&](const Token& token) { return token.expires_at <= step.now; };
  const auto expired = std::ranges::stable_partition(tokens, has_expired).begin() - tokens.begin();
  tokens.resize(std::max(expired, std::ssize(tokens) - kMaxLogins));
  INSPAN_CHECK(revoke_own(step.db, tokens));
  return {};
}

Result<> create_ticket(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const ClusterIdentity& cluster) {
  return commit_and_answer(call, [&call, &cluster](Step& step) -> Result<api::NewToken> {
    // The caller's own token may be revoked with the oldest logins. They are no loss if the request then fails.
    INSPAN_CHECK(drop_old_logins(step, call.token));
    INSPAN_CHECK(require_unrevoked(step.db, call.token));
    // The login ends no later than the caller's token. Otherwise a token that expires could be traded for one that
    // lasts longer.
    const Time until = std::min(step.now + kLoginLifetime, call.token.expires_at.value_or(Time::max()));
    return issue_token(step, cluster,
                       {.kind = TokenKind::ticket,
                        .subject = call.user.name,
                        .label = kLoginLabel,
                        .grants_until = until,
                        .parent = call.token.id},
                       kTicketLifetime);
  });
}

Result<> redeem_ticket(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const ClusterIdentity& cluster) {
  return commit_and_answer(call, [&call, &cluster](Step& step) -> Result<api::NewToken> {
    INSPAN_CHECK(store::lock_cluster(step.db));
    INSPAN_TRY(ticket, store::token_by_id(step.db, call.token.id));
    if (!ticket || ticket->grants_until <= step.now)
      return fail(ErrorKind::unauthorized, "this ticket has been used, or has expired");
    INSPAN_CHECK(store::delete_tokens(step.db, {*ticket}));
    INSPAN_TRY(token,
               issue_token(step, cluster, {.subject = ticket->subject, .label = kLoginLabel, .parent = ticket->parent},
                           *ticket->grants_until - step.now));
    record_event(step, call, "token.created", fmt::format("logged in to the web page, with token {}", token.id));
    return token;
  });
}

}  // namespace

void add_page_routes(Router& router, const ClusterIdentity& cluster) {
  router.add(api::kWebPage, [](const Call& call, StoreReaders& /*unused*/, api::None /*unused*/) {
    return send_file(call, "index.html");
  });
  router.add(api::kWebPageFile, [](const Call& call, StoreReaders& /*unused*/, const api::Named& file) {
    return send_file(call, file.name);
  });
  router.add(api::kCreateTicket, create_ticket, cluster);
  router.add(api::kRedeemTicket, redeem_ticket, cluster);
}

}  // namespace inspan::server
