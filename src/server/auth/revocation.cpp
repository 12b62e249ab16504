#include "server/auth/revocation.h"

#include <algorithm>
#include <map>
#include <optional>

#include "server/store/accounts.h"
#include "server/store/cluster.h"
#include "server/store/tokens.h"

namespace inspan::server {

bool is_login(const Token& token) {
  return token.label == kLoginLabel && token.expires_at;
}

bool is_issued(const Token& token, const Token& origin) {
  return token.subject != origin.subject || (token.kind != TokenKind::user && token.kind != TokenKind::ticket);
}

api::Revocation plan_revocation(const std::vector<Token>& all, const std::vector<Token>& roots,
                                const Exemptions& exemptions) {
  api::Revocation plan{.revoked = roots};
  std::map<TokenId, std::optional<TokenId>> parents;  // The parent of each revoked token, by id.
  for (const Token& root : roots) parents[root.id] = root.parent;
  // A token has a higher id than its parent, so one pass reaches every depth.
  for (const Token& token : all) {
    if (!token.parent || !parents.contains(*token.parent) || parents.contains(token.id)) continue;
    if (std::ranges::count(exemptions.ids, token.id) > 0 || (exemptions.issued && is_issued(token, roots.front()))) {
      plan.kept.push_back(token);
    } else {
      parents[token.id] = token.parent;
      plan.revoked.push_back(token);
    }
  }
  for (Token& token : plan.kept) {
    while (token.parent && parents.contains(*token.parent)) token.parent = parents.at(*token.parent);
  }
  return plan;
}

Result<> apply_revocation(store::Database& db, const api::Revocation& revocation) {
  for (const Token& token : revocation.kept) INSPAN_CHECK(store::update_token(db, token));
  return store::delete_tokens(db, revocation.revoked);
}

Result<api::Revocation> revoke_own(store::Database& db, const std::vector<Token>& tokens) {
  if (tokens.empty()) return api::Revocation();
  INSPAN_TRY(user, store::find_user(db, tokens.front().subject));
  // Only an administrator's tokens have descendants for other users, and nobody else should cause a read of all tokens.
  INSPAN_TRY(all, user && user->admin ? store::all_tokens(db) : store::tokens_of_user(db, tokens.front().subject));
  api::Revocation revocation = plan_revocation(all, tokens, {});
  INSPAN_CHECK(apply_revocation(db, revocation));
  return revocation;
}

Result<> require_unrevoked(store::Database& db, const Token& token) {
  // A standby that replaces its own token takes the same lock.
  INSPAN_CHECK(store::lock_cluster(db));
  INSPAN_TRY(stored, store::token_by_id(db, token.id));
  return stored ? Result<>() : fail(ErrorKind::unauthorized, "this token has been revoked");
}

}  // namespace inspan::server
