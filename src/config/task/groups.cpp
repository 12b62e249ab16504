#include "config/task/groups.h"

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/schema/units.h"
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

Result<> read_node_count(const Field& field, RunSpec& spec) {
  INSPAN_TRY(typed, field.text("a number, or a range such as 4..8"));
  const std::vector<std::string_view> bounds = range_bounds(typed);
  spec.max_nodes.reset();
  if (bounds.size() == 1 || typed.starts_with('-'))
    return read_integer(field, 1, kMaxNodes).map([&](int count) { spec.nodes = count; });
  const std::optional<int> least = parse_digits(bounds.front());
  const std::optional<int> most = parse_digits(bounds.back());
  if (bounds.size() != 2 || !least || !most)
    return field.error("{} is not a number, or a range with both its ends such as 4..8", shown(typed));
  if (*least > *most) return field.error("{} begins above its end; write {}..{}", shown(typed), *most, *least);
  if (*least < 1 || *most > kMaxNodes) return field.error("{} is not within 1..{}", shown(typed), kMaxNodes);
  spec.nodes = *least;
  if (*most > *least) spec.max_nodes = most;
  return {};
}

// With groups, `nodes` is their sum, which a file must not state, so the long form has null.
bj::value write_node_count(const RunSpec& spec) {
  if (spec.max_nodes) return write_text(fmt::format("{}..{}", spec.nodes, *spec.max_nodes));
  return spec.groups.empty() ? bj::value(spec.nodes) : bj::value();
}

bj::object node_count_schema() {
  bj::object schema = integer_schema(1, kMaxNodes);
  schema["pattern"] = R"(^[0-9]+( *(\.\.|-) *[0-9]+)?$)";
  return schema;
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

Row<RunSpec> nodes_row() {
  return {"nodes", "How many nodes to run on, with one job on each. A range such as 4..8 takes as many as fit",
          node_count_schema, read_node_count, write_node_count};
}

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
