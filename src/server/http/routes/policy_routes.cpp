// The routes for projects' policies, which are their guarantees and limits.
#include "base/json/text.h"
#include "config/task/task.h"
#include "protocol/api/usage.h"
#include "server/http/router.h"
#include "server/http/routes/edits.h"

namespace inspan::server {
namespace {

using Changes = std::vector<api::ProjectPolicyChange>;

Result<Changes> change_policies(Step& step, const Call& call, const config::Projects& projects,
                                api::ProjectPolicyParams params) {
  Changes changes;
  for (const ProjectPolicy& terms : projects) {
    INSPAN_TRY(existing, store::find_project(step.db, terms.name));
    if (!existing && !params.create) return fail(ErrorKind::not_found, "there is no project '{}'", terms.name);
    api::ProjectPolicyChange& change = changes.emplace_back(
        api::ProjectPolicyChange{terms.name, !existing, to_text(terms.guarantees), limits_text(terms)});
    for (const auto& [name, caps] : terms.limits.users) {
      INSPAN_TRY(user, store::find_user(step.db, name));
      if (!user) change.unknown_users.push_back(name);
    }
    if (const ProjectPolicy* before = step.state.scheduler.policy_of(terms.name)) {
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
  call.server.engine->read([shared_call = call.shared_from_this(), projects](const control::State& state) {
    config::Projects all;
    for (const Project& project : projects) {
      const ProjectPolicy* terms = state.scheduler.policy_of(project.name);
      all.push_back(terms == nullptr ? ProjectPolicy{project.name} : *terms);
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
