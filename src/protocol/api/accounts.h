// The routes for users, tokens, projects and secrets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/people.h"
#include "protocol/api/routes.h"

namespace inspan::api {

// Parameters or a body that consist of one name.
struct Named {
  std::string name;
};
INSPAN_FIELDS(Named, name)

struct UserView {
  std::string name;
  bool admin = false;
  std::optional<std::string> unix_user;
  std::vector<Membership> projects;   // The first is the user's default project.
  std::optional<std::string> banner;  // The banner in the server's settings, for the caller.
  bool disabled = false;
};
INSPAN_FIELDS(UserView, name, admin, unix_user, projects, banner, disabled)

// A token that has just been made. This answer is the only time that the token is shown.
struct NewToken {
  TokenId id;
  std::string token;
  std::string server;  // The address at which others reach the server.
  std::optional<Time> expires_at;
};
INSPAN_FIELDS(NewToken, id, token, server, expires_at)

inline constexpr Route<None, None, UserView> kWhoAmI{{"GET", "/api/v1/me", "getMe", Access::user, "The caller"}};

inline constexpr Route<None, None, std::vector<UserView>> kListUsers{
    {"GET", "/api/v1/users", "listUsers", Access::admin, "Every user"}};

struct NewUser {
  std::string name;
  bool admin = false;
  std::optional<std::string> unix_user;
  std::string project = "main";
  Role role = Role::member;
  bool returning = false;  // Confirms that this is the removed user who had the same name.
};
INSPAN_FIELDS(NewUser, name, admin, unix_user, project, role, returning)

inline constexpr Route<None, NewUser, NewToken> kAddUser{
    {"POST", "/api/v1/users", "addUser", Access::admin,
     "Adds a user to a project, which is made if need be, and gives their first token"}};

// A partial update of a user. A null field stays as it is, and an empty `unix_user` removes the mapping.
struct UserChange {
  std::optional<bool> admin;
  std::optional<std::string> unix_user;
};
INSPAN_FIELDS(UserChange, admin, unix_user)

inline constexpr Route<Named, UserChange, None> kChangeUser{
    {"PATCH", "/api/v1/users/{name}", "changeUser", Access::admin, "Changes a user"}};

inline constexpr Route<Named, None, None> kRemoveUser{{"DELETE", "/api/v1/users/{name}", "removeUser", Access::admin,
                                                       "Removes a user who has no unfinished runs, with their tokens"}};

inline constexpr Route<None, None, std::vector<Token>> kListTokens{
    {"GET", "/api/v1/tokens", "listTokens", Access::user,
     "The caller's tokens or, for an administrator, everyone's and the nodes'"}};

struct TokenRequest {
  std::optional<std::string> user;  // Only an administrator may name another user.
  std::string label;
  std::optional<Duration> lasts_ms;
  bool metrics = false;     // Makes a token that can only read /metrics. This takes an administrator.
  bool kubernetes = false;  // Makes a token for inspan-kube, which can only place pods.
};
INSPAN_FIELDS(TokenRequest, user, label, lasts_ms, metrics, kubernetes)

inline constexpr Route<None, TokenRequest, NewToken> kCreateToken{
    {"POST", "/api/v1/tokens", "createToken", Access::user,
     "Makes a user's token, or one for metrics or for Kubernetes"}};

// What revoking an administrator's token does to the tokens that it has made for other users and for machines.
enum class IssuedTokenAction : std::uint8_t { keep, revoke };
INSPAN_VALUES(IssuedTokenAction, keep, revoke)

struct Revocation {
  std::vector<Token> revoked;  // The token that was named comes first.
  std::vector<Token> kept;     // The tokens that were made with a revoked token, and stay valid.
};
INSPAN_FIELDS(Revocation, revoked, kept)

struct TokenParams {
  TokenId id;
  std::optional<TokenId> keep;  // A token that was made with the revoked one, and stays as its replacement.
  std::optional<IssuedTokenAction>
      issued;  // This is required if the token made tokens for other users or for machines.
};
INSPAN_FIELDS(TokenParams, id, keep, issued)

inline constexpr Route<TokenParams, None, Revocation> kRevokeToken{
    {"DELETE", "/api/v1/tokens/{id}", "revokeToken", Access::user,
     "Revokes a token, and those that were made with it"}};

struct ProjectView {
  std::string name;
  bool allow_privileged = false;
  std::vector<std::string> mount_prefixes;
  std::vector<Membership> members;
  std::string guarantees;
  std::string limits;
  std::vector<std::string> shortfall;  // Why the hardware does not cover the guarantees just now.
};
INSPAN_FIELDS(ProjectView, name, allow_privileged, mount_prefixes, members, guarantees, limits, shortfall)

inline constexpr Route<None, None, std::vector<ProjectView>> kListProjects{
    {"GET", "/api/v1/projects", "listProjects", Access::user, "The caller's projects or, for an administrator, all"}};

inline constexpr Route<None, Named, None> kAddProject{
    {"POST", "/api/v1/projects", "addProject", Access::admin, "Adds a project"}};

// A partial update of a project. A null field stays as it is.
struct ProjectChange {
  std::optional<bool> allow_privileged;
  std::optional<std::vector<std::string>> mount_prefixes;
};
INSPAN_FIELDS(ProjectChange, allow_privileged, mount_prefixes)

inline constexpr Route<Named, ProjectChange, None> kChangeProject{{"PATCH", "/api/v1/projects/{name}", "changeProject",
                                                                   Access::admin,
                                                                   "Sets what a project's containers are allowed"}};

inline constexpr Route<Named, None, None> kRemoveProject{{"DELETE", "/api/v1/projects/{name}", "removeProject",
                                                          Access::admin, "Removes a project that has never had a run"}};

struct NamedInProject {
  std::string name;
  std::optional<std::string> project;
};
INSPAN_FIELDS(NamedInProject, name, project)

struct RoleRequest {
  Role role = Role::member;
};
INSPAN_FIELDS(RoleRequest, role)

inline constexpr Route<NamedInProject, RoleRequest, None> kSetMember{
    {"PUT", "/api/v1/members/{name}", "setMember", Access::manager,
     "Adds a user to the project, or changes their role"}};

inline constexpr Route<NamedInProject, None, None> kRemoveMember{
    {"DELETE", "/api/v1/members/{name}", "removeMember", Access::manager, "Takes a user out of the project"}};

struct SecretView {
  std::string name;
  Time updated_at;
};
INSPAN_FIELDS(SecretView, name, updated_at)

inline constexpr Route<ProjectParams, None, std::vector<SecretView>> kListSecrets{
    {"GET", "/api/v1/secrets", "listSecrets", Access::member,
     "The names of the project's secrets. No route gives a value"}};

struct SecretValue {
  std::string value;
};
INSPAN_FIELDS(SecretValue, value)

inline constexpr Route<NamedInProject, SecretValue, None> kSetSecret{
    {"PUT", "/api/v1/secrets/{name}", "setSecret", Access::manager,
     "Sets a secret, for attempts that start from now on"}};

inline constexpr Route<NamedInProject, None, None> kDeleteSecret{
    {"DELETE", "/api/v1/secrets/{name}", "deleteSecret", Access::manager, "Deletes a secret"}};

}  // namespace inspan::api
