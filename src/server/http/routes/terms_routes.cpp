// The routes for projects' policies, which are their guarantees and limits.
#include "base/json/text.h"
#include "config/task/task.h"
#include "protocol/api/usage.h"
#include "server/http/router.h"
#include "server/http/routes/edits.h"

namespace inspan::server {
namespace {

using Changes = std::vector<api::TermsChange>;

Result<Changes> change_terms(Step& step, const Call& call, const config::Projects& projects, api::TermsParams params) {
  Changes changes;
  for (const ProjectTerms& terms : projects) {
    INSPAN_TRY(existing, store::find_project(step.db, terms.name));
    if (!existing && !params.create) return fail(ErrorKind::not_found, "there is no project '{}'", terms.name);
    api::TermsChange& change =
        changes.emplace_back(api::TermsChange{terms.name, !existing, to_text(terms.guarantees), limits_text(terms)});
    for (const auto& [name, caps] : terms.limits.users) {
      INSPAN_TRY(user, store::find_user(step.db, name));
      if (!user) change.unknown_users.push_back(name);
    }
    if (const ProjectTerms* before = step.state.scheduler.terms_of(terms.name)) {
      change.guarantees_before = to_text(before->guarantees);
      change.limits_before = limits_text(*before);
    }
  }
  INSPAN_CHECK(step.state.scheduler.check_projects(projects));
  if (params.dry_run) return changes;
  for (const api::TermsChange& change : changes) {
    if (!change.is_new) continue;
    record(step, call, "project.added", "added project " + change.name, change.name);
    INSPAN_CHECK(store::put_project(step.db, {change.name}));
  }
  return control::on_projects(step.state, projects, call.user.name, step.now).map([&] { return changes; });
}

Result<> set_terms(Call& call, Readers& /*unused*/, const api::TermsParams& params) {
  INSPAN_TRY(body, json::parse(call.request.body));
  INSPAN_TRY(projects, config::projects_from_json(body));
  return edit(call, [&call, projects, params](Step& step) { return change_terms(step, call, projects, params); });
}

Result<> get_terms(Call& call, Readers& store, api::None /*unused*/) {
  INSPAN_TRY(projects, store::all_projects(store.state));
  call.server.engine->look([kept = call.shared_from_this(), projects](const control::State& state) {
    config::Projects all;
    for (const Project& project : projects) {
      const ProjectTerms* terms = state.scheduler.terms_of(project.name);
      all.push_back(terms == nullptr ? ProjectTerms{project.name} : *terms);
    }
    kept->resume([kept, all](Readers& /*unused*/) {
      kept->reply.send({200, {{"content-type", "application/yaml"}}, config::long_form_yaml(all)});
      return Result<>();
    });
  });
  return {};
}

}  // namespace

void add_terms_routes(Router& router) {
  router.add(api::kSetTerms, set_terms);
  router.add(api::kGetTerms, get_terms);
}

}  // namespace inspan::server
