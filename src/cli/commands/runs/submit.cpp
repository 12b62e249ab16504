#include "cli/commands/runs/submit.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/json/text.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "cli/commands/runs/debugger_hint.h"
#include "cli/imports.h"
#include "client/follow.h"
#include "client/port_forward.h"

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
  return client.call(api::kStop, {.run = to_text(run.id)}, {abort}).map([](const api::RunView& /*unused*/) {});
}

// Stops the run at the first interrupt, and kills it at the second. Returns false if the CLI should exit and leave the
// run as it is.
Result<bool> handle_interrupt(Client& client, const api::RunView& run, OnInterrupt policy, int earlier_signals) {
  if (earlier_signals == 0 && policy == OnInterrupt::ask) {
    const bool stop_it =
        term::is_terminal(STDIN_FILENO) && term::confirm(fmt::format("\nStop {} before leaving?", run.name)) == true;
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

flags::Option option_of(const config::Flag& flag, config::TaskFlags& task) {
  config::FlagValue& value = task.values[std::string(flag.long_name())];
  flags::Option option{.names = std::string(flag.names),
                       .value = std::string(flag.value_name),
                       .help = std::string(flag.help),
                       .completion = flag.names_a_run ? flags::Completion::runs : flags::Completion::nothing};
  if (flag.value_name.empty()) {
    option.target = &value.emplace<bool>();
  } else if (flag.repeats) {
    option.target = &value.emplace<std::vector<std::string>>();
  } else {
    option.target = &value.emplace<std::optional<std::string>>();
  }
  return option;
}

}  // namespace

decltype(flags::Option::target) target_of(config::TaskFlags& task, std::string_view long_name) {
  const std::vector<config::Flag> all = config::task_flags();
  const auto flag = std::ranges::find(all, long_name, &config::Flag::long_name);
  invariant(flag != all.end(), "the task's table declares the flag");
  return option_of(*flag, task).target;
}

std::vector<flags::Option> sourcing_options(config::TaskFlags& task) {
  std::vector<flags::Option> options;
  for (const config::Flag& flag : config::task_flags()) {
    if (flag.group == config::FlagGroup::offers) options.push_back(option_of(flag, task));
  }
  return options;
}

std::vector<flags::Option> task_options(config::TaskFlags& task, config::ProfileChoice& profile) {
  const std::vector<config::Flag> all = config::task_flags();
  std::vector<flags::Option> options;
  options.reserve(all.size());
  for (const config::Flag& flag : all) options.push_back(option_of(flag, task));
  // The flags that choose a profile set no field. The help has them before the flags for how the job runs.
  const auto position = std::ranges::find(all, config::FlagGroup::running, &config::Flag::group) - all.begin();
  options.insert(options.begin() + position,
                 {{"--profile", &profile.name, "NAME", "Take default values from this profile in profiles.yml"},
                  {"--no-profile", &profile.none, "", "Use no profile, not even the default one"}});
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
  const std::shared_ptr<void> forwarding = client::forward_own_ports(run);
  std::optional<Error> output_failure;
  bool reader_left = false;
  bool has_gap = false;
  client::LogFollower follower(client, std::move(run), 0, 1, [&](const logs::Frame& frame, int /*unused*/) {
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
    note(fmt::format("{0} keeps running; see `inspan logs {0} -f` and `inspan stop {0}`", name));
    return kInterrupted;
  }

  const api::RunView& over = follower.run();
  if (json) print_json(over);
  if (!client::is_plain_exit(over) || on_interrupt == OnInterrupt::ask) note(client::outcome_text(over));
  client::print_first_cause(client, over, 0);
  for (const std::string& advice : over.advice) note(over.name + " " + advice);
  if (const auto hint = debugger_hint(client, over)) note(over.name + " " + *hint);
  // A file or a pipe that lacks part of the output must not be taken for complete.
  if (has_gap && !json && client::exit_code_of(over) == 0 && !term::is_terminal(STDOUT_FILENO)) {
    return fail(ErrorKind::failed, "{} succeeded, but its output came faster than it was read, and part is missing",
                over.name);
  }
  return client::exit_code_of(over);
}

}  // namespace inspan::cli
