// The routes for listing, showing and stopping runs.
#include <algorithm>

#include "config/task/task.h"
#include "core/control/runs/terminal_runs.h"
#include "protocol/api/routes.h"
#include "server/http/routes/routes.h"
#include "server/http/views/abridged_runs.h"
#include "server/http/views/cluster_view.h"
#include "server/http/views/live_run_views.h"
#include "server/http/views/run_view.h"
#include "server/http/views/why.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

Result<api::RunView> entry_in_list(AbridgedRuns& abridged, StoreReaders& store, RunId id) {
  const std::optional<AbridgedRuns::Abridged> known = abridged.find(id);
  INSPAN_TRY(run, known ? store::load_run(store.state, known->submission) : store::load_run(store.state, id));
  // Only finished runs are cached here. The engine caches the others, whose submissions may yet change.
  if (!known && is_final(run.state.status)) abridged.put(*run.submission);
  INSPAN_TRY(view, view_of(store, run, Extent::for_list));
  if (known) view.env_count = known->env_count;
  return std::move(view);
}

Result<std::vector<std::string>> projects_visible_to(const Call& call, StoreReaders& store) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(projects, store::all_projects(store.state));
  std::vector<std::string> names;
  for (const Project& project : projects) {
    if (visible(project.name)) names.push_back(project.name);
  }
  return names;
}

Result<store::RunQuery> query_of(const Call& call, StoreReaders& store, const api::ListParams& params) {
  if (params.mine == true && params.user) return fail(ErrorKind::invalid, "give `mine` or `user`, not both");
  if (params.all_projects == true && params.of)
    return fail(ErrorKind::invalid, "give `all_projects` or `of`, not both");
  store::RunQuery query{.projects = {call.project},
                        .include_finished = params.all,
                        .limit = std::clamp(params.limit, 1, api::kMaxPageSize),
                        .before = params.before,
                        .search = params.search.value_or(""),
                        .user = params.mine == true ? call.user.name : params.user.value_or(""),
                        .status = params.status,
                        .since = params.since};
  if (params.of) {
    INSPAN_TRY(parent, call.find_run(store, *params.of));
    query.parent = parent.id();
  }
  if (params.all_projects == true) {
    INSPAN_TRY(projects, projects_visible_to(call, store));
    query.projects = std::move(projects);
  }
  return query;
}

Result<> list_runs(Call& call, StoreReaders& store, const api::ListParams& params, const LiveRunViews& live_views,
                   AbridgedRuns& abridged) {
  INSPAN_TRY(page, query_of(call, store, params));
  INSPAN_TRY(ids, store::list_run_ids(store.state, page));
  std::vector<api::RunView> views;
  for (const RunId id : ids) {
    INSPAN_TRY(view, entry_in_list(abridged, store, id));
    views.push_back(std::move(view));
  }
  live_views.with_live_facts(call, std::move(views),
                             [&call](StoreReaders& /*unused*/, const std::vector<api::RunView>& complete) {
                               call.answer(complete);
                               return Result<>();
                             });
  return {};
}

Result<> show_run(Call& call, StoreReaders& store, const api::ShowParams& params, const LiveRunViews& live_views) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  const bool unchanged = !is_final(run.state.status) && run.state.version <= params.after_version;
  if (unchanged && call.wait_for({Topic::Kind::run, run.id()}, api::kLongPollTimeout)) return {};
  if (params.fresh) {
    INSPAN_TRY(waits, live_views.wait_for_fresh_samples(call, store, run));
    if (waits) return {};
  }
  return live_views.answer_with_run(call, store, run);
}

Result<> list_attempts(const Call& call, StoreReaders& store, const api::RunParams& params) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(attempts, store::last_attempts(store.state, run.id(), api::kMaxPageSize));
  std::vector<api::JobView> views;
  views.reserve(attempts.size());
  for (const Attempt& attempt : attempts) views.push_back(view_of(run, attempt));
  call.answer(views);
  return {};
}

Result<> task_of_run(const Call& call, StoreReaders& store, const api::RunParams& params) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  RunSpec spec = run.spec();
  if (const Origin& origin = run.submission->origin; origin.parent) {
    // An array's element needs its index, so its file describes an array of that one element.
    INSPAN_TRY(parent, store::load_run(store.state, *origin.parent));
    if (parent.spec().array) spec.array = Array{.first = origin.element, .last = origin.element};
  }
  call.send("application/yaml", config::short_form_yaml(spec));
  return {};
}

// Ends a run on a terminal with the exit code that its submitter reports, and answers with the run.
Result<> end_terminal_run(Call& call, const Run& run, int exit_code, const LiveRunViews& live_views) {
  const Submission& submission = *run.submission;
  if (!submission.spec.terminal || exit_code < 0 || exit_code > UINT8_MAX)
    return fail(ErrorKind::invalid, "exit_code: only a run on a terminal is given one, from 0 to 255");
  if (submission.user != call.user.name)
    return fail(ErrorKind::forbidden, "{} is {}'s, so only they can say how it ended", submission.name,
                submission.user);
  call.engine.commit(
      [id = run.id(), exit_code](Step& step) {
        control::on_terminal_exit(step.state, id, exit_code, step.now);
        return Result<RunId>(id);
      },
      live_views.answer_with_run_later(call));
  return {};
}

Result<> stop_run(Call& call, StoreReaders& store, const api::RunParams& params, const api::StopRequest& request,
                  const LiveRunViews& live_views) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  if (request.exit_code) return end_terminal_run(call, run, *request.exit_code, live_views);
  if (call.role < Role::manager && run.submission->user != call.user.name) {
    return fail(ErrorKind::forbidden, "{} is {}'s, so only they or a manager of the project may stop it",
                run.submission->name, run.submission->user);
  }
  call.engine.commit(
      [id = run.id(), want = request.abort ? DesiredState::kill : DesiredState::stop,
       user = call.user.name](Step& step) {
        control::on_stop(step.state, id, want, user, step.now);
        return Result<RunId>(id);
      },
      live_views.answer_with_run_later(call));
  return {};
}

Result<> create_login_link(const Call& call, StoreReaders& store, const api::RunParams& params,
                           const api::LoginLinkRequest& request, const LiveRunViews& live_views) {
  // The name comes from a service's address, so it means the live service, whoever owns that.
  INSPAN_TRY(run, store::find_run(store.state, call.project, params.run));
  const auto url = live_views.service_proxy().login_link(run.id(), call.token.id, request.path);
  if (!url)
    return fail(ErrorKind::conflict, "{} is not a live service with an address for browsers", run.submission->name);
  call.answer(api::LoginLink{*url});
  return {};
}

}  // namespace

void add_run_routes(Router& router, const LiveRunViews& live_views, AbridgedRuns& abridged, Forecaster& forecaster) {
  router.add(api::kListRuns, list_runs, live_views, abridged);
  router.add(api::kShowRun, show_run, live_views);
  router.add(api::kAttempts, list_attempts);
  router.add(api::kRunTaskFile, task_of_run);
  router.add(api::kWhy, explain_run, forecaster);
  router.add(api::kCreateLoginLink, create_login_link, live_views);
  router.add(api::kStop, stop_run, live_views);
}

}  // namespace inspan::server
