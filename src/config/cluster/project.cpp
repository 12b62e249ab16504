#include "config/cluster/project.h"

#include <cmath>
#include <set>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/schema/yaml.h"
#include "config/task/groups.h"
#include "config/task/idleness.h"
#include "config/task/resource_text.h"
#include "config/task/resources.h"
#include "config/task/task.h"

namespace inspan::config {
namespace {

constexpr int kMaxCellNodes = 20'000;  // The limit for one project, counting each node of each cell.
constexpr std::size_t kMaxGuarantees = 100;
constexpr std::size_t kMaxNamedUsers = 1000;
constexpr std::size_t kMaxProjects = 1000;

Result<> check_user_or_project_name(const Field& location, std::string_view what, const std::string& name) {
  constexpr std::size_t kMaxLength = 63;
  if (is_word(name, "-_.") && name == lower_case(name) && is_word(name.substr(0, 1), "") && name.size() <= kMaxLength)
    return {};
  return location.error(
      "{} cannot name a {}: use up to {} of a-z, 0-9, '-', '_' and '.', beginning with a letter or digit", shown(name),
      what, kMaxLength);
}

Result<std::string> read_project_name(const Field& field) {
  INSPAN_TRY(name, field.text("a name"));
  return check_user_or_project_name(field, "project", name).map([&] { return name; });
}

const Table<Guarantee>& guarantee_table() {
  static const Table<Guarantee> table = {
      .rows = {row("gpu", &Guarantee::gpu, kGpu, "The GPUs of one cell on each of its nodes, such as A100:8"),
               row("count", &Guarantee::count, kInteger<1, kMaxCellNodes>, "How many such cells; 1 when left out"),
               row("nodes", &Guarantee::nodes, kInteger<1, kMaxNodes>,
                   "How many whole nodes each cell has; 1 when left out"),
               row("within", &Guarantee::within, kWithin, "rack keeps a cell's nodes together, and link its GPUs")},
      .required = {"gpu"},
  };
  return table;
}

Result<Guarantee> read_guarantee(const Field& field) {
  INSPAN_TRY(guarantee, field.is_mapping() ? guarantee_table().read(field) : kGpu.read(field).map([](GpuRequest gpu) {
    return Guarantee{std::move(gpu)};
  }));
  const Field location = field.given("gpu").value_or(field);
  GpuRequest& gpu = guarantee.gpu;
  if (gpu.share)
    return location.error("the smallest cell is one GPU; guarantee that, and the project's shares pack inside it");
  if (gpu.total_memory) return location.error("a cell is named by its GPUs and not by 'total_memory'");
  if (gpu.count == GpuRequest().count) gpu.count = {1, 1};
  if (gpu.count.min != gpu.count.max || gpu.count.min == 0 || gpu.count.min > static_cast<int>(kMaxGpusPerNode)) {
    return location.error(
        "a cell has an exact number of GPUs on each node, from 1 to {}, as in A100:8; for more, give 'count' or "
        "'nodes'",
        kMaxGpusPerNode);
  }
  if (guarantee.within == Locality::node && guarantee.nodes > 1) {
    return field.find("within")->error("{} nodes cannot be within one; write 'within: rack'", guarantee.nodes);
  }
  return guarantee;
}

constexpr Codec<Guarantee> kGuarantee = {
    read_guarantee,
    [](const Guarantee& guarantee) { return guarantee_table().write(guarantee); },
    [] { return guarantee_table().schema({"string", "integer", "object"}); },
};

const Table<Quota>& caps_table() {
  constexpr Codec<MilliGpus> kGpus = {
      [](const Field& field) { return field.parsed(parse_gpu_amount, "a number of GPUs"); },
      [](const MilliGpus& gpus) { return from_thousandths(gpus.value); },
      [] { return schema_of({"number", "string"}); },
  };
  static const Table<Quota> table = {{
      row("gpus", &Quota::gpus, kGpus, "GPUs granted at one time; a share counts as its part"),
      row("cpus", &Quota::cpus, kCores, "Cores reserved at one time"),
      row("memory", &Quota::memory, kSize, "Memory reserved at one time"),
      row("runs", &Quota::runs, kInteger<0, 1'000'000>, "Runs that have nodes at one time"),
      row("waiting_runs", &Quota::waiting_runs, kInteger<0, 1'000'000>,
          "Runs that wait at one time; 30,000 for a user and 100,000 for a project when left out"),
  }};
  return table;
}

using NamedCaps = std::map<std::string, Quota>;

Result<NamedCaps> read_users(const Field& field) {
  if (!field.is_mapping()) return field.type_error("a mapping such as {ann: {gpus: 16}}");
  NamedCaps users;
  for (const Field& child : field.children()) {
    INSPAN_CHECK(check_user_or_project_name(child, "user", child.key()));
    INSPAN_TRY(caps, caps_table().read(child));
    users[child.key()] = caps;
  }
  if (users.size() > kMaxNamedUsers) return field.error("there are more than the limit of {} users", kMaxNamedUsers);
  return users;
}

constexpr Codec<NamedCaps> kUsers = {
    read_users,
    [](const NamedCaps& users) {
      bj::object object;
      for (const auto& [name, caps] : users) object[name] = caps_table().write(caps);
      return bj::value(std::move(object));
    },
    [] {
      bj::object schema = schema_of({"object"});
      schema["additionalProperties"] = caps_table().schema();
      return schema;
    },
};

const Table<Limits>& limits_table() {
  static const Table<Limits> table = [] {
    Table<Limits> keys{rows_of_part(caps_table().rows, &Limits::project)};
    keys.rows.insert(
        keys.rows.end(),
        {
            row("hourly_cost", &Limits::hourly_cost, kDollars, "Dollars an hour for nodes that have a price"),
            row("per_user", &Limits::per_user, kMapping<Quota, caps_table>, "The same limits for each user"),
            row("users", &Limits::users, kUsers, "Limits that replace those of per_user, by user"),
            row("default_duration", &Limits::default_duration, kDurationAboveZero,
                "The max_duration of runs that give none"),
            row("max_duration", &Limits::max_duration, kDurationAboveZero,
                "The longest max_duration that a run may have"),
            row("default_priority", &Limits::default_priority, kInteger<0, 100>, "The priority of runs that give none"),
            row("max_priority", &Limits::max_priority, kInteger<0, 100>,
                "How much of a run's priority counts against other people's; 0 when left out"),
        });
    return keys;
  }();
  return table;
}

Row<ProjectPolicy> type_row() {
  const auto read = [](const Field& field, ProjectPolicy& /*project*/) -> Result<> {
    if (field.text() == "project") return {};
    if (lower_case(field.text().value_or("")) == "project") return field.error("write it in lower case, as 'project'");
    return field.error("a file of projects has nothing else; give this its own file");
  };
  return {"type", "'type: project'", [] { return choice_schema({"project"}); }, read,
          [](const ProjectPolicy& /*project*/) { return bj::value("project"); }};
}

const Table<ProjectPolicy>& project_table() {
  constexpr Codec<std::string> kProjectName = {read_project_name, write_text, any_scalar_schema};
  static const Table<ProjectPolicy> table = {
      .rows = {type_row(), row("name", &ProjectPolicy::name, kProjectName, "The project's name"),
               row("guarantees", &ProjectPolicy::guarantees, ListOf<Guarantee, kGuarantee, kMaxGuarantees>::kCodec,
                   "The cells that its runs can always have"),
               row("limits", &ProjectPolicy::limits, kMapping<Limits, limits_table>,
                   "The most that its runs may have, and their defaults"),
               row("preemptible", &ProjectPolicy::preemptible, kBoolean,
                   "Whether its runs are preemptible unless they say"),
               row("idle_gpus", &ProjectPolicy::idle_gpus, kIdleRule,
                   "When runs whose GPUs are idle are warned and stopped")},
      .required = {"type", "name"},
  };
  return table;
}

Result<ProjectPolicy> read_project(const Field& root) {
  if (const std::optional<Field> type = root.given("type")) {
    ProjectPolicy unused;
    INSPAN_CHECK(project_table().find("type")->read(*type, unused));
  }
  INSPAN_TRY(project, project_table().read(root));
  std::int64_t nodes = 0;
  for (const Guarantee& guarantee : project.guarantees) nodes += std::int64_t{guarantee.count} * guarantee.nodes;
  if (nodes > kMaxCellNodes)
    return root.find("guarantees")->error("the cells have more than the limit of {} nodes in all", kMaxCellNodes);
  const Limits& limits = project.limits;
  if (limits.project.gpus && *limits.project.gpus < kWholeGpu * project.guaranteed_gpus()) {
    return root.find("limits")->find("gpus")->error("{} is less than the {} guaranteed; raise it, or guarantee less",
                                                    to_text(*limits.project.gpus),
                                                    counted(project.guaranteed_gpus(), "GPU"));
  }
  if (limits.max_duration && limits.default_duration > limits.max_duration) {
    return root.find("limits")
        ->find("default_duration")
        ->error("it is longer than max_duration, which is {}", to_text(*limits.max_duration));
  }
  return std::move(project);
}

}  // namespace

const Codec<ProjectPolicy> kProject = {read_project,
                                       [](const ProjectPolicy& project) { return project_table().write(project); },
                                       [] { return project_table().schema(); }};

Result<Projects> read_projects(const std::vector<Field>& roots) {
  Projects projects;
  std::set<std::string> names;
  for (const Field& root : roots) {
    if (projects.size() == kMaxProjects)
      return root.error("there are more than the limit of {} projects", kMaxProjects);
    INSPAN_TRY(project, kProject.read(root));
    if (!names.insert(project.name).second)
      return root.find("name")->error("project {} is given twice; keep one", project.name);
    projects.push_back(std::move(project));
  }
  return projects;
}

Result<Projects> projects_from_json(const bj::value& body) {
  INSPAN_TRY(document, document_from_json(body));
  return read_projects(Field(document, kProject.schema).one_or_many());
}

bj::value long_form(const Projects& projects) {
  if (projects.size() == 1) return kProject.write(projects.front());
  bj::array all;
  for (const ProjectPolicy& project : projects) all.push_back(kProject.write(project));
  return all;
}

std::string long_form_yaml(const Projects& projects) {
  std::vector<std::string> documents;
  documents.reserve(projects.size());
  for (const ProjectPolicy& project : projects) documents.push_back(yaml_text(kProject.write(project)));
  return joined(documents, "---\n");
}

bj::value projects_schema() {
  return one_or_many_schema(kProject.schema());
}

}  // namespace inspan::config
