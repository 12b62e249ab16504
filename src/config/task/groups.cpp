#include "config/task/groups.h"

#include "base/text/ascii.h"
#include "config/schema/codecs.h"
#include "config/task/ports.h"
#include "config/task/process.h"
#include "config/task/resources.h"

namespace inspan::config {
namespace {

constexpr std::size_t kMaxGroupNameLength = 40;

Result<std::string> read_group_name(const Field& field) {
  INSPAN_TRY(name, field.text("a name"));
  if (is_word(name, "-") && name == lower_case(name) && !name.starts_with('-') && name.size() <= kMaxGroupNameLength)
    return name;
  return field.error("{} is not a group's name, which has up to {} of a-z, 0-9 and '-', and does not begin with '-'",
                     shown(name), kMaxGroupNameLength);
}

const Table<Group>& group_table() {
  static const Table<Group> table = {{
      row("name", &Group::name, kGroupName, "The group's name; its index when left out"),
      row("nodes", &Group::nodes, kInteger<1, kMaxNodes>, "How many jobs it has, each on a node of its own"),
      row("resources", &Group::resources, kMapping<Resources, resources_table>,
          "What each of its jobs needs; the task's resources when left out"),
      row("commands", &Group::commands, kCommands, "Shell commands, run in order until one fails"),
      row("ports", &Group::ports, kPorts, "Ports that its jobs listen on"),
  }};
  return table;
}

int total_nodes(const std::vector<Group>& groups) {
  int total = 0;
  for (const Group& group : groups) total += group.nodes;
  return total;
}

using Groups = ListOf<Group, kMapping<Group, group_table>, 100>;

Result<std::vector<Group>> read_groups(const Field& field) {
  INSPAN_TRY(groups, Groups::read(field));
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].name.empty()) groups[i].name = std::to_string(i);
  }
  INSPAN_CHECK(check_distinct(field, groups, [](const Group& group) { return "the name " + shown(group.name); }));
  if (total_nodes(groups) > kMaxNodes)
    return field.error("they have more than the limit of {} nodes in all", kMaxNodes);
  return std::move(groups);
}

std::vector<std::string> within_words() {
  return {"link", "node", "rack"};
}

std::vector<std::string> startup_words() {
  return {"any", "master-first", "workers-first"};
}

std::vector<std::string> stop_words() {
  return {"all-done", "master-done"};
}

}  // namespace

const Codec<std::string> kGroupName = {read_group_name, write_text, any_scalar_schema};
const Codec<std::vector<Group>> kGroups = {read_groups, Groups::write, Groups::schema};
const Codec<Locality> kWithin = kChoice<Locality, within_words>;
const Codec<StartupOrder> kStartupOrder = kChoice<StartupOrder, startup_words>;
const Codec<StopCriteria> kStopCriteria = kChoice<StopCriteria, stop_words>;

void resolve_groups(const Field& groups, RunSpec& spec) {
  if (spec.groups.empty()) return;
  const std::vector<Field> entries = groups.one_or_many();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].given("resources")) spec.groups[i].resources = spec.resources;
  }
  spec.resources = {};
  spec.nodes = total_nodes(spec.groups);
}

}  // namespace inspan::config
