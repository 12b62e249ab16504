// The routes for users and their tokens.
#include <algorithm>
#include <ranges>
#include <utility>

#include "base/text/masking.h"
#include "base/text/text.h"
#include "protocol/api/lockout.h"
#include "protocol/api/token_text.h"
#include "server/auth/access.h"
#include "server/auth/identity.h"
#include "server/auth/revocation.h"
#include "server/auth/run_rights.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kMaxTokensPerUser = 1000;
constexpr std::size_t kMaxLabelLength = 100;

Result<api::UserView> user_view(store::Database& db, const User& user) {
  INSPAN_TRY(projects, store::memberships_of(db, user.name));
  return api::UserView{user.name, user.admin, user.unix_user, std::move(projects), std::nullopt, user.disabled};
}

Result<> check_unix_account(const User& user) {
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

// Fails unless another administrator is enabled. Call it before the user is disabled, demoted or removed.
Result<> require_another_admin(store::Database& db, const std::string& name) {
  INSPAN_TRY(users, store::all_users(db));
  if (std::ranges::any_of(users, [&](const User& user) { return user.admin && !user.disabled && user.name != name; }))
    return {};
  return fail(ErrorKind::conflict, "{} is the last administrator who is not disabled; add or enable another first",
              name);
}

Result<> who_am_i(const Call& call, StoreReaders& store, api::None /*unused*/, const config::ServerSettings& settings) {
  return user_view(store.state, call.user).map([&](api::UserView view) {
    view.banner = settings.banner;
    call.answer(view);
  });
}

Result<> list_users(const Call& call, StoreReaders& store, api::None /*unused*/) {
  INSPAN_TRY(users, store::all_users(store.state));
  std::vector<api::UserView> views;
  for (const User& user : users) {
    INSPAN_TRY(view, user_view(store.state, user));
    views.push_back(std::move(view));
  }
  call.answer(views);
  return {};
}

Result<> add_user(Call& call, StoreReaders& store, api::None /*unused*/, const api::NewUser& request,
                  const ClusterIdentity& cluster) {
  const User user{request.name, request.admin, request.unix_user};
  INSPAN_CHECK(check_name("user", user.name));
  INSPAN_CHECK(check_name("project", request.project));
  INSPAN_CHECK(check_unix_account(user));
  INSPAN_TRY(present, store::find_user(store.state, user.name));
  INSPAN_TRY(has_run, store::has_had_runs(store.state, user.name));
  if (has_run && !present && !request.returning) {
    return fail(ErrorKind::conflict,
                "a removed user had the name {}, and a new one would get their outputs and their Unix account; choose "
                "another, or add --returning if they are the same person",
                user.name);
  }
  return commit_and_answer(call, [&call, user, request, &cluster](Step& step) -> Result<api::NewToken> {
    INSPAN_CHECK(require_unrevoked(step.db, call.token));
    INSPAN_TRY(same, store::find_user(step.db, user.name));
    if (same)
      return fail(ErrorKind::conflict, "{0} exists; `inspan token create --user {0}` makes them another token",
                  user.name);
    INSPAN_TRY(project, store::find_project(step.db, request.project));
    if (!project) {
      INSPAN_CHECK(store::put_project(step.db, {request.project}));
      record_event(step, call, "project.added", "added project " + request.project, request.project);
    }
    INSPAN_CHECK(store::put_user(step.db, user));
    INSPAN_CHECK(store::put_member(step.db, {request.project, user.name, request.role}));
    record_event(step, call, "user.added",
                 fmt::format("added {} to {} as {}", described(user), request.project, name_of(request.role)));
    return issue_token(step, cluster, {.subject = user.name, .label = "first", .parent = call.token.id}, std::nullopt);
  });
}

Result<> change_user(Call& call, StoreReaders& /*unused*/, const api::Named& params, const api::UserChange& change) {
  return commit_and_answer(call, [&call, params, change](Step& step) -> Result<> {
    INSPAN_TRY(user, existing_user(step.db, params.name));
    user.admin = change.admin.value_or(user.admin);
    if (change.unix_user) user.unix_user = change.unix_user->empty() ? std::nullopt : change.unix_user;
    if (user.name == kFirstUser && !user.admin)
      return fail(ErrorKind::conflict, "{} is always an administrator", kFirstUser);
    INSPAN_CHECK(check_unix_account(user));
    if (!user.admin) {
      INSPAN_CHECK(require_another_admin(step.db, user.name));
      INSPAN_TRY(admins_only, store::tokens_of_user(step.db, user.name));
      std::erase_if(admins_only, [](const Token& token) { return token.kind == TokenKind::user; });
      INSPAN_CHECK(store::delete_tokens(step.db, admins_only));
    }
    record_event(step, call, "user.changed", "changed " + described(user));
    INSPAN_CHECK(store::put_user(step.db, user));
    INSPAN_CHECK(recheck_run_rights(step, {.user = user.name}));
    return {};
  });
}

void add_to(api::TruncatedRunList& runs, const Run& run) {
  constexpr std::int64_t kMaxNamedRuns = 100;
  if (++runs.count <= kMaxNamedRuns) runs.first.push_back({run.submission->project, run.submission->name});
}

Result<> set_disabled(Call& call, const std::string& name, bool disabled) {
  return commit_and_answer(call, [&call, name, disabled](Step& step) -> Result<api::Lockout> {
    INSPAN_TRY(user, existing_user(step.db, name));
    if (disabled) INSPAN_CHECK(require_another_admin(step.db, name));
    if (std::exchange(user.disabled, disabled) != disabled) {
      const char* action = disabled ? "disabled" : "enabled";
      record_event(step, call, fmt::format("user.{}", action), fmt::format("{} {}", action, name));
    }
    INSPAN_CHECK(store::put_user(step.db, user));
    INSPAN_TRY(ended, recheck_run_rights(step, {.user = name}));
    INSPAN_TRY(tokens, store::tokens_of_user(step.db, name));
    std::erase_if(tokens, [&](const Token& token) { return token.expires_at.value_or(Time::max()) <= step.now; });
    api::Lockout lockout{.tokens = std::move(tokens)};
    for (const RunId id : ended) add_to(lockout.ended, step.state.runs.at(id));
    for (const auto& [id, run] : step.state.runs) {
      const auto runs = [](const Attempt& job) { return job.live() && job.want == DesiredState::run; };
      if (run.submission->user == name && std::ranges::any_of(run.jobs, runs)) add_to(lockout.running, run);
    }
    return lockout;
  });
}

Result<> remove_user(Call& call, StoreReaders& /*unused*/, const api::Named& params) {
  return commit_and_answer(call, [&call, name = params.name](Step& step) -> Result<> {
    INSPAN_TRY(user, existing_user(step.db, name));
    if (name == kFirstUser) return fail(ErrorKind::conflict, "{} cannot be removed", kFirstUser);
    for (const auto& [id, run] : step.state.runs) {
      if (run.submission->user != name || is_final(run.state.status)) continue;
      return fail(ErrorKind::conflict, "{0} has unfinished runs, such as {1} in project {2}; stop them first{3}", name,
                  run.submission->name, run.submission->project,
                  user.disabled ? "" : fmt::format(", or `inspan user disable {}`", name));
    }
    INSPAN_CHECK(require_another_admin(step.db, name));
    INSPAN_TRY(tokens, store::tokens_of_user(step.db, name));
    INSPAN_CHECK(revoke_own(step.db, tokens));
    record_event(step, call, "user.removed", "removed " + name);
    return store::delete_user(step.db, name);
  });
}

Result<> list_tokens(const Call& call, StoreReaders& store, api::None /*unused*/) {
  INSPAN_TRY(tokens,
             call.user.admin ? store::all_tokens(store.state) : store::tokens_of_user(store.state, call.user.name));
  call.answer(tokens);
  return {};
}

Result<> create_token(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, api::TokenRequest request,
                      const ClusterIdentity& cluster) {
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
  if (request.label.size() > kMaxLabelLength)
    return fail(ErrorKind::invalid, "a label has at most {} characters", kMaxLabelLength);
  // The new token ends no later than the caller's. Otherwise a token that expires could be traded for one that does
  // not.
  if (const auto& expiry = call.token.expires_at)
    request.lasts_ms = std::min(request.lasts_ms.value_or(Duration::max()), *expiry - os::now());
  return commit_and_answer(call, [kind, &call, user, request, &cluster](Step& step) -> Result<api::NewToken> {
    INSPAN_CHECK(require_unrevoked(step.db, call.token));
    INSPAN_CHECK(existing_user(step.db, user));
    INSPAN_TRY(others, store::tokens_of_user(step.db, user));
    if (others.size() >= kMaxTokensPerUser)
      return fail(ErrorKind::conflict, "{} has {} tokens, which is the limit", user, kMaxTokensPerUser);
    const Token wanted{
        .kind = kind, .subject = user, .label = printable(without_tokens(request.label)), .parent = call.token.id};
    INSPAN_TRY(token, issue_token(step, cluster, wanted, request.lasts_ms));
    record_event(step, call, "token.created", fmt::format("made token {} for {}", token.id, user));
    return token;
  });
}

// Refuses a revocation that would also lock out other users or machines, or end the caller's replacement token. The
// caller must then say what is to be kept.
Result<> require_explicit_scope(const api::Revocation& plan, const Token& caller, const api::TokenParams& params) {
  const Token& root = plan.revoked.front();
  std::vector<Token> issued;
  std::vector<Token> successors;
  for (const Token& token : plan.revoked | std::views::drop(1)) {
    if (token.expires_at.value_or(Time::max()) <= os::now() || is_login(token)) continue;
    (is_issued(token, root) ? issued : successors).push_back(token);
  }
  if (!issued.empty()) {
    return fail(ErrorKind::conflict,
                "token {} has made tokens for other users or for machines: {}; add --keep-issued to leave those, or "
                "--all to revoke them too",
                root.id, api::tokens_text(issued));
  }
  if (root.id != caller.id || is_login(root) || params.keep || successors.empty()) return {};
  return fail(ErrorKind::conflict,
              "you are using token {}, and {} would end with it; add --keep ID to keep its replacement, or --all",
              root.id, api::tokens_text(successors));
}

Result<> revoke_token(Call& call, StoreReaders& /*unused*/, const api::TokenParams& params) {
  return commit_and_answer(call, [&call, params](Step& step) -> Result<api::Revocation> {
    const TokenId id = params.id;
    INSPAN_TRY(token, store::token_by_id(step.db, id));
    if (!token || (!call.user.admin && (token->kind != TokenKind::user || token->subject != call.user.name))) {
      return fail(ErrorKind::not_found, "there is no token {} of yours; `inspan token` lists them", id);
    }
    INSPAN_TRY(all, token->kind != TokenKind::user ? std::vector<Token>()
                    : call.user.admin              ? store::all_tokens(step.db)
                                                   : store::tokens_of_user(step.db, call.user.name));
    if (params.keep && (params.keep == id || std::ranges::count(all, *params.keep, &Token::id) == 0))
      return fail(ErrorKind::invalid, "there is no other token {} to keep; `inspan token` lists them", *params.keep);
    Exemptions exemptions{.issued = params.issued == api::IssuedTokenAction::keep};
    if (params.keep) exemptions.ids.push_back(*params.keep);
    // The caller's own token is kept, since whoever revokes the old token with the new one is replacing it.
    if (!is_login(call.token)) exemptions.ids.push_back(call.token.id);
    api::Revocation plan = plan_revocation(all, {*token}, exemptions);
    if (!params.issued) INSPAN_CHECK(require_explicit_scope(plan, call.token, params));

    if (const auto node = step.state.nodes.find(token->subject);
        token->kind == TokenKind::node && node != step.state.nodes.end()) {
      control::on_link_revoked(step.state, node->second.link);
    }
    std::string message = fmt::format("revoked {} token {} of {}", name_of(token->kind), id, token->subject);
    if (plan.revoked.size() > 1)
      message += ", and with it " + api::tokens_text({plan.revoked.begin() + 1, plan.revoked.end()});
    if (!plan.kept.empty()) message += "; kept " + api::tokens_text(plan.kept);
    record_event(step, call, "token.revoked", std::move(message));
    INSPAN_CHECK(apply_revocation(step.db, plan));
    return plan;
  });
}

}  // namespace

void add_user_routes(Router& router, const ClusterIdentity& cluster, const config::ServerSettings& settings) {
  router.add(api::kWhoAmI, who_am_i, settings);
  router.add(api::kListUsers, list_users);
  router.add(api::kAddUser, add_user, cluster);
  router.add(api::kChangeUser, change_user);
  router.add(api::kDisableUser, [](Call& call, StoreReaders& /*unused*/, const api::Named& user) {
    return set_disabled(call, user.name, true);
  });
  router.add(api::kEnableUser, [](Call& call, StoreReaders& /*unused*/, const api::Named& user) {
    return set_disabled(call, user.name, false);
  });
  router.add(api::kRemoveUser, remove_user);
  router.add(api::kListTokens, list_tokens);
  router.add(api::kCreateToken, create_token, cluster);
  router.add(api::kRevokeToken, revoke_token);
}

}  // namespace inspan::server
