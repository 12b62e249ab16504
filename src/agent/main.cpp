// The entry point of inspan-agent, which discovers its machine's hardware, joins a cluster, and runs what the server
// assigns to it. Jobs outlive the agent. See agent.h for how they are started.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include <boost/algorithm/string/trim.hpp>

#include "agent/agent.h"
#include "agent/gpu_helper/roles.h"
#include "agent/link/join.h"
#include "agent/node/discover.h"
#include "agent/node/doctor.h"
#include "base/os/clock.h"
#include "base/os/home.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "base/text/encoding.h"
#include "config/schema/units.h"
#include "term/flags/daemons.h"

namespace inspan::agent {
namespace {

Result<std::string> read_token(const std::string& path) {
  return os::read_file(path)
      .and_then([&](const std::string& bytes) { return decode_text(bytes, path); })
      .map([](const std::string& text) { return boost::trim_copy(text); });
}

Result<std::optional<ExporterOptions>> exporter_of(const flags::AgentFlags& given) {
  if (!given.metrics_listen && given.metrics_token_file)
    return fail(ErrorKind::invalid, "--metrics-token-file goes with --metrics-listen");
  if (!given.metrics_listen) return std::nullopt;
  const Result<net::Address> address = net::parse_address(*given.metrics_listen);
  if (!address) return fail(ErrorKind::invalid, "--metrics-listen: {}", address.error().message);
  if (!given.metrics_token_file && !net::is_loopback(address->host))
    return fail(ErrorKind::invalid,
                "--metrics-listen: off loopback it needs --metrics-token-file, since the metrics name every run");
  if (!given.metrics_token_file) return ExporterOptions{*address};
  INSPAN_TRY(token, read_token(*given.metrics_token_file));
  if (token.empty()) return fail(ErrorKind::invalid, "--metrics-token-file: {} is empty", *given.metrics_token_file);
  return ExporterOptions{*address, token};
}

template <class T>
Result<std::optional<T>> parsed(std::string_view flag, const std::optional<std::string>& typed,
                                Result<T> (*parse)(std::string_view)) {
  if (!typed) return std::nullopt;
  const Result<T> value = parse(*typed);
  if (!value) return fail(ErrorKind::invalid, "{}: {}", flag, value.error().message);
  return *value;
}

Result<HealthSettings> health_settings_of(const flags::AgentFlags& given) {
  HealthSettings settings{.script = given.health_check};
  const auto read = [](std::string_view flag, const std::optional<std::string>& typed, Duration& value) -> Result<> {
    INSPAN_TRY(duration, parsed(flag, typed, config::parse_duration));
    value = duration.value_or(value);
    if (value >= std::chrono::seconds(1) && value <= std::chrono::days(30)) return {};
    return fail(ErrorKind::invalid, "{}: give a duration from 1s to 30d", flag);
  };
  INSPAN_CHECK(read("--stall-timeout", given.stall_timeout, settings.stall_timeout));
  INSPAN_CHECK(read("--health-check-timeout", given.health_check_timeout, settings.script_timeout));
  INSPAN_CHECK(read("--health-check-interval", given.health_check_interval, settings.script_interval));
  if (!given.health_check && (given.health_check_timeout || given.health_check_interval))
    return fail(ErrorKind::invalid, "--health-check-timeout and --health-check-interval go with --health-check");
  return settings;
}

Result<std::string> token_of(const flags::AgentFlags& given, const std::string& folder) {
  if (!given.token && !given.token_file && os::exists(folder + "/identity.json")) {
    INSPAN_TRY(identity, load_identity(folder));
    if (!identity.joined_with.empty()) return identity.token;
  }
  if (const auto token = os::variable(kTokenVariable); token && !given.token && !given.token_file) return *token;
  if (given.token.has_value() == given.token_file.has_value())
    return fail(ErrorKind::invalid, "give one of --token and --token-file");
  return given.token ? *given.token : read_token(*given.token_file);
}

// An event loop on which the GPU monitor is already running.
struct MonitoredLoop {
  MonitoredLoop(const std::string& folder, gpu_helper::Environment environment)
      : monitor(loop, std::move(environment), load_known_gpus(folder)) {
    // The wait is longer if no earlier agent saved a list of GPUs. A node that joined before it knew its GPUs would
    // cause runs that need them to be refused.
    monitor.wait_until_ready(std::chrono::seconds(monitor.gpus().empty() ? 60 : 5));
  }

  GpuInventory inventory() const { return {monitor.gpus(), monitor.problems()}; }

  net::Loop loop;
  gpu_helper::Monitor monitor;
};

// Runs an Agent until it stops. Returns whether the agent left its cluster for another, and so must start afresh.
Result<bool> run_agent(AgentOptions options, MonitoredLoop& monitored) {
  INSPAN_TRY(identity, load_identity(options.folder));
  options.identity = identity;
  const std::string name = options.host.node;
  options.host = prepare_host(identity, options.description, monitored.inventory());
  options.host.node = name;
  net::Loop& loop = monitored.loop;
  Agent agent(loop, options, monitored.monitor);
  loop.on_signals({SIGINT, SIGTERM}, [&](int /*unused*/) { agent.on_signal(); });
  const Result<> started = agent.start();
  if (started) loop.run();
  if (agent.is_idle()) std::ignore = cgroups::remove(options.host.group);
  INSPAN_CHECK(started);
  if (agent.refusal()) return fail(*agent.refusal());
  if (!agent.changes_cluster()) return false;
  INSPAN_TRY(old, load_identity(options.folder));
  return leave_cluster(options.folder, old).map([] { return true; });
}

// Takes the lock that keeps a second agent out of the data folder. An agent that a server started waits for the lock,
// because the agent of a server that was killed can take seconds to exit on a busy machine.
Result<os::Fd> lock_data_folder(const std::string& folder, const flags::AgentFlags& given) {
  const auto deadline = os::Steady::now() + std::chrono::seconds(given.parent ? 8 : 0);
  while (true) {
    Result<os::Fd> lock = os::lock_folder(folder, "agent");
    if (lock || lock.error().kind != ErrorKind::conflict) return lock;
    if (os::Steady::now() >= deadline) {
      return fail(ErrorKind::conflict, "{}{}", lock.error().message,
                  given.parent ? "" : "; give this one its own --data-dir");
    }
  }
}

Result<int> start(const flags::AgentFlags& given) {
  if (given.parent && (::prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || ::getppid() != *given.parent)) return 0;
  INSPAN_TRY(servers, net::parse_server_urls(given.server));
  INSPAN_TRY(folder, given.data_dir ? os::absolute(*given.data_dir) : os::data_folder("agent"));
  INSPAN_TRY(token, token_of(given, folder));
  INSPAN_TRY(exporter, exporter_of(given));
  INSPAN_TRY(power_off_after, parsed("--power-off-after", given.power_off_after, config::parse_duration));
  INSPAN_TRY(spot_notices, parsed("--spot-notices", given.spot_notices, net::parse_address));
  INSPAN_TRY(health, health_settings_of(given));
  INSPAN_CHECK(os::make_data_folder(folder));
  INSPAN_TRY(lock, lock_data_folder(folder, given));
  os::restore_clocks(folder, os::RestoredTimes::trusted_time);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_IGN);  // The agent follows supervisors through their folders, so it never has to reap them.
  os::raise_open_file_limit();

  const gpu_helper::Environment helper_environment = gpu_helper::helper_environment();
  std::optional<MonitoredLoop> monitored(std::in_place, folder, helper_environment);
  INSPAN_TRY(description, describe_node(given, monitored->inventory()));
  const std::string name = given.name.value_or(os::host_name());
  const Result<std::string> own_token = join(
      folder, servers, token, name, given.join_only ? Duration() : power_off_after.value_or(std::chrono::years(100)));
  if (!own_token && power_off_after && !os::exists(attempts_path(folder))) power_off("it cannot join");
  INSPAN_CHECK(own_token);
  if (given.join_only) return 0;
  const std::string work_root = given.work_dir ? os::absolute(*given.work_dir) : "";
  // Neither the agent nor its supervisors should keep someone's folder busy.
  if (::chdir("/") != 0) return os::system_failure("enter", "/");
  const AgentOptions options{folder,   servers,         *own_token,   {},          {.node = name}, work_root,
                             exporter, power_off_after, spot_notices, description, health};
  Result<bool> again = run_agent(options, *monitored);
  while (again == true) again = run_agent(options, monitored.emplace(folder, helper_environment));
  return again.map([](bool /*unused*/) { return 0; });
}

}  // namespace
}  // namespace inspan::agent

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments.front() == inspan::gpu_helper::kCommand)
    inspan::gpu_helper::run_role(std::span(arguments).subspan(1));
  std::ignore = inspan::os::sibling_program("");  // The first call fixes the folder of the programs.
  inspan::flags::AgentFlags given;
  inspan::flags::Command command = inspan::flags::agent_command(given);
  command.name = "inspan-agent";
  command.run = [&] { return inspan::agent::start(given); };
  inspan::flags::DoctorFlags doctor_flags;
  command.commands.push_back(inspan::flags::doctor_command(doctor_flags));
  command.commands.back().run = [&] { return inspan::agent::run_doctor(doctor_flags); };
  return inspan::flags::run(command, arguments);
}
