// Revoking tokens. A token ends with the one that it was made with, through any depth.
#pragma once

#include <cstdint>
#include <vector>

#include "protocol/api/people.h"
#include "server/store/database.h"

namespace inspan::server {

inline constexpr const char* kLoginLabel = "web page";

// A login to the web page, or the ticket for one.
bool is_login(const Token& token);

// Whether a token that came from `origin` was made for another user or for a machine.
bool is_issued(const Token& token, const Token& origin);

// What stays although it came from a revoked token, with all that was made with it in turn.
struct Spared {
  std::vector<std::int64_t> ids;
  bool issued = true;
};

// `all` is in the order of ids, and `roots` are one user's. A token that is kept takes the place of the revoked one
// under that one's parent.
api::Revocation plan_revocation(const std::vector<Token>& all, const std::vector<Token>& roots, const Spared& spared);

Result<> carry_out(store::Database& db, const api::Revocation& revocation);

// Revokes tokens of one user's with all that they made for that user, and keeps what they issued.
Result<api::Revocation> revoke_own(store::Database& db, const std::vector<Token>& tokens);

// Comes before a new token is made with this one, which may have been revoked since its request was let in.
Result<> require_unrevoked(store::Database& db, const Token& token);

}  // namespace inspan::server
