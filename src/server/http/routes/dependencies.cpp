#include "server/http/routes/dependencies.h"

#include <map>

#include "server/store/runs.h"

namespace inspan::server {
namespace {

Result<Status> present_status(const NamedDependency& dependency, Step& step) {
  if (is_final(dependency.status)) return dependency.status;
  // The engine's state still has the run if it has ended earlier in this very step.
  const auto live = step.state.runs.find(dependency.run->id);
  if (live != step.state.runs.end()) return live->second.state.status;
  return store::load_run(step.db, dependency.run).map([](const Run& run) { return run.state.status; });
}

}  // namespace

Result<std::vector<NamedDependency>> find_dependencies(const Call& call, StoreReaders& store, const RunSpec& spec) {
  std::map<std::string, NamedDependency> by_name;
  std::vector<NamedDependency> dependencies;
  for (const Dependency& dependency : spec.after) {
    NamedDependency& found = by_name[dependency.run];
    if (!found.run) {
      INSPAN_TRY(run, call.find_run(store, dependency.run));
      const Submission& whole = *run.submission;
      found.run =
          std::make_shared<const Submission>(Submission{.id = whole.id, .name = whole.name, .user = whole.user});
      found.status = run.state.status;
    }
    dependencies.push_back({found.run, found.status, dependency.needs_success});
  }
  return dependencies;
}

Result<std::vector<Prerequisite>> prerequisites_among(const std::vector<NamedDependency>& dependencies,
                                                      const std::string& user, Step& step) {
  std::vector<Prerequisite> waits_for;
  for (const NamedDependency& dependency : dependencies) {
    const Submission& other = *dependency.run;
    INSPAN_TRY(status, present_status(dependency, step));
    if (!is_final(status)) waits_for.push_back({other.id, dependency.needs_success});
    if (is_final(status) && status != Status::done && dependency.needs_success) {
      return fail(ErrorKind::unfit, "it is to run after {}{}, which has already ended as {}",
                  other.user == user ? "" : other.user + "'s ", other.name, name_of(status));
    }
  }
  return waits_for;
}

}  // namespace inspan::server
