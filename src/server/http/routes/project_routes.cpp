// The routes for projects, their members and their secrets.
#include <algorithm>

#include "base/os/file.h"
#include "base/text/text.h"
#include "server/auth/access.h"
#include "server/auth/identity.h"
#include "server/auth/run_rights.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/http/views/cluster_view.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

constexpr Bytes kMaxSecretBytes = kKilobyte * 64;
constexpr std::size_t kMaxSecrets = 1000;

Result<Project> existing_project(store::Database& db, const std::string& name) {
  INSPAN_TRY(project, store::find_project(db, name));
  if (!project) return fail(ErrorKind::not_found, "there is no project '{}'", printable(name.substr(0, 100)));
  return *project;
}

Result<> list_projects(Call& call, StoreReaders& store, api::None /*unused*/) {
  INSPAN_TRY(projects, store::all_projects(store.state));
  std::vector<api::ProjectView> views;
  for (const Project& project : projects) {
    INSPAN_TRY(members, store::members_of(store.state, project.name));
    if (!call.user.admin && std::ranges::find(members, call.user.name, &Membership::user) == members.end()) continue;
    views.push_back({project.name, project.allow_privileged, project.mount_prefixes, std::move(members)});
  }
  call.engine.read([shared_call = call.shared_from_this(), views](const control::State& state) mutable {
    for (api::ProjectView& view : views) {
      const ProjectPolicy* policy = state.scheduler.policy_of(view.name);
      if (policy == nullptr) continue;
      view.guarantees = to_text(policy->guarantees);
      view.limits = limits_text(*policy);
      view.shortfall = shortfall_of(state, view.name);
    }
    shared_call->answer(views);
  });
  return {};
}

Result<> add_project(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const api::Named& request) {
  INSPAN_CHECK(check_name("project", request.name));
  return commit_and_answer(call, [&call, name = request.name](Step& step) -> Result<> {
    INSPAN_TRY(same, store::find_project(step.db, name));
    if (same) return fail(ErrorKind::conflict, "project {} exists", name);
    record_event(step, call, "project.added", "added project " + name, name);
    return store::put_project(step.db, {name});
  });
}

Result<> change_project(Call& call, StoreReaders& /*unused*/, const api::Named& params, api::ProjectChange change) {
  for (std::string& prefix : change.mount_prefixes ? std::span(*change.mount_prefixes) : std::span<std::string>()) {
    if (!prefix.starts_with('/') || printable(prefix) != prefix) {
      return fail(ErrorKind::invalid, "'{}' is not an absolute path", printable(prefix.substr(0, 100)));
    }
    prefix = os::parent_of(os::absolute(prefix.append("/.")));
  }
  return commit_and_answer(call, [&call, params, change](Step& step) -> Result<> {
    INSPAN_TRY(project, existing_project(step.db, params.name));
    project.allow_privileged = change.allow_privileged.value_or(project.allow_privileged);
    project.mount_prefixes = change.mount_prefixes.value_or(project.mount_prefixes);
    record_event(
        step, call, "project.changed",
        fmt::format("privileged containers are {}allowed; may mount {}", project.allow_privileged ? "" : "not ",
                    project.mount_prefixes.empty() ? "nothing" : listed(project.mount_prefixes)),
        project.name);
    INSPAN_CHECK(store::put_project(step.db, project));
    INSPAN_CHECK(recheck_run_rights(step, {.project = project.name}));
    return {};
  });
}

Result<> remove_project(Call& call, StoreReaders& /*unused*/, const api::Named& params) {
  return commit_and_answer(call, [&call, name = params.name](Step& step) -> Result<> {
    INSPAN_CHECK(existing_project(step.db, name));
    INSPAN_TRY(runs, store::list_runs(step.db, {.projects = {name}, .include_finished = true, .limit = 1}));
    if (name == kFirstProject) return fail(ErrorKind::conflict, "project {} is the first, and cannot be removed", name);
    if (!runs.empty())
      return fail(ErrorKind::conflict, "project {} has had runs, whose history is kept; remove its members instead",
                  name);
    INSPAN_CHECK(control::on_remove_project(step.state, name, step.now));
    record_event(step, call, "project.removed", "removed project " + name);
    return store::delete_project(step.db, name);
  });
}

Result<> set_member(Call& call, StoreReaders& /*unused*/, const api::NamedInProject& params,
                    const api::RoleRequest& request) {
  return commit_and_answer(
      call, [&call, member = Membership{call.project, params.name, request.role}](Step& step) -> Result<> {
        INSPAN_CHECK(existing_user(step.db, member.user));
        record_event(step, call, "member.set", fmt::format("made {} {}", member.user, name_of(member.role)),
                     member.project);
        INSPAN_CHECK(store::put_member(step.db, member));
        INSPAN_CHECK(recheck_run_rights(step, {member.user, member.project}));
        return {};
      });
}

Result<> remove_member(Call& call, StoreReaders& /*unused*/, const api::NamedInProject& params) {
  return commit_and_answer(call, [&call, user = params.name](Step& step) -> Result<> {
    INSPAN_TRY(members, store::members_of(step.db, call.project));
    if (std::ranges::find(members, user, &Membership::user) == members.end()) {
      return fail(ErrorKind::not_found, "project {} has no member '{}'", call.project, printable(user.substr(0, 100)));
    }
    record_event(step, call, "member.removed", "removed " + user, call.project);
    INSPAN_CHECK(store::delete_member(step.db, call.project, user));
    INSPAN_CHECK(recheck_run_rights(step, {user, call.project}));
    return {};
  });
}

Result<> list_secrets(const Call& call, StoreReaders& store, const api::ProjectParams& /*unused*/) {
  INSPAN_TRY(secrets, store::secrets_of(store.state, call.project));
  std::vector<api::SecretView> views;
  views.reserve(secrets.size());
  for (const auto& [name, time] : secrets) views.push_back({name, time});
  call.answer(views);
  return {};
}

Result<> set_secret(Call& call, StoreReaders& /*unused*/, const api::NamedInProject& params,
                    const api::SecretValue& secret, const Sealer& sealer) {
  constexpr const char* kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  const std::string& name = params.name;
  if (name.empty() || name.size() > 200 || name.find_first_not_of(kAllowed) != std::string::npos) {
    return fail(ErrorKind::invalid, "a secret's name has up to 200 letters, digits, '_' and '-'");
  }
  if (std::ssize(secret.value) > kMaxSecretBytes.value || secret.value.find('\0') != std::string::npos) {
    return fail(ErrorKind::invalid, "a secret must fit in a variable: at most {}, and no NUL byte",
                to_text(kMaxSecretBytes));
  }
  return commit_and_answer(call, [&call, name, sealed = sealer.seal(secret.value)](Step& step) -> Result<> {
    INSPAN_TRY(others, store::secrets_of(step.db, call.project));
    if (others.size() >= kMaxSecrets &&
        std::ranges::find(others, name, &std::pair<std::string, Time>::first) == others.end()) {
      return fail(ErrorKind::conflict, "a project can have {} secrets", kMaxSecrets);
    }
    record_event(step, call, "secret.set", "set secret " + name, call.project);
    return store::put_secret(step.db, call.project, name, sealed, step.now);
  });
}

Result<> delete_secret(Call& call, StoreReaders& /*unused*/, const api::NamedInProject& params) {
  return commit_and_answer(call, [&call, name = params.name](Step& step) -> Result<> {
    INSPAN_TRY(secret, store::find_secret(step.db, call.project, name));
    if (!secret)
      return fail(ErrorKind::not_found, "project {} has no secret '{}'", call.project, printable(name.substr(0, 200)));
    record_event(step, call, "secret.deleted", "deleted secret " + name, call.project);
    return store::delete_secret(step.db, call.project, name);
  });
}

}  // namespace

void add_project_routes(Router& router, const Sealer& sealer) {
  router.add(api::kListProjects, list_projects);
  router.add(api::kAddProject, add_project);
  router.add(api::kChangeProject, change_project);
  router.add(api::kRemoveProject, remove_project);
  router.add(api::kSetMember, set_member);
  router.add(api::kRemoveMember, remove_member);
  router.add(api::kListSecrets, list_secrets);
  router.add(api::kSetSecret, set_secret, sealer);
  router.add(api::kDeleteSecret, delete_secret);
}

}  // namespace inspan::server
