// `inspan project` lists and manages projects and their members.
#include <unistd.h>

#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct ProjectArgs : CommonArgs {
  std::string name;
  std::optional<std::string> role;
  std::optional<std::string> privileged;
  std::vector<std::string> mounts;
  bool no_mounts = false;
  bool yes = false;
};

Result<> list_projects(Client& client, const ProjectArgs& args) {
  return print_list(
      client.call(api::kListProjects), args,
      {{"PROJECT"},
       {"GUARANTEED", Fit::shrink},
       {"LIMITS", Fit::shrink},
       {"PRIVILEGED", Fit::hideable},
       {"MAY MOUNT", Fit::shrink},
       {"MEMBERS", Fit::wrap}},
      [](const api::ProjectView& project) -> std::vector<Cell> {
        std::vector<std::string> members;
        members.reserve(project.members.size());
        for (const Membership& each : project.members) {
          members.push_back(each.role == Role::member ? each.user
                                                      : fmt::format("{} ({})", each.user, role_text(each.role)));
        }
        const Cell guaranteed =
            project.shortfall.empty() ? Cell(project.guarantees) : Cell(project.guarantees + " (short)", Colour::red);
        return {project.name,
                guaranteed,
                project.limits,
                project.allow_privileged ? "yes" : "no",
                joined(project.mount_prefixes, ", "),
                joined(members, ", ")};
      });
}

Result<> add_project(Client& client, const ProjectArgs& args) {
  return print_on_success(client.call(api::kAddProject, {}, {args.name}), "Added project " + args.name);
}

Result<> set_project(Client& client, const ProjectArgs& args) {
  INSPAN_TRY(privileged, parse_yes_no("--privileged", args.privileged));
  const auto mounts = args.no_mounts || !args.mounts.empty() ? std::optional(args.mounts) : std::nullopt;
  if (!privileged && !mounts) return fail(ErrorKind::invalid, "give --privileged, --mount or --no-mounts");
  return print_on_success(client.call(api::kChangeProject, {args.name}, {privileged, mounts}),
                          "Changed project " + args.name);
}

Result<> remove_project(Client& client, const ProjectArgs& args) {
  // A script is not asked, since those that were written for release 0.1.0 give no -y.
  INSPAN_CHECK(term::require_consent(
      args.yes || !term::is_terminal(STDIN_FILENO),
      fmt::format("Remove project {}, with its secrets and its list of members?", printable(args.name))));
  return print_on_success(client.call(api::kRemoveProject, {args.name}), "Removed project " + args.name);
}

Result<> add_member(Client& client, const ProjectArgs& args) {
  INSPAN_TRY(role, parse_role(args.role));
  return print_on_success(client.call(api::kSetMember, {args.name}, {role}),
                          fmt::format("{} is now {}", args.name, role_text(role)));
}

Result<> remove_member(Client& client, const ProjectArgs& args) {
  return print_on_success(
      client.call(api::kRemoveMember, {args.name}),
      args.name + " is no longer in the project; their running jobs continue, but no new ones start");
}

}  // namespace

flags::Command project_command() {
  const auto args = std::make_shared<ProjectArgs>();
  const flags::Option name{"NAME", &args->name, "", "The project", true};
  const flags::Option user{"USER", &args->name, "", "The user", true};
  return list_group(
      with_client({.name = "project",
                   .summary = "List projects, and manage them and their members",
                   .options = {json_option(*args)}},
                  args, list_projects),
      {with_client({.name = "add", .summary = "Add a project", .options = {name}}, args, add_project),
       with_client(
           {.name = "set",
            .summary = "Set what a project's containers may do",
            .examples = "Example:\n  inspan project set vision --mount /data --mount /scratch",
            .options = {name,
                        {"--privileged", &args->privileged, "yes|no",
                         "Allow privileged containers, which gives members root on the nodes"},
                        {"--mount", &args->mounts, "PREFIX",
                         "Allow mounts of host paths under PREFIX; may be repeated, and replaces the earlier list"},
                        {"--no-mounts", &args->no_mounts, "", "Allow no mounts of host paths"}}},
           args, set_project),
       with_client({.name = "remove",
                    .summary = "Remove a project that has never had a run",
                    .options = {name, {"-y,--yes", &args->yes, "", "Do not ask for confirmation"}}},
                   args, remove_project),
       with_client({.name = "add-member",
                    .summary = "Add a user to a project, or change their role",
                    .options = {user,
                                {"--role", &args->role, "ROLE", "read-only, member (default) or manager"},
                                project_option(*args)}},
                   args, add_member),
       with_client({.name = "remove-member",
                    .summary = "Take a user out of a project",
                    .options = {user, project_option(*args)}},
                   args, remove_member)});
}

}  // namespace inspan::cli
