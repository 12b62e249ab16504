// The pause that follows a restore.
#include "api/restore.h"
#include "control/restoring.h"
#include "model/text.h"
#include "server/edits.h"
#include "server/router.h"
#include "store/cluster.h"

namespace inspan::server {
namespace {

std::string name_of(const control::State& state, RunId id) {
  const auto run = state.runs.find(id);
  if (run == state.runs.end()) return fmt::format("run {}", id);
  return fmt::format("{}/{}", run->second.submission->project, run->second.submission->name);
}

api::Differences differences_in(const control::State& state) {
  api::Differences found{state.settings.restored_from};
  if (!state.is_paused()) return found;
  for (const auto& [name, node] : state.nodes) {
    api::NodeDifference& own = found.nodes.emplace_back(api::NodeDifference{name, node.connected});
    for (const AttemptKey& key : node.unknown)
      own.unknown.push_back(fmt::format("{} (attempt {})", name_of(state, key.run), to_text(key)));
    for (const AttemptKey& key : node.missing) {
      if (node.attempts.contains(key)) own.missing.push_back(name_of(state, key.run));
    }
  }
  for (const auto& [id, run] : state.runs) {
    if (run.state.status == Status::pending && run.submission->at <= *found.restored_from)
      found.pending.push_back(name_of(state, id));
  }
  std::ranges::transform(state.unknown_machines, std::back_inserter(found.machines), printable);
  return found;
}

Result<> show(Call& call, Readers& /*unused*/, api::None /*unused*/) {
  call.server.engine->look(
      [kept = call.shared_from_this()](const control::State& state) { kept->answer(differences_in(state)); });
  return {};
}

Result<> resume(Call& call, Readers& /*unused*/, api::None /*unused*/) {
  return edit(call, [user = call.user.name](Step& step) {
    return control::on_resume(step.state, user, step.now).and_then([&] { return store::clear_restored(step.db); });
  });
}

}  // namespace

void add_restore_routes(Router& router) {
  router.add(api::kRestore, show);
  router.add(api::kResume, resume);
}

}  // namespace inspan::server
