// `inspan apply` reads a file of any kind, shows the plan, asks, and carries the plan out.
#include <csignal>

#include "cli/commands.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "cli/commands/cluster/fleet_apply.h"
#include "cli/commands/cluster/project_apply.h"
#include "cli/commands/runs/batch_scripts.h"
#include "cli/commands/runs/rollout.h"
#include "cli/commands/runs/slurm_flags.h"
#include "cli/commands/runs/submit.h"
#include "cli/imports.h"
#include "cli/views/plan_view.h"
#include "client/exec.h"
#include "client/follow.h"
#include "client/ssh_host.h"
#include "client/uploads.h"
#include "config/task/dstack_file.h"

namespace inspan::cli {
namespace {

struct ApplyArgs : CommonArgs {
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
  return client::wait_until_over(client, std::move(stopping)).map([](const api::RunView& /*unused*/) {});
}

// Shows the plan and asks. Returns the plan only if the submission is to go ahead.
Result<std::optional<api::Plan>> plan_and_ask(Client& client, const ApplyArgs& args, const RunSpec& spec,
                                              const std::vector<Upload>& uploads) {
  INSPAN_TRY(plan, client.call(api::kPlan, {.restart = args.restart}, configuration_of(spec, uploads)));
  if (args.force) plan.update.reset();
  if (plan.active_run && !plan.update && !args.force) {
    return fail(ErrorKind::conflict,
                "a run named {} is still active; add --force to replace it, or -n for another name", *plan.active_run);
  }
  if (!args.json) print(plan_text(spec, plan));
  if (args.json && args.dry_run) print_json(plan);
  if (args.dry_run) return std::nullopt;
  INSPAN_TRY(agreed,
             args.yes || plan.update == "none" ? true : term::confirm(plan.update ? "Change it?" : "Submit it?"));
  if (!agreed) note("nothing was submitted");
  return agreed ? std::optional(std::move(plan)) : std::nullopt;
}

Result<int> follow_run(Client& client, api::RunView run, bool json) {
  if (run.service) return await_rollout(client, std::move(run), json);
  // A failure to start and an interrupt are ignored here, since `attach` reports them.
  if (const auto started = run.environment ? client::wait_until_started(client, run, 0) : fail(Error())) {
    if (const Result<> set_up = client::set_up_ssh(*started); !set_up) note(set_up.error().message);
  }
  return attach(client, std::move(run), OnInterrupt::ask, json);
}

Result<int> apply_task(const ApplyArgs& args, RunSpec from_file, client::Gitignored gitignored) {
  INSPAN_CHECK(refuse_slurm_values(args.task.values));
  INSPAN_TRY(spec, config::with_flags(std::move(from_file), args.task, environment_variable));
  if (args.restart && !spec.service)
    return fail(ErrorKind::invalid, "--restart is only for a service; use --force to replace another kind of run");
  INSPAN_CHECK(client::check_sources(spec));
  note_batch_directives(spec);
  INSPAN_TRY(client, Client::open(args.project));
  // If a live run has this name, the files are uploaded before the plan, since they decide whether that run would
  // change. In any case they are uploaded before a replaced run is stopped, in case they cannot be sent.
  const auto namesake =
      spec.name && !args.force ? client->call(api::kShowRun, {.run = *spec.name}, {}, {.quiet = true}) : fail(Error());
  const bool may_update = namesake && !is_final(namesake->status);
  INSPAN_TRY(early, may_update ? client::upload(*client, spec, gitignored) : std::vector<Upload>());
  INSPAN_TRY(plan, plan_and_ask(*client, args, spec, early));
  if (!plan) return args.dry_run ? 0 : flags::kFailure;
  INSPAN_TRY(uploads, may_update ? early : client::upload(*client, spec, gitignored));
  if (plan->active_run && !plan->update) INSPAN_CHECK(stop_and_wait(*client, *plan->active_run));
  if (!args.detach) client->catch_signals({SIGINT});
  INSPAN_TRY(run, submit(*client, configuration_of(spec, uploads),
                         {.update = plan->update.has_value(), .restart = args.restart}));
  if (!args.json && plan->update != "none")
    print(fmt::format("{} {}\n", plan->update ? "Changed" : "Submitted", run.name));
  if (!args.detach && spec.schedule.empty()) return follow_run(*client, std::move(run), args.json);
  if (args.json) print_json(run);
  return 0;
}

// Applies the file. Only an attached apply exits with the job's code, so only then do its own failures need
// `kCouldNotRun`.
Result<int> apply(const ApplyArgs& args) {
  INSPAN_TRY(file, args.file ? *args.file : config::find_task_file());
  Result<config::Configuration> read = config::read_configuration(file, args.profile);
  if (!read) INSPAN_CHECK(refuse_batch_script(file));
  INSPAN_TRY(configuration, std::move(read));
  if (file == "-" && !args.yes && !args.dry_run) return fail(ErrorKind::invalid, "a file on standard input needs -y");
  if (args.json && !args.yes && !args.dry_run) return fail(ErrorKind::invalid, "--json needs -y or --dry-run");
  if (!std::holds_alternative<RunSpec>(configuration)) {
    INSPAN_TRY(client, Client::open(args.project));
    const ConfirmOptions confirm_options{args.yes, args.dry_run, args.json};
    if (const auto* fleet = std::get_if<FleetSpec>(&configuration))
      return apply_fleet(*client, *fleet, confirm_options);
    if (const auto* fleet = std::get_if<CloudFleet>(&configuration))
      return apply_cloud_fleet(*client, *fleet, confirm_options);
    if (const auto* volume = std::get_if<VolumeSpec>(&configuration))
      return apply_volume(*client, *volume, confirm_options);
    return apply_projects(*client, std::get<config::Projects>(configuration), confirm_options);
  }
  const client::Gitignored gitignored =
      config::is_dstack_file(file) ? client::Gitignored::left_out : client::Gitignored::sent;
  return apply_task(args, std::get<RunSpec>(std::move(configuration)), gitignored)
      .or_else([&](const Error& error) -> Result<int> {
        if (args.detach || args.dry_run || flags::is_bad_input(error)) return fail(error);
        note(error.message);
        return client::kCouldNotRun;
      });
}

}  // namespace

flags::Command apply_command() {
  const auto args = std::make_shared<ApplyArgs>();
  flags::Command command{
      .name = "apply",
      .summary = "Submit a run, or set up a fleet, project or volume, from a file",
      .examples =
          "The command shows a plan and asks first. For a task, it then prints the job's output and exits with the "
          "job's code; Ctrl-C asks whether to stop the run. For a service, it waits until the service is ready, and "
          "updates a running service without downtime.\n\nFlags override the file's fields, and arguments after -- "
          "become ${{ run.args }}.\n\n"
          "Examples:\n  inspan apply -f train.yml\n  inspan apply -f train.yml -y -d --gpu H100:8",
      .options = {{"-f,--file", &args->file, "FILE", "The file (default: inspan.yml; - is standard input)", false,
                   flags::Completion::files},
                  {"-y,--yes", &args->yes, "", "Do not ask for confirmation"},
                  {"-d,--detach", &args->detach, "", "Return as soon as the run is submitted"},
                  {"--dry-run", &args->dry_run, "", "Show the plan and submit nothing"},
                  {"--force", &args->force, "", "Stop an active run of the same name first"},
                  {"--restart", &args->restart, "", "Roll out new replicas of a service even if nothing has changed"}},
      .trailing_args = &args->task.args,
      .trailing_args_name = "ARGUMENTS",
      .trailing_args_need_dashes = true,
      .hint_for_flag = hint_for_sbatch_flag};
  for (flags::Option& option : task_options(args->task, args->profile)) command.options.push_back(std::move(option));
  return with_common_flags(std::move(command), args, apply);
}

}  // namespace inspan::cli
