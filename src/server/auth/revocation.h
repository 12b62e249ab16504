// Revoking tokens. Tokens form a tree, in which a token's parent is the one that it was made with, and revocation
// cascades to any depth.
#pragma once

#include <cstdint>
#include <vector>

#include "protocol/api/accounts.h"
#include "server/store/database.h"

namespace inspan::server {

inline constexpr const char* kLoginLabel = "web page";

// Returns whether the token is a login to the web page, or the ticket for one.
bool is_login(const Token& token);

// Returns whether a descendant of `origin` was issued, that is, made for another user or for a machine.
bool is_issued(const Token& token, const Token& origin);

// The descendants of a revoked token that are kept, each with all of its own descendants.
struct Exemptions {
  std::vector<TokenId> ids;
  // Whether issued tokens are kept (see `is_issued`).
  bool issued = true;
};

// Works out which tokens are revoked along with `roots`, which are one user's. `all` is in the order of ids. A token
// that is kept is reparented to its nearest ancestor that is not revoked.
api::Revocation plan_revocation(const std::vector<Token>& all, const std::vector<Token>& roots,
                                const Exemptions& exemptions);

Result<> apply_revocation(store::Database& db, const api::Revocation& revocation);

// Revokes tokens of one user, with their descendants for that same user. The tokens that they issued are kept.
Result<api::Revocation> revoke_own(store::Database& db, const std::vector<Token>& tokens);

// Fails if the token has been revoked since its request was authorized. Call this before making a new token with it.
Result<> require_unrevoked(store::Database& db, const Token& token);

}  // namespace inspan::server
