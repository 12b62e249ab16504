#include "config/task/rules.h"

#include <algorithm>
#include <array>

#include "config/task/process.h"
#include "config/task/references.h"
#include "config/task/service.h"

namespace inspan::config {
namespace {

const Field& place_of(std::string_view key, const Origins& origins) {
  const auto found = origins.keys.find(key);
  return found == origins.keys.end() ? origins.whole : found->second;
}

// Returns the quoted key, with its line if it has one, and with its file if that is not the task's.
std::string named(std::string_view key, const Origins& origins) {
  const Field& field = place_of(key, origins);
  if (!origins.keys.contains(key) || field.line() == 0) return shown(key);
  if (field.file() == origins.whole.file()) return fmt::format("{} (line {})", shown(key), field.line());
  return fmt::format("{} ({}:{})", shown(key), field.file(), field.line());
}

// Returns the field of whichever key was given last, since that key caused the conflict.
const Field& later_of(std::string_view a, std::string_view b, const Origins& origins) {
  const auto order = [&origins](std::string_view key) {
    const Field& field = place_of(key, origins);
    return std::tuple(origins.keys.contains(key), field.file() == origins.whole.file(), field.line());
  };
  return place_of(order(a) > order(b) ? a : b, origins);
}

struct Use {
  std::string_view key;
  bool used;
};

Result<> check_conflicts(const RunSpec& spec, const Origins& origins) {
  const Use commands = {"commands", !spec.commands.empty()};
  const Use argv = {"argv", !spec.argv.empty()};
  const Use entrypoint = {"entrypoint", spec.entrypoint.has_value()};
  const Use image = {"image", spec.image.has_value()};
  const Use python = {"python", spec.python.has_value()};
  const Use docker = {"docker", spec.docker};
  const Use groups = {"groups", !spec.groups.empty()};
  const Use ports = {"ports", !spec.ports.empty()};
  const Use array = {"array", spec.array.has_value()};
  const auto conflicts = std::to_array<std::pair<Use, Use>>({
      {commands, argv},
      {entrypoint, argv},
      {image, python},
      {image, docker},
      {python, docker},
      {{"nvcc", spec.nvcc}, docker},
      {groups, {"nodes", origins.keys.contains("nodes")}},
      {groups, commands},
      {groups, argv},
      {groups, ports},
      {groups, entrypoint},
      {array, {"schedule", !spec.schedule.empty()}},
      {array, ports},
  });
  for (const auto& [a, b] : conflicts) {
    if (!a.used || !b.used) continue;
    return later_of(a.key, b.key, origins)
        .error("{} and {} cannot both be given; keep one", named(a.key, origins), named(b.key, origins));
  }
  if (spec.array && std::ranges::any_of(spec.groups, [](const Group& group) { return !group.ports.empty(); })) {
    return later_of("array", "groups", origins)
        .error("{} and the 'ports' of {} cannot both be given; keep one", named("array", origins),
               named("groups", origins));
  }
  return {};
}

Result<> check_where_it_runs(const RunSpec& spec, const Origins& origins) {
  if (spec.in_container()) return {};
  for (const Use& use : {Use{"user", spec.user.has_value()}, Use{"entrypoint", spec.entrypoint.has_value()},
                         Use{"privileged", spec.privileged}, Use{"volumes", !spec.volumes.empty()},
                         Use{"registry_auth", spec.registry_auth.has_value()}}) {
    if (!use.used) continue;
    return place_of(use.key, origins)
        .error(
            "this is for a container, and the task would run on the host; add 'image' or 'container: true', or remove "
            "it");
  }
  return {};
}

Result<> check_warning(const RunSpec& spec, const Origins& origins) {
  if (!spec.warning || (spec.max_duration && spec.warning->before < *spec.max_duration)) return {};
  return later_of("max_duration", "warning", origins)
      .error("{} comes {} before {}, which must be set and longer than that", named("warning", origins),
             to_text(spec.warning->before), named("max_duration", origins));
}

Result<> check_within(const RunSpec& spec, const Origins& origins) {
  if (spec.within != Within::node || spec.nodes == 1) return {};
  return later_of("within", spec.groups.empty() ? "nodes" : "groups", origins)
      .error("{} jobs cannot be within one node; write 'within: rack', or ask for their GPUs in one job", spec.nodes);
}

// `owner` is the mapping that the commands were read from, if they were.
Result<> check_commands(const std::vector<std::string>& commands, const RunSpec& spec, const Field& owner) {
  if (commands.empty() && spec.argv.empty() && !spec.image && !spec.entrypoint && !spec.dev) {
    return owner.error("there is nothing to run; add 'commands', as in 'commands: [python train.py]'");
  }
  for (std::size_t i = 0; i < commands.size(); ++i) {
    const Result<> checked = check_addresses(commands[i], spec);
    if (checked) continue;
    const std::optional<Field> list = owner.given("commands");
    return (list ? list->one_or_many()[i] : owner).placed(checked);
  }
  return {};
}

Result<> check_kept_folder(const RunSpec& spec, const Origins& origins) {
  if (!spec.keeps_folder() || !spec.working_dir) return {};
  const std::string folder = spec.working_dir->substr(0, spec.working_dir->find_last_not_of('/') + 1) + "/";
  if (folder == "/") return place_of("working_dir", origins).error("this is kept between starts, so it cannot be /");
  for (const Volume& volume : spec.volumes) {
    if (!volume.path.starts_with(folder)) continue;
    return later_of("volumes", "working_dir", origins)
        .error("{} would be saved along with the working folder that it is in; mount it elsewhere", shown(volume.path));
  }
  return {};
}

Result<> check_what_runs(const RunSpec& spec, const Origins& origins) {
  if (spec.service && !spec.service->groups.empty()) return {};
  if (spec.groups.empty()) return check_commands(spec.commands, spec, origins.whole);
  const std::vector<Field> entries = place_of("groups", origins).one_or_many();
  for (std::size_t i = 0; i < spec.groups.size(); ++i) {
    INSPAN_CHECK(check_commands(spec.groups[i].commands, spec, i < entries.size() ? entries[i] : origins.whole));
  }
  return {};
}

}  // namespace

void Origins::add_all(const Field& mapping) {
  for (const Field& child : mapping.children()) {
    if (!child.is_null()) keys.insert_or_assign(child.key(), child);
  }
}

Result<> check_rules(const RunSpec& spec, const Origins& origins) {
  INSPAN_CHECK(check_conflicts(spec, origins));
  INSPAN_CHECK(check_where_it_runs(spec, origins));
  INSPAN_CHECK(check_warning(spec, origins));
  INSPAN_CHECK(check_within(spec, origins));
  INSPAN_CHECK(check_kept_folder(spec, origins));
  if (spec.service) INSPAN_CHECK(check_service(spec, origins));
  return check_what_runs(spec, origins);
}

Result<> complete(RunSpec& spec, const std::vector<std::string>& args, const Origins& origins) {
  std::vector<std::vector<std::string>*> lists = {&spec.commands};
  for (Group& group : spec.groups) lists.push_back(&group.commands);
  if (spec.service) {
    for (ReplicaGroup& group : spec.service->groups) lists.push_back(&group.commands);
  }
  bool used = false;
  for (std::vector<std::string>* const commands : lists) {
    INSPAN_TRY(used_here, fill_in_args(args, *commands));
    INSPAN_CHECK(place_of("args", origins).placed(check_sizes(*commands)));
    used = used || used_here;
  }
  if (!args.empty() && !used) {
    return place_of("args", origins)
        .error("no command uses these arguments; put {} where they belong", "${{ run.args }}");
  }
  INSPAN_CHECK(origins.whole.placed(check_login_variables(spec)));
  return check_rules(spec, origins);
}

}  // namespace inspan::config
