// The routes for the pause that follows a restore: one shows how the nodes differ from the backup, and one resumes the
// cluster.
#include <map>
#include <set>

#include "base/text/text.h"
#include "core/control/restoring.h"
#include "protocol/api/restore.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/store/cluster.h"

namespace inspan::server {
namespace {

std::string name_of(const control::State& state, RunId id) {
  const auto run = state.runs.find(id);
  if (run == state.runs.end()) return fmt::format("run {}", id);
  return fmt::format("{}/{}", run->second.submission->project, run->second.submission->name);
}

api::UnknownJob job_of(const control::State& state, const control::NodeState& node, const AttemptKey& key,
                       control::UnrecordedAction keeping) {
  const auto printable_or_null = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(printable(text));
  };
  Provenance whose = node.origins.contains(key) ? node.origins.at(key).provenance : Provenance();
  if (const auto run = state.runs.find(key.run); run != state.runs.end()) {
    const Submission& submission = *run->second.submission;
    whose = {submission.name, submission.project, submission.user};
  }
  using enum control::UnrecordedAction;
  return {to_text(key),
          printable_or_null(whose.name),
          printable_or_null(whose.project),
          printable_or_null(whose.user),
          node.unknown_ended.contains(key),
          keeping == adopted                                                    ? api::Resolution::adopted
          : keeping == left_to_end || control::is_left_to_end(node.record, key) ? api::Resolution::left_to_end
                                                                                : api::Resolution::killed};
}

api::RestoreDiff differences_in(const control::State& state) {
  api::RestoreDiff found{state.settings.restored_from};
  if (!state.is_paused()) return found;
  const std::map<AttemptKey, control::UnrecordedAction> plan = control::plan_unrecorded(state);
  std::set<RunId> kept;
  for (const auto& [key, keeping] : plan) {
    if (keeping != control::UnrecordedAction::killed) kept.insert(key.run);
  }
  for (const auto& [name, node] : state.nodes) {
    api::NodeRestoreDiff& own = found.nodes.emplace_back(api::NodeRestoreDiff{name, node.connected});
    for (const AttemptKey& key : node.unknown) {
      const api::UnknownJob& job = own.jobs.emplace_back(
          job_of(state, node, key, plan.contains(key) ? plan.at(key) : control::UnrecordedAction::killed));
      own.unknown.push_back(fmt::format("{}{} (attempt {})",
                                        job.run ? job.project.value_or("") + "/" + *job.run : name_of(state, key.run),
                                        job.user ? " of " + *job.user : "", job.attempt));
      const auto origin = node.origins.find(key);
      if (origin == node.origins.end()) continue;
      if (const auto& parent = origin->second.provenance.parent; parent && !state.runs.contains(*parent))
        own.unknown.back() += "; the backup lacks the array, schedule or service that made it, so submit that again";
    }
    for (const AttemptKey& key : node.missing) {
      if (node.attempts.contains(key) && !kept.contains(key.run)) own.missing.push_back(name_of(state, key.run));
    }
  }
  for (const auto& [id, run] : state.runs) {
    const std::optional<Array>& array = run.spec().array;
    const bool has_elements_left = array && !run.state.verdict && run.state.elements->made < array->size();
    if ((run.state.status == Status::pending || has_elements_left) && run.submission->at <= *found.restored_from &&
        !kept.contains(id))
      found.pending.push_back(name_of(state, id));
  }
  for (const auto& [id, instance] : state.cloud.instances) {
    if (instance.record.spared)
      found.machines.push_back(printable(fmt::format("{} at {}", id, instance.record.lease.offer.backend)));
  }
  return found;
}

Result<> show(Call& call, StoreReaders& /*unused*/, api::None /*unused*/) {
  call.engine.read(
      [kept = call.shared_from_this()](const control::State& state) { kept->answer(differences_in(state)); });
  return {};
}

Result<> resume(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const api::ResumeRequest& request) {
  const control::UnrecordedPolicy unrecorded =
      request.kill ? control::UnrecordedPolicy::kill : control::UnrecordedPolicy::keep;
  return commit_and_answer(call, [user = call.user.name, unrecorded](Step& step) {
    return control::on_resume(step.state, user, step.now, unrecorded).and_then([&] {
      return store::clear_restored(step.db);
    });
  });
}

}  // namespace

void add_restore_routes(Router& router) {
  router.add(api::kRestoreDiff, show);
  router.add(api::kResumeCluster, resume);
}

}  // namespace inspan::server
