// `inspan user` lists, adds, changes, disables and removes users.
#include <algorithm>

#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"
#include "protocol/api/lockout.h"
#include "protocol/api/token_text.h"
#include "term/prompt.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::string name;
  std::optional<std::string> unix_user;
  std::optional<std::string> role;
  bool admin = false;
  bool returning = false;
  bool yes = false;
  std::optional<std::string> make_admin;
};

Result<> list(Client& client, const Given& given) {
  return print_list(
      client.call(api::kListUsers), given, {{"USER"}, {"ADMIN"}, {"UNIX ACCOUNT"}, {"PROJECTS", Fit::wrap}},
      [](const api::UserView& user) -> std::vector<Cell> {
        std::vector<std::string> projects;
        projects.reserve(user.projects.size());
        for (const Membership& each : user.projects)
          projects.push_back(fmt::format("{} ({})", each.project, role_text(each.role)));
        return {user.disabled ? Cell(user.name + " (disabled)", Colour::red) : Cell(user.name),
                user.admin ? "yes" : "no", user.unix_user.value_or("inspan-" + user.name), joined(projects, ", ")};
      });
}

Result<> add(Client& client, const Given& given) {
  INSPAN_TRY(role, role_named(given.role));
  api::NewUser user{.name = given.name,
                    .admin = given.admin,
                    .unix_user = given.unix_user,
                    .role = role,
                    .returning = given.returning};
  user.project = given.project.value_or(user.project);
  INSPAN_TRY(projects, client.call(api::kListProjects));
  return client.call(api::kAddUser, {}, user).map([&](const api::NewToken& token) {
    if (std::ranges::count(projects, user.project, &api::ProjectView::name) == 0)
      note("made the new project " + user.project);
    print_token(token, given, "inspan login");
  });
}

Result<> set(Client& client, const Given& given) {
  INSPAN_TRY(admin, yes_or_no("--admin", given.make_admin));
  if (!admin && !given.unix_user) return fail(ErrorKind::invalid, "give --admin or --unix-user");
  return done(client.call(api::kChangeUser, {given.name}, {admin, given.unix_user}), "Changed " + given.name);
}

Result<> remove(Client& client, const Given& given) {
  return done(client.call(api::kRemoveUser, {given.name}), "Removed " + given.name);
}

std::string runs_text(const api::SomeRuns& runs) {
  std::vector<std::string> names;
  names.reserve(runs.first.size() + 1);
  for (const api::RunInProject& run : runs.first) names.push_back(fmt::format("{} (in {})", run.name, run.project));
  if (const std::int64_t more = runs.count - std::ssize(runs.first); more > 0)
    names.push_back(fmt::format("{} more", more));
  return listed(names);
}

Result<> disable(Client& client, const Given& given) {
  INSPAN_CHECK(require_consent(
      given.yes, fmt::format("Lock {} out, and end their sessions, schedules and waiting runs?", given.name)));
  return client.call(api::kDisableUser, {given.name}).map([&](const api::Lockout& lockout) {
    if (given.json) return print_json(lockout);
    print(fmt::format("Disabled {}\n", given.name));
    if (!lockout.tokens.empty())
      print(paragraph("Refused from now on, with their sessions: " + api::tokens_text(lockout.tokens)));
    if (lockout.ended.count > 0) print(paragraph("Ended: " + runs_text(lockout.ended)));
    print(paragraph(lockout.running.count == 0 ? "Nothing of theirs is running"
                                               : "Still running, until `inspan stop`: " + runs_text(lockout.running)));
  });
}

Result<> enable(Client& client, const Given& given) {
  return client.call(api::kEnableUser, {given.name}).map([&](const api::Lockout& lockout) {
    if (given.json) return print_json(lockout);
    print(fmt::format("Enabled {}\n", given.name));
    if (!lockout.tokens.empty()) print(paragraph("Accepted again: " + api::tokens_text(lockout.tokens)));
  });
}

}  // namespace

flags::Command user_command() {
  const auto given = std::make_shared<Given>();
  const flags::Option name{"NAME", &given->name, "", "The user", true};
  const flags::Option unix_user{"--unix-user", &given->unix_user, "ACCOUNT",
                                "Whose account their host jobs get (default: one made for them)"};
  const flags::Option yes{"-y,--yes", &given->yes, "", "Do not ask"};
  return listing(
      connected(
          {.name = "user", .summary = "List, add, change, disable and remove users", .options = {json_option(*given)}},
          given, list),
      {connected(
           {.name = "add",
            .summary = "Add a user, and print their token",
            .examples = "Example:\n  inspan user add ann --project vision --unix-user ann",
            .options = {name,
                        {"--project", &given->project, "NAME", "Their first project, made if need be (default: main)"},
                        {"--role", &given->role, "ROLE", "There: read-only, member (default) or manager"},
                        unix_user,
                        {"--admin", &given->admin, "", "Make them an administrator of everything"},
                        {"--returning", &given->returning, "", "They are the removed user who had this name"},
                        json_option(*given)}},
           given, add),
       connected({.name = "set",
                  .summary = "Change a user",
                  .options = {name,
                              unix_user,
                              {"--admin", &given->make_admin, "yes|no", "Whether they are an administrator"}}},
                 given, set),
       connected({.name = "disable",
                  .summary = "Lock a user out at once: their tokens, logins, sessions, schedules and waiting runs",
                  .examples = "Their running jobs go on, and are not tried again.",
                  .options = {name, yes, json_option(*given)}},
                 given, disable),
       connected({.name = "enable",
                  .summary = "Accept a disabled user's tokens again",
                  .options = {name, yes, json_option(*given)}},
                 given, enable),
       connected({.name = "remove", .summary = "Remove a user and their tokens", .options = {name}}, given, remove)});
}

}  // namespace inspan::cli
