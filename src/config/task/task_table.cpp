#include "config/task/task_table.h"

#include "config/schema/codecs.h"
#include "config/task/container.h"
#include "config/task/groups.h"
#include "config/task/idleness.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "config/task/ports.h"
#include "config/task/process.h"
#include "config/task/resources.h"
#include "config/task/service.h"
#include "config/task/sourcing.h"
#include "config/task/timing.h"
#include "config/task/transfers.h"

namespace inspan::config {
namespace {

Row<RunSpec> run_type_row() {
  return {"type", "What the file describes", [] { return choice_schema({"task"}); },
          [](const Field& /*unused*/, RunSpec& /*unused*/) { return Result<>(); },
          [](const RunSpec& spec) { return bj::value(spec.type()); }};
}

// Returns the row for `max_duration`. Leaving the key out gives the project's default, while `off` asks for no limit.
Row<RunSpec> max_duration_row() {
  const auto read = [](const Field& field, RunSpec& spec) -> Result<> {
    INSPAN_TRY(limit, kMaxDuration.read(field));
    spec.max_duration = limit;
    spec.endless = field.as_boolean() == false;
    return {};
  };
  return {"max_duration",
          "The longest that an attempt may run, such as 1h30m, or off; the project's default when left out",
          kMaxDuration.schema, read, [](const RunSpec& spec) {
            return spec.max_duration || spec.endless ? kMaxDuration.write(spec.max_duration) : bj::value();
          }};
}

Result<> read_server_access(const Field& field, RunSpec& /*spec*/) {
  INSPAN_TRY(on, kBoolean.read(field));
  if (on) return field.error("a job cannot reach the server without credentials; give it a token as a secret");
  return {};
}

Result<> read_setup(const Field& field, RunSpec& /*spec*/) {
  if (field.is_list() && field.children().empty()) return {};
  return field.error("this field is obsolete; move its entries to the start of 'commands', or of 'init'");
}

std::vector<std::string> creation_words() {
  return {"reuse", "reuse-or-create"};
}

// Returns the row for `idle_duration`. Both `off` and leaving the key out give the fleet's duration.
Row<RunSpec> idle_duration_row() {
  const auto read = [](const Field& field, RunSpec& spec) {
    return read_duration_or_off(field, std::nullopt).map([&](std::optional<Duration> idle) {
      spec.idle_duration = idle;
    });
  };
  return {"idle_duration", "How long a machine rented for it is kept idle, if less than its fleet's",
          duration_or_off_schema, read, [](const RunSpec& spec) { return write_value(kDuration, spec.idle_duration); }};
}

// Returns the row for `resources`, with the flags of all the keys under it.
Row<RunSpec> resources_row() {
  Row<RunSpec> resources =
      row("resources", &RunSpec::resources, kMapping<Resources, resources_table>, "What each job needs");
  for (const Row<Resources>& each : resources_table().rows) {
    for (const RowFlag<Resources>& inner : each.flags) {
      const auto apply = [&inner](const Field& value, const FlagValues& all, RunSpec& spec) -> Result<> {
        if (spec.groups.empty()) return inner.apply(value, all, spec.resources);
        return value.error("each of the task's groups has its own resources; change them in the file");
      };
      resources.flags.push_back({inner.flag, apply});
    }
  }
  return resources;
}

// Applies --env, which adds to the file's variables.
Result<> apply_env(const Field& values, const FlagValues& /*all*/, RunSpec& spec) {
  for (const Field& value : values.children()) {
    INSPAN_TRY(variable, read_variable(value));
    spec.env[variable.name] = std::move(variable.value);
  }
  return {};
}

Result<> apply_array_limit(const Field& value, const FlagValues& /*all*/, RunSpec& spec) {
  if (!spec.array) return value.error("the task is not an array; add --array, as in --array 0..99");
  INSPAN_TRY(limit, read_integer(value, 1, kMaxArraySize));
  spec.array->limit = limit;
  return {};
}

Table<RunSpec> table_without_sourcing() {
  return {
      {
          run_type_row(),
          row("name", &RunSpec::name, kRunName, "The run's name; one is made up when left out")
              .with_flag({FlagGroup::name, "-n,--name", "NAME", "The run's name (default: a generated name)"}),
          row("commands", &RunSpec::commands, kCommands, "Shell commands, run in order until one fails"),
          row("argv", &RunSpec::argv, kArgv, "In place of commands: a program and its arguments, run with no shell"),
          row("env", &RunSpec::env, kEnv,
              "Variables, as a mapping or a list of NAME=value. One with no value takes the caller's")
              .with_flag({.group = FlagGroup::running,
                          .names = "-e,--env",
                          .value_name = "NAME[=VALUE]",
                          .help = "Set an environment variable; NAME alone passes on your own value; may be repeated",
                          .repeats = true},
                         apply_env),
          row("shell", &RunSpec::shell, kShell, "The shell that runs the commands: sh, bash or an absolute path"),
          row("working_dir", &RunSpec::working_dir, kAbsolutePath, "The absolute path that the job starts in"),
          resources_row(),
          nodes_row().with_flag({FlagGroup::placement, "--nodes", "N|MIN..MAX",
                                 "Run on N nodes, with one job on each; a range takes as many as fit at each attempt"}),
          row("spares", &RunSpec::spares, kInteger<0, kMaxNodes>,
              "How many more nodes to hold, to replace those that fail")
              .with_flag({FlagGroup::placement, "--spares", "N", "Hold N more nodes, to replace those that fail"}),
          row("within", &RunSpec::within, kWithin, "Require one rack for all the jobs, or linked GPUs for each")
              .with_flag({FlagGroup::placement, "--within", "rack|node|link",
                          "Keep all jobs in one rack or on one node, or give each job GPUs that are directly linked"}),
          row("spread", &RunSpec::spread, kBoolean,
              "Prefer the emptiest nodes and different racks, and not the fullest")
              .with_flag({FlagGroup::placement, "--spread", "", "Prefer the emptiest nodes to the fullest"}),
          row("priority", &RunSpec::priority, kInteger<0, 100>,
              "Orders your own runs, the highest first; it counts against others' as far as the project allows")
              .with_flag({FlagGroup::running, "--priority", "N",
                          "A number from 0 to 100; among your own runs, the highest starts first"}),
          row("preemptible", &RunSpec::preemptible, kBoolean, "May borrow idle guaranteed GPUs, and may be evicted")
              .with_flag({FlagGroup::running, "--preemptible", "",
                          "Let the run borrow idle GPUs that are guaranteed to others; it may then be evicted"})
              .with_flag({.group = FlagGroup::running,
                          .names = "--no-preemptible",
                          .help = "Do not make the run preemptible, even if that is the project's default",
                          .switch_value = "false"}),
          max_duration_row().with_flag({FlagGroup::running, "--max-duration", "DURATION",
                                        "Stop the job after it has run this long, such as 1h30m or 1:30:00"}),
          row("stop_duration", &RunSpec::stop_duration, kStopDuration,
              "The time from the stop signal to the kill, or off to wait without limit; 10s when left out")
              .with_flag({FlagGroup::running, "--stop-duration", "DURATION",
                          "How long a job has to exit after its stop signal before it is killed (default: 10s)"}),
          row("stop_signal", &RunSpec::stop_signal, kStopSignal,
              "The signal that asks a job to stop; INT when left out")
              .with_flag({FlagGroup::running, "--stop-signal", "SIGNAL",
                          "The signal that asks a job to stop, such as TERM (default: INT)"}),
          row("retry", &RunSpec::retry, kRetry, "Whether to try again after a failure, and after which")
              .with_flag({.group = FlagGroup::running,
                          .names = "--retry",
                          .value_name = "EVENT,...",
                          .help = "Try again after these events: no-capacity, interruption, error or timeout",
                          .repeats = true},
                         apply_retry),
          row("warning", &RunSpec::warning, kWarning, "A signal that the job gets some time before max_duration")
              .with_flag({FlagGroup::running, "--warning", "DURATION",
                          "Send the job SIGUSR1 this long before its --max-duration"}),
          row("utilization_policy", &RunSpec::utilization_policy, kUtilizationPolicy,
              "Stop it if any of its GPUs stays idle"),
          row("progress_timeout", &RunSpec::progress_timeout, kAtLeastOneSecond,
              "Stop it if it writes no output for so long"),

          row("image", &RunSpec::image, kImage, "The container image to run in")
              .with_flag({FlagGroup::placement, "--image", "IMAGE", "Run in a container of this image"}),
          row("container", &RunSpec::container, kBoolean,
              "Run in the default image if no other is asked for; true in a file named *.dstack.yml"),
          row("python", &RunSpec::python, kPython, "Run in the default image, with this version of Python"),
          row("nvcc", &RunSpec::nvcc, kBoolean, "Run in the default image that has the CUDA compiler"),
          row("docker", &RunSpec::docker, kBoolean, "Run in a privileged container with a Docker engine of its own"),
          row("privileged", &RunSpec::privileged, kBoolean, "Give the container every device and capability"),
          row("user", &RunSpec::user, kUser, "USER or USER:GROUP in the container, as names or ids"),
          row("entrypoint", &RunSpec::entrypoint, kEntrypoint,
              "In place of the image's entry point; the commands are then its arguments"),
          row("registry_auth", &RunSpec::registry_auth, kRegistryAuth, "The login for pulling the image"),
          row("volumes", &RunSpec::volumes, kVolumes, "Paths of the node to mount, as /ON/NODE:/IN/CONTAINER"),

          row("files", &RunSpec::files, kFiles, "Your files and folders to send to the job, as LOCAL[:PATH]"),
          row("repos", &RunSpec::repos, kRepos, "Git repositories to give the job, as LOCAL[:PATH] or URL[:PATH]")
              .with_flag({.group = FlagGroup::running,
                          .names = "--repo",
                          .value_name = "LOCAL|URL[:PATH]",
                          .help = "Run in a copy of this git repository, with its uncommitted changes; may be repeated",
                          .repeats = true},
                         apply_repos),
          row("single_branch", &RunSpec::single_branch, kBoolean,
              "Fetch one branch of each repository; true when left out"),
          outputs_row().with_flag(
              {.group = FlagGroup::running,
               .names = "--output",
               .value_name = "PATH",
               .help = "Save this file or folder when the job ends, for `inspan cp`; may be repeated",
               .repeats = true}),
          checkpoint_row().with_flag({FlagGroup::running, "--checkpoint", "PATH",
                                      "Save this file or folder while the job runs, and put it back for each attempt"}),
          row("ports", &RunSpec::ports, kPorts, "Ports that the job listens on, as PORT, LOCAL:PORT or *:PORT")
              .with_flag(
                  {.group = FlagGroup::ports,
                   .names = "-p,--port",
                   .value_name = "[LOCAL:]JOB",
                   .help = "Forward this port of the job to your machine while you are attached; may be repeated",
                   .repeats = true},
                  apply_ports),

          row("fleets", &RunSpec::fleets, kFleets, "The fleets whose nodes may be used; any when left out")
              .with_flag({.group = FlagGroup::placement,
                          .names = "--fleet",
                          .value_name = "NAME",
                          .help = "Use only this fleet's nodes; may be repeated",
                          .repeats = true}),
          row("creation_policy", &RunSpec::may_rent, kChoice<bool, creation_words>,
              "reuse keeps it to the machines that there are")
              .with_flag({.group = FlagGroup::renting,
                          .names = "-R,--reuse",
                          .help = "Use only existing machines, and rent no new one",
                          .switch_value = "reuse"}),
          idle_duration_row().with_flag(
              {FlagGroup::renting, "--idle-duration", "DURATION",
               "Give back a machine that was rented for this run once it has been idle this long"}),
          row("groups", &RunSpec::groups, kGroups, "In place of nodes, commands and ports: sets of jobs that differ"),
          row("startup_order", &RunSpec::startup_order, kStartupOrder, "Which jobs start first; any when left out"),
          row("stop_criteria", &RunSpec::stop_criteria, kStopCriteria,
              "Whose end is the run's; all-done when left out"),

          row("array", &RunSpec::array, kArray, "Run once for each index: a range such as 0..99, or a count")
              .with_flag(
                  {FlagGroup::start, "--array", "FIRST..LAST",
                   "Run once for each number in the range, which the job gets as INSPAN_ARRAY_INDEX; 0-9 is 0..9"})
              .with_flag({FlagGroup::start, "--array-limit", "N", "Run at most N of the array's elements at once"},
                         apply_array_limit),
          row("after", &RunSpec::after, kAfter, "Runs that must succeed, or end, before this one starts")
              .with_flag({.group = FlagGroup::start,
                          .names = "--after",
                          .value_name = "RUN",
                          .help = "Start only after that run has succeeded; may be repeated",
                          .repeats = true,
                          .names_a_run = true}),
          row("schedule", &RunSpec::schedule, kSchedule, "When to start, again and again: cron expressions in UTC"),

          {"dstack", "Accepted from dstack's files when false", kBoolean.schema, read_server_access, nullptr},
          ignored_row<RunSpec>("home_dir", kText, "Obsolete in dstack, and without effect"),
          {"setup", "Obsolete in dstack; accepted when empty", [] { return schema_of({"array"}); }, read_setup,
           nullptr},
      },
      {
          RejectedKeys{{"reservation", "tags"},
                       "belongs in the fleet's file, since runs share machines; move it there"},
          RejectedKeys{{"backend_options"}, "is for Vast.ai, which inspan does not rent from; remove it"},
          RejectedKeys{{"instances"},
                       "is not supported; put those machines in a fleet of their own, and name it in 'fleets'"},
      },
  };
}

Table<RunSpec> make_task_table() {
  Table<RunSpec> keys = table_without_sourcing();
  std::ranges::move(rows_of_part(sourcing_table().rows, &RunSpec::sourcing), std::back_inserter(keys.rows));
  return keys;
}

// Returns the table of another type of run: a task's rows, less those that are rejected or that `own` redefines, and
// with `own` added.
Table<RunSpec> make_table_of_type(bj::object (*type)(), const std::vector<Row<RunSpec>>& own,
                                  std::vector<RejectedKeys> rejected) {
  Table<RunSpec> keys = make_task_table();
  keys.rows.front().schema = type;
  std::erase_if(keys.rows, [&](const Row<RunSpec>& each) {
    const auto names_it = [&](const RejectedKeys& some) { return std::ranges::count(some.keys, each.key) > 0; };
    return std::ranges::any_of(rejected, names_it) || std::ranges::count(own, each.key, &Row<RunSpec>::key) > 0;
  });
  keys.rows.insert(keys.rows.begin() + 2, own.begin(), own.end());
  keys.rejected.insert(keys.rejected.end(), rejected.begin(), rejected.end());
  return keys;
}

}  // namespace

const Table<RunSpec>& task_table() {
  static const Table<RunSpec> table = make_task_table();
  return table;
}

const Table<RunSpec>& service_table() {
  static const Table<RunSpec> table = [] {
    Table<RunSpec> keys = make_table_of_type(
        [] { return choice_schema({"service"}); }, service_rows(),
        {{{"nodes"}, "is for tasks: each replica has one node; write 'replicas' for more of them"},
         {{"spares"}, "is for tasks; write 'replicas' to have more than a service needs"},
         {{"checkpoint"}, "is for tasks; keep what a service must not lose in a volume"},
         {{"ports"}, "is for tasks; a service has one 'port'"},
         {{"schedule"}, "is not for services; scale it to zero while it is not called, with 'replicas: 0..1'"},
         {{"array", "outputs", "startup_order", "stop_criteria"}, "is for tasks; remove it"}});
    keys.required = {"port"};
    return keys;
  }();
  return table;
}

const Table<RunSpec>& dev_table() {
  static const Table<RunSpec> table = make_table_of_type(
      [] { return choice_schema({"dev-environment"}); }, dev_rows(),
      {{{"commands", "argv", "entrypoint"}, "is not for dev environments; write 'init' for what sets one up"},
       {{"version"}, "is not needed, since the editor installs its own server when it connects; remove it"},
       {{"outputs", "checkpoint"}, "is not needed, since the whole working folder is saved; remove it"},
       {{"schedule"}, "is not for dev environments; apply the file when you want it, and it has its folder back"},
       {{"nodes", "spares", "groups", "array", "startup_order", "stop_criteria", "progress_timeout"},
        "is for tasks; remove it"}});
  return table;
}

const Table<RunSpec>& table_for(const RunSpec& spec) {
  if (spec.service) return service_table();
  return spec.dev ? dev_table() : task_table();
}

Result<> read_type(const Field& field, RunSpec& spec) {
  INSPAN_TRY(type, field.text("'task'"));
  if (type == "service") spec.service.emplace();
  if (type == "dev-environment") spec.dev.emplace();
  if (type == spec.type()) return {};
  if (type == "fleet" || type == "project" || type == "volume")
    return field.error("a {} is not a run; give its file to `inspan apply`", type);
  if (type == "gateway")
    return field.error("the server is the gateway; give it services.domain and a certificate in its config.yml");
  if (type == "preset") return field.error("presets are not supported; write the service's file yourself");
  return field.error("{} is not a type; write task, service, dev-environment, fleet, project or volume", shown(type));
}

}  // namespace inspan::config
