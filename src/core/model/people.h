// Users, projects, and the tokens that authenticate callers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/id.h"
#include "base/types/quantity.h"
#include "base/types/token_kind.h"

namespace inspan {

// A user's role in a project. Each role may do all that the one before it may.
enum class Role : std::uint8_t { read_only, member, manager };
INSPAN_VALUES(Role, read_only, member, manager)

struct Membership {
  std::string project;
  std::string user;
  Role role = Role::member;
};
INSPAN_FIELDS(Membership, project, user, role)

struct User {
  std::string name;
  bool admin = false;
  std::optional<std::string> unix_user;  // If this is absent, each node makes an account for the user.
  bool disabled = false;                 // None of the user's tokens is accepted, and their runs start nothing more.
};
INSPAN_FIELDS(User, name, admin, unix_user, disabled)

struct Project {
  std::string name;
  bool allow_privileged = false;
  std::vector<std::string> mount_prefixes;  // The prefixes of the host paths that the project's containers may mount.
};
INSPAN_FIELDS(Project, name, allow_privileged, mount_prefixes)

using TokenId = SerialId<struct TokenTag>;

// The record of a token. The secret itself is not kept.
struct Token {
  TokenId id;
  TokenKind kind = TokenKind::user;
  // The user or the node that the token stands for. For the other kinds, the user who made the token.
  std::string subject;
  std::string label;
  std::optional<std::string> fleet;  // The fleet that the node is in, or joins.
  Time created_at;
  std::optional<Time> expires_at;
  bool for_rental = false;  // This is the join token of a rented machine, and is valid only for the node in `subject`.
  std::optional<Time> grants_until;  // A ticket is traded once for a user's token. This is when that token expires.
  std::optional<TokenId> parent;     // The token that this one was made with, and with which it ends.
};
INSPAN_FIELDS(Token, id, kind, subject, label, fleet, created_at, expires_at, for_rental, grants_until, parent)

}  // namespace inspan
