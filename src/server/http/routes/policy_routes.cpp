// The routes for projects' policies, which are their guarantees and limits.
#include "base/json/text.h"
#include "config/task/task.h"
#include "protocol/api/usage.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"

namespace inspan::server {
namespace {

using Changes = std::vector<api::ProjectPolicyChange>;

Result<Changes> change_policies(Step& step, const Call& call, const config::Projects& projects,
                                api::ProjectPolicyParams params) {
  Changes changes;
  for (const ProjectPolicy& policy : projects) {
    INSPAN_TRY(existing, store::find_project(step.db, policy.name));
    if (!existing && !params.create) return fail(ErrorKind::not_found, "there is no project '{}'", policy.name);
    api::ProjectPolicyChange& change = changes.emplace_back(
        api::ProjectPolicyChange{policy.name, !existing, to_text(policy.guarantees), limits_text(policy)});
    for (const auto& [name, caps] : policy.limits.users) {
      INSPAN_TRY(user, store::find_user(step.db, name));
      if (!user) change.unknown_users.push_back(name);
    }
    if (const ProjectPolicy* before = step.state.scheduler.policy_of(policy.name)) {
      change.guarantees_before = to_text(before->guarantees);
      change.limits_before = limits_text(*before);
    }
  }
  INSPAN_CHECK(step.state.scheduler.check_projects(projects));
  if (params.dry_run) return changes;
  for (const api::ProjectPolicyChange& change : changes) {
    if (!change.is_new) continue;
    record_event(step, call, "project.added", "added project " + change.name, change.name);
    INSPAN_CHECK(store::put_project(step.db, {change.name}));
  }
  return control::on_projects(step.state, projects, call.user.name, step.now).map([&] { return changes; });
}

Result<> set_policies(Call& call, StoreReaders& /*unused*/, const api::ProjectPolicyParams& params) {
  INSPAN_TRY(body, json::parse(call.request.body));
  INSPAN_TRY(projects, config::projects_from_json(body));
  return commit_and_answer(
      call, [&call, projects, params](Step& step) { return change_policies(step, call, projects, params); });
}

Result<> get_policies(Call& call, StoreReaders& store, api::None /*unused*/) {
  INSPAN_TRY(projects, store::all_projects(store.state));
  call.engine.read([shared_call = call.shared_from_this(), projects](const control::State& state) {
    config::Projects all;
    for (const Project& project : projects) {
      const ProjectPolicy* policy = state.scheduler.policy_of(project.name);
      all.push_back(policy == nullptr ? ProjectPolicy{project.name} : *policy);
    }
    shared_call->resume([shared_call, all](StoreReaders& /*unused*/) {
      shared_call->reply.send({200, {{"content-type", "application/yaml"}}, config::long_form_yaml(all)});
      return Result<>();
    });
  });
  return {};
}

}  // namespace

void add_policy_routes(Router& router) {
  router.add(api::kSetProjectPolicies, set_policies);
  router.add(api::kGetProjectPolicies, get_policies);
}

}  // namespace inspan::server
