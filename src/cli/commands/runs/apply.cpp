// `inspan apply` reads a file of any kind, shows the plan, asks, and carries the plan out.
#include <csignal>

#include "cli/commands.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "cli/commands/cluster/fleet_apply.h"
#include "cli/commands/cluster/project_apply.h"
#include "cli/commands/runs/batch_scripts.h"
#include "cli/commands/runs/rollout.h"
#include "cli/commands/runs/submit.h"
#include "cli/views/plan_view.h"
#include "client/exec.h"
#include "client/follow.h"
#include "client/ssh_host.h"
#include "client/uploads.h"
#include "config/task/dstack_file.h"
#include "term/terminal.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::optional<std::string> file;
  config::TaskFlags task;
  config::ProfileChoice profile;
  bool yes = false;
  bool detach = false;
  bool dry_run = false;
  bool force = false;
  bool restart = false;
};

Result<> stop_and_wait(Client& client, const std::string& name) {
  note("stopping the active run " + name);
  INSPAN_TRY(stopping, client.call(api::kStop, {.run = name}));
  return wait_until_over(client, std::move(stopping)).map([](const api::RunView& /*unused*/) {});
}

// Shows the plan and asks. Returns the plan only if the submission is to go ahead.
Result<std::optional<api::Plan>> plan_and_ask(Client& client, const Given& given, const RunSpec& spec,
                                              const std::vector<Upload>& uploads) {
  INSPAN_TRY(plan, client.call(api::kPlan, {.restart = given.restart}, configuration_of(spec, uploads)));
  if (given.force) plan.update.reset();
  if (plan.active_run && !plan.update && !given.force) {
    return fail(ErrorKind::conflict,
                "a run named {} is still active; add --force to replace it, or -n for another name", *plan.active_run);
  }
  if (!given.json) print(plan_text(spec, plan));
  if (given.json && given.dry_run) print_json(plan);
  if (given.dry_run) return std::nullopt;
  INSPAN_TRY(agreed, given.yes || plan.update == "none" ? true : confirm(plan.update ? "Change it?" : "Submit it?"));
  if (!agreed) note("nothing was submitted");
  return agreed ? std::optional(std::move(plan)) : std::nullopt;
}

Result<int> stay_with(Client& client, api::RunView run, bool json) {
  if (run.service) return await_rollout(client, std::move(run), json);
  // A failure to start and an interrupt are ignored here, since `attach` reports them.
  if (const auto started = run.environment ? wait_until_started(client, run, 0) : fail(Error())) {
    if (const Result<> set_up = set_up_ssh(*started); !set_up) note(set_up.error().message);
  }
  return attach(client, std::move(run), OnInterrupt::ask, json);
}

Result<int> apply_task(const Given& given, RunSpec from_file, Gitignored gitignored) {
  INSPAN_TRY(spec, config::with_flags(std::move(from_file), given.task, callers_variable));
  if (given.restart && !spec.service)
    return fail(ErrorKind::invalid, "--restart is for a service; --force replaces any run");
  INSPAN_CHECK(check_sources(spec));
  note_batch_directives(spec);
  INSPAN_TRY(client, Client::open(given.project));
  // If a live run has this name, the files are uploaded before the plan, since they decide whether that run would
  // change. In any case they are uploaded before a replaced run is stopped, in case they cannot be sent.
  const auto namesake =
      spec.name && !given.force ? client->call(api::kShowRun, {.run = *spec.name}, {}, {.quiet = true}) : fail(Error());
  const bool may_update = namesake && !is_final(namesake->status);
  INSPAN_TRY(early, may_update ? upload(*client, spec, gitignored) : std::vector<Upload>());
  INSPAN_TRY(plan, plan_and_ask(*client, given, spec, early));
  if (!plan) return given.dry_run ? 0 : flags::kFailure;
  INSPAN_TRY(uploads, may_update ? early : upload(*client, spec, gitignored));
  if (plan->active_run && !plan->update) INSPAN_CHECK(stop_and_wait(*client, *plan->active_run));
  if (!given.detach) client->catch_signals({SIGINT});
  INSPAN_TRY(run, submit(*client, configuration_of(spec, uploads),
                         {.update = plan->update.has_value(), .restart = given.restart}));
  if (!given.json && plan->update != "none")
    print(fmt::format("{} {}\n", plan->update ? "Changed" : "Submitted", run.name));
  if (!given.detach && spec.schedule.empty()) return stay_with(*client, std::move(run), given.json);
  if (given.json) print_json(run);
  return 0;
}

// Applies the file. Only an attached apply exits with the job's code, so only then do its own failures need
// `kCouldNotRun`.
Result<int> apply(const Given& given) {
  INSPAN_TRY(file, given.file ? *given.file : config::find_task_file());
  Result<config::Configuration> read = config::read_configuration(file, given.profile);
  if (!read) INSPAN_CHECK(refuse_batch_script(file));
  INSPAN_TRY(configuration, std::move(read));
  if (file == "-" && !given.yes && !given.dry_run) return fail(ErrorKind::invalid, "a file on standard input needs -y");
  if (given.json && !given.yes && !given.dry_run) return fail(ErrorKind::invalid, "--json needs -y or --dry-run");
  if (!std::holds_alternative<RunSpec>(configuration)) {
    INSPAN_TRY(client, Client::open(given.project));
    const Asking asking{given.yes, given.dry_run, given.json};
    if (const auto* fleet = std::get_if<FleetSpec>(&configuration)) return apply_fleet(*client, *fleet, asking);
    if (const auto* fleet = std::get_if<CloudFleet>(&configuration)) return apply_cloud_fleet(*client, *fleet, asking);
    if (const auto* volume = std::get_if<VolumeSpec>(&configuration)) return apply_volume(*client, *volume, asking);
    return apply_projects(*client, std::get<config::Projects>(configuration), asking);
  }
  const Gitignored gitignored = config::is_dstack_file(file) ? Gitignored::left_out : Gitignored::sent;
  return apply_task(given, std::get<RunSpec>(std::move(configuration)), gitignored)
      .or_else([&](const Error& error) -> Result<int> {
        if (given.detach || given.dry_run || flags::is_bad_input(error)) return fail(error);
        note(error.message);
        return kCouldNotRun;
      });
}

}  // namespace

flags::Command apply_command() {
  const auto given = std::make_shared<Given>();
  flags::Command command{
      .name = "apply",
      .summary = "Plan a run, fleet, project or volume from its file, ask, and carry it out",
      .examples =
          "Flags replace a task's fields, and what follows -- is its ${{ run.args }}. It follows the job's output and "
          "exits with its code. Ctrl-C asks whether to stop the run. For a service it waits until that is ready, and a "
          "live one is changed without a break.\n\n"
          "Examples:\n  inspan apply -f train.yml\n  inspan apply -f train.yml -y -d --gpu H100:8",
      .options = {{"-f,--file", &given->file, "FILE", "The file (default: inspan.yml; - is standard input)", false,
                   flags::Offers::files},
                  {"-y,--yes", &given->yes, "", "Do not ask"},
                  {"-d,--detach", &given->detach, "", "Return once it is submitted"},
                  {"--dry-run", &given->dry_run, "", "Show the plan and submit nothing"},
                  {"--force", &given->force, "", "Stop an active run of the same name first"},
                  {"--restart", &given->restart, "", "Roll out new replicas of a service even if nothing has changed"}},
      .rest = &given->task.args,
      .rest_name = "ARGUMENTS",
      .rest_needs_dashes = true};
  for (flags::Option& option : task_options(given->task, given->profile)) command.options.push_back(std::move(option));
  return with_common(std::move(command), given, apply);
}

}  // namespace inspan::cli
