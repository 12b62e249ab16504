#include "server/cloud/backends/command/command.h"

#include <algorithm>

#include "base/json/text.h"
#include "base/os/program.h"
#include "config/schema/codecs.h"
#include "config/task/paths.h"
#include "server/cloud/backends/boot.h"

namespace inspan::backends {
namespace {

namespace bj = boost::json;
using Kind = BackendAnswer::Kind;

// The program exits with this code, which is EX_TEMPFAIL, when it has no capacity.
constexpr int kNoCapacity = 75;

struct CommandSettings {
  std::string program;
  Duration call_timeout = std::chrono::minutes(5);
  bool single_job = false;
};

config::Table<CommandSettings> command_table() {
  return {.rows = {row("program", &CommandSettings::program, config::kLocalPath,
                       "The program that makes, lists and deletes machines"),
                   row("call_timeout", &CommandSettings::call_timeout, config::kDurationAboveZero,
                       "How long that may take"),
                   row("single_job", &CommandSettings::single_job, config::kBoolean,
                       "Whether each machine serves one job only")},
          .required = {"program", "catalog"}};
}

class Command : public Backend {
 public:
  Command(config::BackendSettings shared, CommandSettings settings, Context context)
      : shared_(std::move(shared)), settings_(std::move(settings)), context_(std::move(context)) {}

  BackendTraits traits() const override {
    return {.idempotent = true,
            .single_job = settings_.single_job,
            .regions = shared_.regions,
            .call_limit = settings_.call_timeout,
            .listing_lag = shared_.listing_lag,
            .boot_limit = shared_.boot_timeout};
  }

  BackendAnswer create(const Instance& instance, const JoinConfig& join_config) override {
    const Offer& offer = instance.lease.offer;
    std::vector<std::string> arguments = agent_arguments(instance, join_config);
    arguments.insert(arguments.end(), {"--token", join_config.token});
    bj::object input{{"id", instance.id},      {"instance_type", offer.machine.name},
                     {"region", offer.region}, {"zone", offer.zone},
                     {"spot", offer.spot},     {"fleet", instance.fleet}};
    input["agent_args"] = bj::array(arguments.begin(), arguments.end());
    bj::object& tags = input["tags"].emplace_object();
    for (const auto& [name, value] : instance.tags) tags[name] = value;
    const Result<os::ProgramResult> ran = run("create", input);
    if (!ran) return {ran.error().kind == ErrorKind::not_found ? Kind::denied : Kind::unknown, ran.error().message};
    if (ran->code == kNoCapacity)
      return {.kind = Kind::unavailable, .message = "no capacity: " + ran->error_text, .zone = offer.zone};
    return ran->code == 0 ? BackendAnswer{.cloud_id = instance.id} : answer_of(ran);
  }

  BackendAnswer remove(const Instance& instance) override { return answer_of(run("delete", {{"id", instance.id}})); }

  BackendAnswer list(const std::vector<std::string>& /*regions*/) override {
    const Result<os::ProgramResult> ran = run("list", {});
    BackendAnswer answer = answer_of(ran);
    if (answer.kind != Kind::done) return answer;
    const Result<bj::value> ids = json::parse(ran->output);
    if (!ids || !ids->is_array() || !std::ranges::all_of(ids->get_array(), &bj::value::is_string))
      return {Kind::unknown, "`list` did not print a JSON array of ids"};
    for (const bj::value& id : ids->get_array())
      answer.machines.push_back({std::string(id.get_string()), std::string(id.get_string())});
    return answer;
  }

 private:
  Result<os::ProgramResult> run(const std::string& verb, const bj::object& input) const {
    return os::run_program({settings_.program, verb}, json::compact(input) + "\n", settings_.call_timeout,
                           context_.stop);
  }

  static BackendAnswer answer_of(const Result<os::ProgramResult>& ran) {
    if (ran && ran->code == 0) return {};
    return {Kind::unknown, ran ? ran->error_text : ran.error().message};
  }

  config::BackendSettings shared_;
  CommandSettings settings_;
  Context context_;
};

MadeBackend make_command(const config::BackendSettings& shared, const CommandSettings& settings,
                         const Context& context) {
  return std::make_unique<Command>(shared, settings, context);
}

}  // namespace

BackendType command_type() {
  return backend_type({.name = "command"}, command_table(), make_command);
}

}  // namespace inspan::backends
