#include "server/auth/run_rights.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/control/runs/barring.h"
#include "server/http/routes/submission.h"
#include "server/store/accounts.h"

namespace inspan::server {
namespace {

// What the store says about one user in one project.
struct SubmitterRights {
  std::optional<User> user;  // A run that was adopted after a restore may belong to a user whom the store lacks.
  bool may_submit = true;
  Project project;
};

Result<SubmitterRights> submitter_rights_of(store::Database& db, const Submission& submission) {
  INSPAN_TRY(user, store::find_user(db, submission.user));
  if (!user || user->admin) return SubmitterRights{std::move(user)};
  INSPAN_TRY(memberships, store::memberships_of(db, submission.user));
  INSPAN_TRY(project, store::find_project(db, submission.project));
  const auto member = std::ranges::find(memberships, submission.project, &Membership::project);
  return SubmitterRights{std::move(user), member != memberships.end() && member->role >= Role::member,
                         project.value_or(Project{submission.project})};
}

std::string why_barred(const SubmitterRights& submitter, const Submission& submission) {
  const std::optional<User>& user = submitter.user;
  if (!user || submission.origin.pod) return "";
  if (user->disabled) return fmt::format("{} has been disabled", user->name);
  if (user->admin) return "";
  if (!submitter.may_submit) return fmt::format("{} may no longer submit runs here", user->name);
  if (submission.origin.account.unix_user == "root")
    return fmt::format("{} is no longer an administrator, and the run's account is root", user->name);
  for (const RunSpec& kind : submission.spec.job_specs()) {
    if (const Result<> allowed = check_allowed(kind, submitter.project); !allowed)
      return fmt::format("{} may no longer start such a run: {}", user->name, allowed.error().message);
  }
  return "";
}

}  // namespace

Result<std::vector<RunId>> recheck_run_rights(Step& step, const RunFilter& filter) {
  std::map<std::pair<std::string, std::string>, SubmitterRights> submitters;
  std::vector<RunId> ended;
  // A parent has a lower id than its child runs, and no run leaves the map before the step has finished.
  for (auto& [id, run] : step.state.runs) {
    const Submission& submission = *run.submission;
    if ((filter.user && filter.user != submission.user) || (filter.project && filter.project != submission.project))
      continue;
    const auto [known, is_new] = submitters.try_emplace({submission.user, submission.project});
    if (is_new) {
      INSPAN_TRY(submitter, submitter_rights_of(step.db, submission));
      known->second = std::move(submitter);
    }
    if (const std::string reason = why_barred(known->second, submission); reason.empty()) {
      control::unbar_run(step.state, run);
    } else if (control::bar_run(step.state, run, reason, step.now) && !submission.origin.parent) {
      ended.push_back(id);
    }
  }
  return ended;
}

Result<RunRights> rights_of(store::Database& db, const Submission& submission) {
  INSPAN_TRY(submitter, submitter_rights_of(db, submission));
  return RunRights{why_barred(submitter, submission),
                   submission.origin.account.admin && (!submitter.user || submitter.user->admin)};
}

}  // namespace inspan::server
