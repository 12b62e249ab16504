// `inspan delete` undoes what applying a file did.
#include "cli/commands.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "cli/commands/cluster/fleet_apply.h"
#include "cli/commands/cluster/project_apply.h"
#include "config/task/task.h"

namespace inspan::cli {
namespace {

struct DeleteArgs : CommonArgs {
  std::optional<std::string> file;
  bool yes = false;
};

Result<int> delete_applied(const DeleteArgs& args) {
  INSPAN_TRY(file, args.file ? *args.file : config::find_task_file());
  INSPAN_TRY(configuration, config::read_configuration(file, {.none = true}));
  if (const auto* task = std::get_if<RunSpec>(&configuration)) {
    if (!task->name)
      return fail(ErrorKind::invalid, "{}:1: the task has no name; stop its run with `inspan stop RUN`", file);
    return stop_runs({*task->name}, args, args.yes);
  }
  INSPAN_TRY(client, Client::open(args.project));
  const ConfirmOptions confirm_options{.yes = args.yes, .json = args.json};
  if (auto* projects = std::get_if<config::Projects>(&configuration)) {
    for (ProjectPolicy& terms : *projects) terms = {terms.name};
    return apply_projects(*client, *projects, confirm_options, false);
  }
  if (const auto* fleet = std::get_if<CloudFleet>(&configuration))
    return delete_cloud_fleet(*client, fleet->name, confirm_options);
  if (const auto* volume = std::get_if<VolumeSpec>(&configuration))
    return delete_volume(*client, volume->name, confirm_options);
  return apply_fleet(*client, {.name = std::get<FleetSpec>(configuration).name}, confirm_options);
}

}  // namespace

flags::Command delete_command() {
  const auto args = std::make_shared<DeleteArgs>();
  return with_common_flags(
      {.name = "delete",
       .summary = "Undo what `inspan apply` did with a file",
       .examples = "It stops a task's run, deletes a fleet or a volume, or removes a project's guarantees and "
                   "limits.\n\nExample:\n  inspan delete -f lab.yml",
       .options = {{"-f,--file", &args->file, "FILE", "The file that was applied", false, flags::Completion::files},
                   {"-y,--yes", &args->yes, "", "Do not ask for confirmation"}}},
      args, delete_applied);
}

}  // namespace inspan::cli
