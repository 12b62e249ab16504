#include "config/task/rules.h"

#include <algorithm>
#include <array>

#include "config/task/groups.h"
#include "config/task/names.h"
#include "config/task/process.h"
#include "config/task/references.h"
#include "config/task/service.h"

namespace inspan::config {
namespace {

const Field& location_of(std::string_view key, const KeyLocations& locations) {
  const auto found = locations.keys.find(key);
  return found == locations.keys.end() ? locations.whole : found->second;
}

// Returns the quoted key, with its line if it has one, and with its file if that is not the task's.
std::string key_with_location(std::string_view key, const KeyLocations& locations) {
  const Field& field = location_of(key, locations);
  if (!locations.keys.contains(key) || field.line() == 0) return shown(key);
  if (field.file() == locations.whole.file()) return fmt::format("{} (line {})", shown(key), field.line());
  return fmt::format("{} ({}:{})", shown(key), field.file(), field.line());
}

// Returns the field of whichever key was given last, since that key caused the conflict.
const Field& later_of(std::string_view a, std::string_view b, const KeyLocations& locations) {
  const auto order = [&locations](std::string_view key) {
    const Field& field = location_of(key, locations);
    return std::tuple(locations.keys.contains(key), field.file() == locations.whole.file(), field.line());
  };
  return location_of(order(a) > order(b) ? a : b, locations);
}

struct KeyUse {
  std::string_view key;
  bool used;
};

Result<> check_conflicts(const RunSpec& spec, const KeyLocations& locations) {
  const KeyUse commands = {"commands", !spec.commands.empty()};
  const KeyUse argv = {"argv", !spec.argv.empty()};
  const KeyUse entrypoint = {"entrypoint", spec.entrypoint.has_value()};
  const KeyUse image = {"image", spec.image.has_value()};
  const KeyUse python = {"python", spec.python.has_value()};
  const KeyUse docker = {"docker", spec.docker};
  const KeyUse groups = {"groups", !spec.groups.empty()};
  const KeyUse ports = {"ports", !spec.ports.empty()};
  const KeyUse array = {"array", spec.array.has_value()};
  const auto conflicts = std::to_array<std::pair<KeyUse, KeyUse>>({
      {commands, argv},
      {entrypoint, argv},
      {image, python},
      {image, docker},
      {python, docker},
      {{"nvcc", spec.nvcc}, docker},
      {groups, {"nodes", locations.keys.contains("nodes")}},
      {groups, {"spares", spec.spares > 0}},
      {groups, commands},
      {groups, argv},
      {groups, ports},
      {groups, entrypoint},
      {array, {"schedule", !spec.schedule.empty()}},
      {array, ports},
  });
  for (const auto& [a, b] : conflicts) {
    if (!a.used || !b.used) continue;
    return later_of(a.key, b.key, locations)
        .error("{} and {} cannot both be given; keep one", key_with_location(a.key, locations),
               key_with_location(b.key, locations));
  }
  if (spec.array && std::ranges::any_of(spec.groups, [](const Group& group) { return !group.ports.empty(); })) {
    return later_of("array", "groups", locations)
        .error("{} and the 'ports' of {} cannot both be given; keep one", key_with_location("array", locations),
               key_with_location("groups", locations));
  }
  return {};
}

Result<> check_where_it_runs(const RunSpec& spec, const KeyLocations& locations) {
  if (spec.in_container()) return {};
  for (const KeyUse& use : {KeyUse{"user", spec.user.has_value()}, KeyUse{"entrypoint", spec.entrypoint.has_value()},
                            KeyUse{"privileged", spec.privileged}, KeyUse{"volumes", !spec.volumes.empty()},
                            KeyUse{"registry_auth", spec.registry_auth.has_value()}}) {
    if (!use.used) continue;
    return location_of(use.key, locations)
        .error(
            "this is for a container, and the task would run on the host; add 'image' or 'container: true', or remove "
            "it");
  }
  return {};
}

Result<> check_warning(const RunSpec& spec, const KeyLocations& locations) {
  if (!spec.warning || (spec.max_duration && spec.warning->before < *spec.max_duration)) return {};
  return later_of("max_duration", "warning", locations)
      .error("{} comes {} before {}, which must be set and longer than that", key_with_location("warning", locations),
             to_text(spec.warning->before), key_with_location("max_duration", locations));
}

Result<> check_within(const RunSpec& spec, const KeyLocations& locations) {
  if (spec.within != Locality::node || !spec.is_gang()) return {};
  return later_of("within", spec.groups.empty() ? "nodes" : "groups", locations)
      .error("{} jobs cannot be within one node; write 'within: rack', or ask for their GPUs in one job",
             spec.max_nodes.value_or(spec.nodes));
}

Result<> check_spares(const RunSpec& spec, const KeyLocations& locations) {
  const int nodes = spec.max_nodes.value_or(spec.nodes);
  const Field& location = later_of("nodes", "spares", locations);
  if (spec.spares > nodes) {
    return location.error("{} are more than the {} that they could replace; ask for at most {}",
                          counted(spec.spares, "spare"), counted(nodes, "node"), nodes);
  }
  if (nodes + spec.spares > kMaxNodes)
    return location.error("the nodes and the spares are more than the limit of {} in all", kMaxNodes);
  return {};
}

Result<> check_service_retry(const RunSpec& spec, const KeyLocations& locations) {
  if (!spec.service || !spec.retry || (!spec.retry->on_timeout && !spec.retry->max_attempts)) return {};
  return location_of("retry", locations)
      .error("'{}' is for tasks, since a service has no work to finish; remove it",
             spec.retry->on_timeout ? "timeout" : "max_attempts");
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
    return (list ? list->one_or_many()[i] : owner).with_location(checked);
  }
  return {};
}

Result<> check_kept_folder(const RunSpec& spec, const KeyLocations& locations) {
  if (!spec.keeps_folder() || !spec.working_dir) return {};
  const std::string folder = spec.working_dir->substr(0, spec.working_dir->find_last_not_of('/') + 1) + "/";
  if (folder == "/")
    return location_of("working_dir", locations).error("this is kept between starts, so it cannot be /");
  for (const Volume& volume : spec.volumes) {
    if (!volume.path.starts_with(folder)) continue;
    return later_of("volumes", "working_dir", locations)
        .error("{} would be saved along with the working folder that it is in; mount it elsewhere", shown(volume.path));
  }
  return {};
}

Result<> check_what_runs(const RunSpec& spec, const KeyLocations& locations) {
  if (spec.service && !spec.service->groups.empty()) return {};
  if (spec.groups.empty()) return check_commands(spec.commands, spec, locations.whole);
  const std::vector<Field> entries = location_of("groups", locations).one_or_many();
  for (std::size_t i = 0; i < spec.groups.size(); ++i) {
    INSPAN_CHECK(check_commands(spec.groups[i].commands, spec, i < entries.size() ? entries[i] : locations.whole));
  }
  return {};
}

}  // namespace

void KeyLocations::add_all(const Field& mapping) {
  for (const Field& child : mapping.children()) {
    if (!child.is_null()) keys.insert_or_assign(child.key(), child);
  }
}

Result<> check_rules(const RunSpec& spec, const KeyLocations& locations) {
  INSPAN_CHECK(location_of("name", locations).with_location(check_name_as_host(spec)));
  INSPAN_CHECK(check_conflicts(spec, locations));
  INSPAN_CHECK(check_where_it_runs(spec, locations));
  INSPAN_CHECK(check_warning(spec, locations));
  INSPAN_CHECK(check_within(spec, locations));
  INSPAN_CHECK(check_spares(spec, locations));
  INSPAN_CHECK(check_service_retry(spec, locations));
  INSPAN_CHECK(check_kept_folder(spec, locations));
  if (spec.service) INSPAN_CHECK(check_service(spec, locations));
  return check_what_runs(spec, locations);
}

Result<> finalize_spec(RunSpec& spec, const std::vector<std::string>& args, const KeyLocations& locations) {
  std::vector<std::vector<std::string>*> lists = {&spec.commands};
  for (Group& group : spec.groups) lists.push_back(&group.commands);
  if (spec.service) {
    for (ReplicaGroup& group : spec.service->groups) lists.push_back(&group.commands);
  }
  bool used = false;
  for (std::vector<std::string>* const commands : lists) {
    INSPAN_TRY(used_here, fill_in_args(args, *commands));
    INSPAN_CHECK(location_of("args", locations).with_location(check_sizes(*commands)));
    used = used || used_here;
  }
  if (!args.empty() && !used) {
    return location_of("args", locations)
        .error("no command uses these arguments; put {} where they belong", "${{ run.args }}");
  }
  INSPAN_CHECK(locations.whole.with_location(check_login_variables(spec)));
  return check_rules(spec, locations);
}

}  // namespace inspan::config
