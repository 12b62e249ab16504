// `inspan delete` undoes what applying a file did.
#include "cli/commands.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "cli/commands/cluster/fleet_apply.h"
#include "cli/commands/cluster/project_apply.h"
#include "config/task/task.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::optional<std::string> file;
  bool yes = false;
};

Result<int> delete_applied(const Given& given) {
  INSPAN_TRY(file, given.file ? *given.file : config::find_task_file());
  INSPAN_TRY(configuration, config::read_configuration(file, {.none = true}));
  if (const auto* task = std::get_if<RunSpec>(&configuration)) {
    if (!task->name)
      return fail(ErrorKind::invalid, "{}:1: the task has no name; stop its run with `inspan stop RUN`", file);
    return stop_runs({*task->name}, given, given.yes);
  }
  INSPAN_TRY(client, Client::open(given.project));
  const Asking asking{.yes = given.yes, .json = given.json};
  if (auto* projects = std::get_if<config::Projects>(&configuration)) {
    for (ProjectTerms& terms : *projects) terms = {terms.name};
    return apply_projects(*client, *projects, asking, false);
  }
  if (const auto* fleet = std::get_if<CloudFleet>(&configuration))
    return delete_cloud_fleet(*client, fleet->name, asking);
  if (const auto* volume = std::get_if<VolumeSpec>(&configuration)) return delete_volume(*client, volume->name, asking);
  return apply_fleet(*client, {.name = std::get<FleetSpec>(configuration).name}, asking);
}

}  // namespace

flags::Command delete_command() {
  const auto given = std::make_shared<Given>();
  return with_common(
      {.name = "delete",
       .summary = "Undo a file: a fleet, a volume, a project's terms, or a task's run",
       .examples = "Example:\n  inspan delete -f lab.yml",
       .options = {{"-f,--file", &given->file, "FILE", "The file that was applied", false, flags::Offers::files},
                   {"-y,--yes", &given->yes, "", "Do not ask"}}},
      given, delete_applied);
}

}  // namespace inspan::cli
