// Users and their tokens.
#include <algorithm>

#include "model/text.h"
#include "server/access.h"
#include "server/edits.h"
#include "server/identity.h"
#include "server/router.h"
#include "store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kMostTokens = 1000;
constexpr std::size_t kLongestLabel = 100;

Result<api::UserView> user_view(store::Database& db, const User& user) {
  INSPAN_TRY(projects, store::memberships_of(db, user.name));
  return api::UserView{user.name, user.admin, user.unix_user, std::move(projects)};
}

Result<> check_mapping(const User& user) {
  if (!user.unix_user) return {};
  const std::string& account = *user.unix_user;
  if (account.empty() || account.size() > 255 || printable(account) != account ||
      account.find_first_of(" :/") != std::string::npos) {
    return fail(ErrorKind::invalid, "'{}' is not the name of a Unix account", printable(account.substr(0, 100)));
  }
  if (account == "root" && !user.admin) return fail(ErrorKind::invalid, "only an administrator can be mapped to root");
  return {};
}

std::string described(const User& user) {
  return fmt::format("{} ({}{})", user.name, user.admin ? "administrator, " : "",
                     user.unix_user ? "Unix account " + *user.unix_user : "an account of their own");
}

Result<> who_am_i(const Call& call, Readers& store, api::None /*unused*/) {
  return user_view(store.state, call.user).map([&](api::UserView view) {
    view.banner = call.server.settings.banner;
    call.answer(view);
  });
}

Result<> list_users(const Call& call, Readers& store, api::None /*unused*/) {
  INSPAN_TRY(users, store::all_users(store.state));
  std::vector<api::UserView> views;
  for (const User& user : users) {
    INSPAN_TRY(view, user_view(store.state, user));
    views.push_back(std::move(view));
  }
  call.answer(views);
  return {};
}

Result<> add_user(Call& call, Readers& store, api::None /*unused*/, const api::NewUser& request) {
  const User user{request.name, request.admin, request.unix_user};
  INSPAN_CHECK(check_name("user", user.name));
  INSPAN_CHECK(check_name("project", request.project));
  INSPAN_CHECK(check_mapping(user));
  INSPAN_TRY(present, store::find_user(store.state, user.name));
  INSPAN_TRY(has_run, store::has_had_runs(store.state, user.name));
  if (has_run && !present && !request.returning) {
    return fail(ErrorKind::conflict,
                "a removed user had the name {}, and a new one would get their outputs and their Unix account; choose "
                "another, or add --returning if they are the same person",
                user.name);
  }
  return edit(call, [&call, user, request](Step& step) -> Result<api::NewToken> {
    INSPAN_TRY(same, store::find_user(step.db, user.name));
    if (same)
      return fail(ErrorKind::conflict, "{0} exists; `inspan token create --user {0}` makes them another token",
                  user.name);
    INSPAN_TRY(project, store::find_project(step.db, request.project));
    if (!project) {
      INSPAN_CHECK(store::put_project(step.db, {request.project}));
      record(step, call, "project.added", "added project " + request.project, request.project);
    }
    INSPAN_CHECK(store::put_user(step.db, user));
    INSPAN_CHECK(store::put_member(step.db, {request.project, user.name, request.role}));
    record(step, call, "user.added",
           fmt::format("added {} to {} as {}", described(user), request.project, name_of(request.role)));
    return issue_token(step, call.server, {.subject = user.name, .label = "first"}, std::nullopt);
  });
}

Result<> change_user(Call& call, Readers& /*unused*/, const api::Named& params, const api::UserChange& change) {
  return edit(call, [&call, params, change](Step& step) -> Result<> {
    INSPAN_TRY(user, existing_user(step.db, params.name));
    user.admin = change.admin.value_or(user.admin);
    if (change.unix_user) user.unix_user = change.unix_user->empty() ? std::nullopt : change.unix_user;
    if (user.name == kFirstUser && !user.admin)
      return fail(ErrorKind::conflict, "{} is always an administrator", kFirstUser);
    INSPAN_CHECK(check_mapping(user));
    if (!user.admin) {
      INSPAN_TRY(admins_only, store::tokens_of_user(step.db, user.name));
      std::erase_if(admins_only, [](const Token& token) { return token.kind == TokenKind::user; });
      INSPAN_CHECK(store::delete_tokens(step.db, admins_only));
    }
    record(step, call, "user.changed", "changed " + described(user));
    return store::put_user(step.db, user);
  });
}

Result<> remove_user(Call& call, Readers& /*unused*/, const api::Named& params) {
  return edit(call, [&call, name = params.name](Step& step) -> Result<> {
    INSPAN_CHECK(existing_user(step.db, name));
    if (name == kFirstUser) return fail(ErrorKind::conflict, "{} cannot be removed", kFirstUser);
    for (const auto& [id, run] : step.state.runs) {
      if (run.submission->user != name || is_final(run.state.status)) continue;
      return fail(ErrorKind::conflict,
                  "{} has unfinished runs, such as {} in project {}; stop them first, or revoke the user's tokens",
                  name, run.submission->name, run.submission->project);
    }
    INSPAN_TRY(tokens, store::tokens_of_user(step.db, name));
    INSPAN_CHECK(store::delete_tokens(step.db, tokens));
    record(step, call, "user.removed", "removed " + name);
    return store::delete_user(step.db, name);
  });
}

Result<> list_tokens(const Call& call, Readers& store, api::None /*unused*/) {
  INSPAN_TRY(tokens,
             call.user.admin ? store::all_tokens(store.state) : store::tokens_of_user(store.state, call.user.name));
  call.answer(tokens);
  return {};
}

Result<> create_token(Call& call, Readers& /*unused*/, api::None /*unused*/, api::TokenRequest request) {
  const std::string user = request.user.value_or(call.user.name);
  if (user != call.user.name && !call.user.admin)
    return fail(ErrorKind::forbidden, "only an administrator may make another user's token");
  const TokenKind kind = request.metrics      ? TokenKind::metrics
                         : request.kubernetes ? TokenKind::kubernetes
                                              : TokenKind::user;
  if (request.metrics && request.kubernetes)
    return fail(ErrorKind::invalid, "a token is for metrics or for kubernetes");
  if (kind != TokenKind::user && !call.user.admin)
    return fail(ErrorKind::forbidden, "only an administrator may make a token for {}, which shows every project",
                name_of(kind));
  if (kind != TokenKind::user && request.user)
    return fail(ErrorKind::invalid, "a token for {} is of no other user", name_of(kind));
  if (request.label.size() > kLongestLabel)
    return fail(ErrorKind::invalid, "a label has at most {} characters", kLongestLabel);
  // Or a token that expires could be traded for one that does not.
  if (const auto& expiry = call.token.expires_at)
    request.lasts_ms = std::min(request.lasts_ms.value_or(Duration::max()), *expiry - os::now());
  return edit(call, [kind, &call, user, request](Step& step) -> Result<api::NewToken> {
    INSPAN_CHECK(existing_user(step.db, user));
    INSPAN_TRY(others, store::tokens_of_user(step.db, user));
    if (others.size() >= kMostTokens)
      return fail(ErrorKind::conflict, "{} has {} tokens, which is the limit", user, kMostTokens);
    const Token wanted{.kind = kind, .subject = user, .label = printable(request.label)};
    INSPAN_TRY(token, issue_token(step, call.server, wanted, request.lasts_ms));
    record(step, call, "token.created", fmt::format("made token {} for {}", token.id, user));
    return token;
  });
}

Result<> revoke_token(Call& call, Readers& /*unused*/, const api::TokenParams& params) {
  return edit(call, [&call, id = params.id](Step& step) -> Result<> {
    INSPAN_TRY(token, store::token_by_id(step.db, id));
    if (!token || (!call.user.admin && (token->kind != TokenKind::user || token->subject != call.user.name))) {
      return fail(ErrorKind::not_found, "there is no token {} of yours; `inspan token` lists them", id);
    }
    if (const auto node = step.state.nodes.find(token->subject);
        token->kind == TokenKind::node && node != step.state.nodes.end()) {
      step.state.pending.hang_ups.push_back(node->second.link);
    }
    record(step, call, "token.revoked",
           fmt::format("revoked {} token {} of {}", name_of(token->kind), id, token->subject));
    return store::delete_tokens(step.db, {*token});
  });
}

}  // namespace

void add_user_routes(Router& router) {
  router.add(api::kWhoAmI, who_am_i);
  router.add(api::kListUsers, list_users);
  router.add(api::kAddUser, add_user);
  router.add(api::kChangeUser, change_user);
  router.add(api::kRemoveUser, remove_user);
  router.add(api::kListTokens, list_tokens);
  router.add(api::kCreateToken, create_token);
  router.add(api::kRevokeToken, revoke_token);
}

}  // namespace inspan::server
