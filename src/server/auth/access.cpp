#include "server/auth/access.h"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>

#include "base/text/text.h"
#include "protocol/api/token.h"
#include "server/auth/identity.h"

namespace inspan::server {
namespace {

using api::Access;

Result<Token> authenticate(const std::string& credentials, store::Database& db, Access access) {
  TokenKind wanted = TokenKind::user;
  if (access == Access::ticket) wanted = TokenKind::ticket;
  if (access == Access::joiner) wanted = TokenKind::join;
  if (access == Access::agent) wanted = TokenKind::node;
  if (access == Access::kubernetes) wanted = TokenKind::kubernetes;
  constexpr std::string_view kScheme = "Bearer ";
  if (!boost::istarts_with(credentials, kScheme)) {
    return fail(ErrorKind::unauthorized, "a token is needed; send it as Authorization: Bearer TOKEN");
  }
  INSPAN_TRY(token, store::find_token(db, api::hash_token(credentials.substr(kScheme.size()))));
  if (!token)
    return fail(ErrorKind::unauthorized, "the server does not accept this token; it is wrong or has been revoked");
  if (token->kind != wanted && (access != Access::monitor || token->kind != TokenKind::metrics)) {
    return fail(ErrorKind::unauthorized,
                "the server does not accept this token here: it is a {} token, and this takes a {} token",
                name_of(token->kind), name_of(wanted));
  }
  if (token->expires_at && *token->expires_at <= os::now()) {
    return fail(ErrorKind::unauthorized, "this token expired {} ago; ask for a new one",
                to_text(os::now() - *token->expires_at));
  }
  return *token;
}

// Sets the call's project, which is the user's first unless the request names one, and requires at least that role in
// it.
Result<> authorize_in_project(Call& call, store::Database& db, Role least, const api::Arguments& arguments) {
  INSPAN_TRY(own, store::memberships_of(db, call.user.name));
  if (const auto named = arguments.find("project"); named != arguments.end()) {
    call.project = named->second;
  } else if (!own.empty() || call.user.admin) {
    call.project = own.empty() ? kFirstProject : own.front().project;
  } else {
    return fail(ErrorKind::forbidden, "{} is in no project; a project's manager can add them", call.user.name);
  }
  const std::string shown = printable(call.project.substr(0, 100));
  if (call.user.admin) {
    INSPAN_TRY(project, store::find_project(db, call.project));
    if (!project) return fail(ErrorKind::not_found, "there is no project '{}'; `inspan project` lists them", shown);
    call.role = Role::manager;
    return {};
  }
  const auto member = std::ranges::find(own, call.project, &Membership::project);
  if (member == own.end())
    return fail(ErrorKind::forbidden, "{} is not in a project named '{}'", call.user.name, shown);
  call.role = member->role;
  if (call.role >= least) return {};
  return fail(ErrorKind::forbidden, "this takes a {} of project {}, and {} is {}", name_of(least), shown,
              call.user.name, call.role == Role::member ? "a member" : "read-only");
}

// Returns the user whose token it is, or who made it for a machine. Fails if that user is removed or disabled.
Result<User> user_of_token(store::Database& db, const Token& token) {
  INSPAN_TRY(user, store::find_user(db, token.subject));
  if (!user) return fail(ErrorKind::unauthorized, "the server does not accept this token; its user has been removed");
  if (user->disabled) {
    return fail(ErrorKind::unauthorized, "the server does not accept this token; an administrator has disabled {}",
                user->name);
  }
  return std::move(*user);
}

Result<Token> require_member(store::Database& db, const Token& token, const std::string& project) {
  INSPAN_TRY(user, user_of_token(db, token));
  INSPAN_TRY(own, store::memberships_of(db, token.subject));
  const auto member = std::ranges::find(own, project, &Membership::project);
  if (user.admin || (member != own.end() && member->role >= Role::member)) return token;
  return fail(ErrorKind::forbidden, "this takes a member of project {}, and {} is {}",
              printable(project.substr(0, 100)), token.subject, member == own.end() ? "not in it" : "read-only");
}

Result<> authorize_from_store(Call& call, store::Database& db, Access access, const api::Arguments& arguments) {
  INSPAN_TRY(token, authenticate(net::header(call.request.headers, "authorization"), db, access));
  call.token = std::move(token);
  if (call.token.kind == TokenKind::node || call.token.for_rental) return {};
  INSPAN_TRY(user, user_of_token(db, call.token));
  if (call.token.kind != TokenKind::user) return {};
  call.user = std::move(user);
  if (access == Access::user || access == Access::monitor) return {};
  if (access == Access::admin)
    return call.user.admin ? Result<>() : fail(ErrorKind::forbidden, "only an administrator may do this");
  if (access == Access::viewer) return authorize_in_project(call, db, Role::read_only, arguments);
  return authorize_in_project(call, db, access == Access::member ? Role::member : Role::manager, arguments);
}

}  // namespace

Result<Token> authorize_member(store::Database& db, const std::string& authorization, const std::string& project) {
  INSPAN_TRY(token, authenticate(authorization, db, Access::user));
  return require_member(db, token, project);
}

Result<Token> authorize_member(store::Database& db, TokenId token, const std::string& project) {
  INSPAN_TRY(found, store::token_by_id(db, token));
  if (!found || found->expires_at.value_or(Time::max()) <= os::now())
    return fail(ErrorKind::unauthorized, "the token has expired or has been revoked");
  return require_member(db, *found, project);
}

Result<> authorize(Call& call, store::Database& db, Access access, const api::Arguments& arguments) {
  if (access == Access::anyone) return {};
  const auto project = arguments.find("project");
  std::string key = fmt::format("{} {} {}", api::hash_token(net::header(call.request.headers, "authorization")),
                                name_of(access), project == arguments.end() ? "" : "=" + project->second);
  AuthCache& auth_cache = call.context.auth_cache;
  if (const std::optional<AuthResult> known = auth_cache.find(key)) {
    std::tie(call.token, call.user, call.project, call.role) =
        std::tie(known->token, known->user, known->project, known->role);
    return {};
  }
  const std::int64_t generation = auth_cache.generation();
  INSPAN_CHECK(authorize_from_store(call, db, access, arguments));
  if (call.token.kind == TokenKind::user)
    auth_cache.put(std::move(key), {call.token, call.user, call.project, call.role}, generation);
  return {};
}

Result<> check_name(std::string_view what, const std::string& name) {
  constexpr std::size_t kMaxNameLength = 63;
  constexpr std::string_view kFirst = "abcdefghijklmnopqrstuvwxyz0123456789";
  if (!name.empty() && name.size() <= kMaxNameLength && kFirst.find(name.front()) != std::string_view::npos &&
      name.find_first_not_of(std::string(kFirst) + "-_.") == std::string::npos) {
    return {};
  }
  return fail(ErrorKind::invalid,
              "'{}' cannot name a {}: use up to {} of a-z, 0-9, '-', '_' and '.', beginning with a letter or digit",
              printable(name.substr(0, 100)), what, kMaxNameLength);
}

}  // namespace inspan::server
