// `inspan user` lists, adds, changes, disables and removes users.
#include <algorithm>

#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"
#include "protocol/api/lockout.h"
#include "protocol/api/token_text.h"
#include "term/prompt.h"

namespace inspan::cli {
namespace {

struct UserArgs : CommonArgs {
  std::string name;
  std::optional<std::string> unix_user;
  std::optional<std::string> role;
  bool admin = false;
  bool returning = false;
  bool yes = false;
  std::optional<std::string> make_admin;
};

Result<> list_users(Client& client, const UserArgs& args) {
  return print_list(
      client.call(api::kListUsers), args, {{"USER"}, {"ADMIN"}, {"UNIX ACCOUNT"}, {"PROJECTS", Fit::wrap}},
      [](const api::UserView& user) -> std::vector<Cell> {
        std::vector<std::string> projects;
        projects.reserve(user.projects.size());
        for (const Membership& each : user.projects)
          projects.push_back(fmt::format("{} ({})", each.project, role_text(each.role)));
        return {user.disabled ? Cell(user.name + " (disabled)", Colour::red) : Cell(user.name),
                user.admin ? "yes" : "no", user.unix_user.value_or("inspan-" + user.name), joined(projects, ", ")};
      });
}

Result<> add_user(Client& client, const UserArgs& args) {
  INSPAN_TRY(role, parse_role(args.role));
  api::NewUser user{
      .name = args.name, .admin = args.admin, .unix_user = args.unix_user, .role = role, .returning = args.returning};
  user.project = args.project.value_or(user.project);
  INSPAN_TRY(projects, client.call(api::kListProjects));
  return client.call(api::kAddUser, {}, user).map([&](const api::NewToken& token) {
    if (std::ranges::count(projects, user.project, &api::ProjectView::name) == 0)
      note("made the new project " + user.project);
    print_token(token, args, "inspan login");
  });
}

Result<> set_user(Client& client, const UserArgs& args) {
  INSPAN_TRY(admin, parse_yes_no("--admin", args.make_admin));
  if (!admin && !args.unix_user) return fail(ErrorKind::invalid, "give --admin or --unix-user");
  return print_on_success(client.call(api::kChangeUser, {args.name}, {admin, args.unix_user}), "Changed " + args.name);
}

Result<> remove_user(Client& client, const UserArgs& args) {
  return print_on_success(client.call(api::kRemoveUser, {args.name}), "Removed " + args.name);
}

std::string runs_text(const api::TruncatedRunList& runs) {
  std::vector<std::string> names;
  names.reserve(runs.first.size() + 1);
  for (const api::RunRef& run : runs.first) names.push_back(fmt::format("{} (in {})", run.name, run.project));
  if (const std::int64_t more = runs.count - std::ssize(runs.first); more > 0)
    names.push_back(fmt::format("{} more", more));
  return listed(names);
}

Result<> disable(Client& client, const UserArgs& args) {
  INSPAN_CHECK(term::require_consent(
      args.yes, fmt::format("Lock {} out, and end their sessions, schedules and waiting runs?", args.name)));
  return client.call(api::kDisableUser, {args.name}).map([&](const api::Lockout& lockout) {
    if (args.json) return print_json(lockout);
    print(fmt::format("Disabled {}\n", args.name));
    if (!lockout.tokens.empty())
      print(paragraph("These tokens and their sessions are refused from now on: " + api::tokens_text(lockout.tokens)));
    if (lockout.ended.count > 0) print(paragraph("Ended: " + runs_text(lockout.ended)));
    print(paragraph(lockout.running.count == 0 ? "The user has no running jobs"
                                               : "Still running, until `inspan stop`: " + runs_text(lockout.running)));
  });
}

Result<> enable(Client& client, const UserArgs& args) {
  return client.call(api::kEnableUser, {args.name}).map([&](const api::Lockout& lockout) {
    if (args.json) return print_json(lockout);
    print(fmt::format("Enabled {}\n", args.name));
    if (!lockout.tokens.empty()) print(paragraph("Accepted again: " + api::tokens_text(lockout.tokens)));
  });
}

}  // namespace

flags::Command user_command() {
  const auto args = std::make_shared<UserArgs>();
  const flags::Option name{"NAME", &args->name, "", "The user", true};
  const flags::Option unix_user{
      "--unix-user", &args->unix_user, "ACCOUNT",
      "The Unix account for their jobs outside containers (default: a new account, inspan-NAME)"};
  const flags::Option yes{"-y,--yes", &args->yes, "", "Do not ask for confirmation"};
  return list_group(
      with_client(
          {.name = "user", .summary = "List, add, change, disable and remove users", .options = {json_option(*args)}},
          args, list_users),
      {with_client({.name = "add",
                    .summary = "Add a user, and print their token",
                    .examples = "Example:\n  inspan user add ann --project vision --unix-user ann",
                    .options = {name,
                                {"--project", &args->project, "NAME",
                                 "Their first project, created if it does not exist (default: main)"},
                                {"--role", &args->role, "ROLE",
                                 "Their role in that project: read-only, member (default) or manager"},
                                unix_user,
                                {"--admin", &args->admin, "", "Make them an administrator of the whole cluster"},
                                {"--returning", &args->returning, "",
                                 "Bring back the removed user of this name, who then owns their old runs again"},
                                json_option(*args)}},
                   args, add_user),
       with_client({.name = "set",
                    .summary = "Change a user",
                    .options = {name,
                                unix_user,
                                {"--admin", &args->make_admin, "yes|no", "Whether they are an administrator"}}},
                   args, set_user),
       with_client({.name = "disable",
                    .summary = "Lock a user out at once: their tokens, logins, sessions, schedules and waiting runs",
                    .examples = "Their running jobs continue, but are not retried.",
                    .options = {name, yes, json_option(*args)}},
                   args, disable),
       with_client({.name = "enable",
                    .summary = "Accept a disabled user's tokens again",
                    .options = {name, yes, json_option(*args)}},
                   args, enable),
       with_client({.name = "remove", .summary = "Remove a user and their tokens", .options = {name}}, args,
                   remove_user)});
}

}  // namespace inspan::cli
