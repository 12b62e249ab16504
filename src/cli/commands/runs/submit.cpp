#include "cli/commands/runs/submit.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/json/text.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "client/follow.h"
#include "client/port_forward.h"
#include "term/terminal.h"

namespace inspan::cli {
namespace {

constexpr int kInterrupted = 128 + SIGINT;

api::CallerContext this_caller() {
  api::CallerContext caller{.environment = os::environment()};
  for (const char* name : {"INSPAN_TOKEN", "DSTACK_TOKEN"}) caller.environment.erase(name);
  if (const std::string folder = os::parent_of(os::absolute(".")); folder.starts_with('/')) caller.directory = folder;
  caller.umask = static_cast<int>(::umask(0));
  ::umask(*caller.umask);
  return caller;
}

Result<> stop(Client& client, const api::RunView& run, bool abort) {
  return client.call(api::kStop, {.run = std::to_string(run.id)}, {abort}).map([](const api::RunView& /*unused*/) {});
}

// Stops the run at the first interrupt, and kills it at the second. Returns false if the CLI should exit and leave the
// run as it is.
Result<bool> handle_interrupt(Client& client, const api::RunView& run, OnInterrupt policy, int earlier_signals) {
  if (earlier_signals == 0 && policy == OnInterrupt::ask) {
    const bool stop_it =
        is_terminal(STDIN_FILENO) && confirm(fmt::format("\nStop {} before leaving?", run.name)) == true;
    if (!stop_it) return false;
  }
  if (earlier_signals > 1) return false;
  const bool abort = earlier_signals == 1;
  note(abort ? "killing " + run.name : fmt::format("stopping {}; interrupt again to kill it", run.name));
  if (const Result<> stopped = stop(client, run, abort); !stopped) {
    return fail(stopped.error().kind, "{} was not stopped: {}", run.name, stopped.error().message);
  }
  return true;
}

}  // namespace

std::vector<flags::Option> sourcing_options(config::TaskFlags& task) {
  return {
      {"-b,--backend", &task.backends, "NAME", "Only this backend's machines; may be repeated, as may the next three"},
      {"-r,--region", &task.regions, "NAME", "Only in this region"},
      {"--zone", &task.zones, "NAME", "Only in this zone"},
      {"--instance-type", &task.instance_types, "NAME", "Only of this type"},
      {"--spot", &task.spot, "", "Only spot machines"},
      {"--on-demand", &task.on_demand, "", "No spot machines"},
      {"--spot-auto", &task.spot_auto, "", "Either"},
      {"--spot-policy", &task.spot_policy, "POLICY", "spot, on-demand or auto"},
      {"--max-price", &task.max_price, "DOLLARS", "The most that one machine may cost an hour"}};
}

std::vector<flags::Option> task_options(config::TaskFlags& task, config::ProfileChoice& profile) {
  std::vector<flags::Option> options = {
      {"-n,--name", &task.name, "NAME", "The run's name (default: a made-up one)"},
      {"--gpu", &task.gpu, "SPEC", "GPUs, such as 2, H100:8, 40GB..:1..4 or 0.25 (default: none)"},
      {"--gpu-memory", &task.gpu_memory, "SIZE", "A share of a GPU with this much of its memory"},
      {"--gpu-compute", &task.gpu_compute, "PERCENT", "A share of a GPU with this much of its time"},
      {"--gpu-strict", &task.gpu_strict, "", "Hold the share to its time even while the GPU is idle"},
      {"--cpu", &task.cpu, "RANGE", "Cores: 4 reserves and limits, 4.. may burst"},
      {"--memory", &task.memory, "RANGE", "Memory: 8GB reserves and limits, 8GB.. may burst"},
      {"--disk", &task.disk, "RANGE", "Free disk that the job needs where it starts"},
      {"--nodes", &task.nodes, "N", "Run one job on each of so many nodes"},
      {"--within", &task.within, "rack|node|link", "Require one rack for all jobs, or linked GPUs for each"},
      {"--spread", &task.spread, "", "Prefer the emptiest nodes"},
      {"--image", &task.image, "IMAGE", "Run in a container of this image"},
      {"--fleet", &task.fleets, "NAME", "Only on this fleet's nodes; may be repeated"},
      {"-p,--port", &task.ports, "[LOCAL:]JOB", "A port of the job, forwarded while attached; may be repeated"},
      {"--array", &task.array, "FIRST..LAST", "Run it once for each INSPAN_ARRAY_INDEX"},
      {"--array-limit", &task.array_limit, "N", "At most so many of those at once"},
      {"--after", &task.after, "RUN", "Start once this run has succeeded; may be repeated", false,
       flags::Completion::runs},
      {"--profile", &profile.name, "NAME", "Take defaults from this profile"},
      {"--no-profile", &profile.none, "", "Not even from the default one"},
      {"-e,--env", &task.env, "NAME[=VALUE]", "Set a variable; may be repeated"},
      {"--priority", &task.priority, "N", "From 0 to 100; of your runs, the highest starts first"},
      {"--preemptible", &task.preemptible, "", "May borrow idle guaranteed GPUs, and may be evicted"},
      {"--no-preemptible", &task.not_preemptible, "", "Not even if that is the project's default"},
      {"--max-duration", &task.max_duration, "DURATION", "Stop it after so long, such as 1h30m"},
      {"--stop-duration", &task.stop_duration, "DURATION", "From SIGINT to SIGKILL when it is stopped (default: 10s)"},
      {"-R,--reuse", &task.reuse, "", "Rent no machine for it"},
      {"--idle-duration", &task.idle_duration, "DURATION", "Give a machine rented for it back after so long idle"}};
  std::ranges::move(sourcing_options(task), std::back_inserter(options));
  return options;
}

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

api::Configuration configuration_of(const RunSpec& spec, const std::vector<Upload>& uploads) {
  boost::json::value body = config::long_form(spec);
  body.get_object()["uploads"] = json::Codec<std::vector<Upload>>::to_value(uploads);
  if (spec.terminal) body.get_object()["terminal"] = true;
  if (!spec.in_container()) body.get_object()["caller"] = json::Codec<api::CallerContext>::to_value(this_caller());
  return {json::compact(body)};
}

Result<api::RunView> submit(Client& client, const api::Configuration& configuration, const api::SubmitParams& params) {
  auto run =
      client.call(api::kSubmit, params, configuration,
                  {.retry_timeout = std::chrono::minutes(1), .headers = {{"idempotency-key", os::random_hex(16)}}});
  if (!run && run.error().kind == ErrorKind::unavailable && client.reached()) {
    return fail(ErrorKind::unavailable, "{}; the run may have been submitted, which `inspan ps` will show",
                run.error().message);
  }
  return run;
}

Result<int> attach(Client& client, api::RunView run, OnInterrupt on_interrupt, bool json) {
  std::signal(SIGPIPE, SIG_IGN);
  if (run.elements)
    note(fmt::format("`inspan ps -a --of {0}` lists its elements, and `inspan logs {0}.N` has the output of each",
                     run.name));
  const std::shared_ptr<void> forwarding = forward_own_ports(run);
  std::optional<Error> output_failure;
  bool reader_left = false;
  bool has_gap = false;
  LogFollower follower(client, std::move(run), 0, 1, [&](const logs::Frame& frame, int /*unused*/) {
    has_gap |= frame.source == logs::Source::gap;
    const bool to_stdout = frame.source == logs::Source::out && !json;
    Result<> written = os::write_all(to_stdout ? STDOUT_FILENO : STDERR_FILENO, "the job's output", frame.bytes);
    reader_left = !written && errno == EPIPE;
    if (!written) output_failure = written.error();
    return written;
  });

  for (int signals = 0;; ++signals) {
    const Result<> followed = follower.follow();
    if (followed) break;
    const std::string& name = follower.run().name;
    // As in any pipeline, `run ... | head` ends the command.
    if (reader_left && on_interrupt == OnInterrupt::stop)
      return stop(client, follower.run(), false).map([] { return 128 + SIGPIPE; });
    if (output_failure || !client.take_signal()) {
      return fail(followed.error().kind, "{}; {} was left as it is", followed.error().message, name);
    }
    INSPAN_TRY(stay, handle_interrupt(client, follower.run(), on_interrupt, signals));
    if (stay) continue;
    note(fmt::format("{0} carries on; see `inspan logs {0} -f` and `inspan stop {0}`", name));
    return kInterrupted;
  }

  const api::RunView& over = follower.run();
  if (json) print_json(over);
  if (!is_plain_exit(over) || on_interrupt == OnInterrupt::ask) note(outcome_text(over));
  if (over.status == Status::failed && over.jobs.size() > 1)
    note(fmt::format("that was job 0's output; `inspan logs {} --job N` has the others'", over.name));
  for (const std::string& advice : over.advice) note(over.name + " " + advice);
  // A file or a pipe that lacks part of the output must not be taken for complete.
  if (has_gap && !json && exit_code_of(over) == 0 && !is_terminal(STDOUT_FILENO)) {
    return fail(ErrorKind::failed, "{} succeeded, but its output came faster than it was read, and part is missing",
                over.name);
  }
  return exit_code_of(over);
}

}  // namespace inspan::cli
