// `inspan project` lists and manages projects and their members.
#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::string name;
  std::optional<std::string> role;
  std::optional<std::string> privileged;
  std::vector<std::string> mounts;
  bool no_mounts = false;
};

Result<> list(Client& client, const Given& given) {
  return print_list(
      client.call(api::kListProjects), given,
      {{"PROJECT"},
       {"GUARANTEED", Fit::shrink},
       {"LIMITS", Fit::shrink},
       {"PRIVILEGED", Fit::spare},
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

Result<> add(Client& client, const Given& given) {
  return done(client.call(api::kAddProject, {}, {given.name}), "Added project " + given.name);
}

Result<> set(Client& client, const Given& given) {
  INSPAN_TRY(privileged, yes_or_no("--privileged", given.privileged));
  const auto mounts = given.no_mounts || !given.mounts.empty() ? std::optional(given.mounts) : std::nullopt;
  if (!privileged && !mounts) return fail(ErrorKind::invalid, "give --privileged, --mount or --no-mounts");
  return done(client.call(api::kChangeProject, {given.name}, {privileged, mounts}), "Changed project " + given.name);
}

Result<> remove(Client& client, const Given& given) {
  return done(client.call(api::kRemoveProject, {given.name}), "Removed project " + given.name);
}

Result<> add_member(Client& client, const Given& given) {
  INSPAN_TRY(role, role_named(given.role));
  return done(client.call(api::kSetMember, {given.name}, {role}),
              fmt::format("{} is now {}", given.name, role_text(role)));
}

Result<> remove_member(Client& client, const Given& given) {
  return done(client.call(api::kRemoveMember, {given.name}),
              given.name + " is no longer in the project; their running jobs go on, and nothing more of theirs starts");
}

}  // namespace

flags::Command project_command() {
  const auto given = std::make_shared<Given>();
  const flags::Option name{"NAME", &given->name, "", "The project", true};
  const flags::Option user{"USER", &given->name, "", "The user", true};
  return listing(
      connected({.name = "project",
                 .summary = "List projects, and manage them and their members",
                 .options = {json_option(*given)}},
                given, list),
      {connected({.name = "add", .summary = "Add a project", .options = {name}}, given, add),
       connected({.name = "set",
                  .summary = "Set what a project's containers are allowed",
                  .examples = "Example:\n  inspan project set vision --mount /data --mount /scratch",
                  .options = {name,
                              {"--privileged", &given->privileged, "yes|no",
                               "Allow privileged containers, which gives members root on the nodes"},
                              {"--mount", &given->mounts, "PREFIX",
                               "The host paths that it may mount; may be repeated; replaces the list"},
                              {"--no-mounts", &given->no_mounts, "", "Empty that list"}}},
                 given, set),
       connected({.name = "remove", .summary = "Remove a project that has never had a run", .options = {name}}, given,
                 remove),
       connected({.name = "add-member",
                  .summary = "Add a user to a project, or change their role",
                  .options = {user,
                              {"--role", &given->role, "ROLE", "read-only, member (default) or manager"},
                              project_option(*given)}},
                 given, add_member),
       connected({.name = "remove-member",
                  .summary = "Take a user out of a project",
                  .options = {user, project_option(*given)}},
                 given, remove_member)});
}

}  // namespace inspan::cli
