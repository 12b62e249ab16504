// Users, projects, and the tokens that say who is asking.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"
#include "base/types/token_kind.h"

namespace inspan {

// In a project. Each may do all that the one before may.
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
  std::optional<std::string> unix_user;  // absent: each node makes an account for them
  bool disabled = false;                 // None of their tokens is accepted, and their runs start nothing more.
};
INSPAN_FIELDS(User, name, admin, unix_user, disabled)

struct Project {
  std::string name;
  bool allow_privileged = false;
  std::vector<std::string> mount_prefixes;  // of the host paths that its containers may mount
};
INSPAN_FIELDS(Project, name, allow_privileged, mount_prefixes)

// All but the token itself, which is not kept.
struct Token {
  std::int64_t id = 0;
  TokenKind kind = TokenKind::user;
  std::string subject;  // the user or the node; for the other kinds, the user who made it
  std::string label;
  std::optional<std::string> fleet;  // that the node is in, or joins
  Time created_at;
  std::optional<Time> expires_at;
  bool for_rental = false;             // a join token for the one node that is its subject
  std::optional<Time> grants_until;    // for a ticket, which is traded once for a user's token: when that expires
  std::optional<std::int64_t> parent;  // The token that it was made with, and with which it ends.
};
INSPAN_FIELDS(Token, id, kind, subject, label, fleet, created_at, expires_at, for_rental, grants_until, parent)

}  // namespace inspan
