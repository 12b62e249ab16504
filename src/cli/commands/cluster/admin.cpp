#include "cli/commands/cluster/admin.h"

#include <unistd.h>

#include "base/json/time.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "config/schema/units.h"

namespace inspan::cli {

flags::Command list_group(flags::Command list, std::vector<flags::Command> others) {
  flags::Command group = list;
  list.name = "list";
  list.summary = fmt::format("The same as `inspan {}` with no command", group.name);
  others.insert(others.begin(), std::move(list));
  group.commands = std::move(others);
  return group;
}

Result<> print_on_success(const Result<api::None>& call, const std::string& sentence) {
  return call.map([&](api::None /*unused*/) { print(sentence + "\n"); });
}

void print_token(const api::NewToken& token, const CommonArgs& args, const std::string& how_to_use) {
  if (args.json) return print_json(token);
  print(token.token + "\n");
  if (!term::is_terminal(STDOUT_FILENO)) return;
  note(fmt::format("this token is shown only once{}. Use it with\n  {} --server {} --token TOKEN",
                   token.expires_at ? " and expires at " + local_time(*token.expires_at) : "", how_to_use,
                   token.server));
  if (token.server.starts_with("http:"))
    note("other machines can reach the server only once it is started with --listen 0.0.0.0:3000");
}

std::string role_text(Role role) {
  return role == Role::read_only ? "read-only" : std::string(name_of(role));
}

Result<Role> parse_role(const std::optional<std::string>& typed) {
  for (const Role role : {Role::read_only, Role::member, Role::manager}) {
    if (typed.value_or("member") == role_text(role)) return role;
  }
  return fail(ErrorKind::invalid, "--role: '{}' is not a role; give read-only, member or manager", printable(*typed));
}

Result<std::optional<bool>> parse_yes_no(std::string_view flag, const std::optional<std::string>& typed) {
  if (!typed) return std::nullopt;
  if (typed == "yes" || typed == "no") return typed == "yes";
  return fail(ErrorKind::invalid, "{}: give yes or no", flag);
}

Result<std::optional<Duration>> parse_duration_flag(std::string_view flag, const std::optional<std::string>& typed) {
  if (!typed) return std::nullopt;
  const Result<Duration> duration = config::parse_duration(*typed);
  if (!duration) return fail(ErrorKind::invalid, "{}: {}", flag, duration.error().message);
  return *duration;
}

Result<Time> parse_time_flag(std::string_view flag, const std::string& typed) {
  for (const char* rest : {"", "T00:00:00Z"}) {
    if (const auto time = json::parse_time(typed + rest)) return *time;
  }
  const Result<Duration> age = config::parse_duration(typed);
  // Slurm's forms of a duration are no ages here, since 12:00:00 reads as a time of day, and 2026-01 as a month.
  if (age && typed.find_first_of(":-") == std::string::npos) return os::now() - *age;
  return fail(ErrorKind::invalid,
              "{}: give an age such as 2h, a date such as 2026-01-31, or a time such as 2026-01-31T12:00:00Z", flag);
}

}  // namespace inspan::cli
