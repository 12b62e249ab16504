#include "config/task/service.h"

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "config/schema/codecs.h"
#include "config/task/container.h"
#include "config/task/groups.h"
#include "config/task/idleness.h"
#include "config/task/ports.h"
#include "config/task/process.h"
#include "config/task/references.h"
#include "config/task/resources.h"
#include "config/task/sourcing.h"
#include "config/task/traffic.h"

namespace inspan::config {
namespace {

constexpr int kMaxReplicas = 1000;

Result<ReplicaCount> read_count(const Field& field) {
  const auto bound = [](const std::optional<Field>& given) { return given ? given->text().value_or("?") : ""; };
  const bool is_range = field.is_mapping() && std::ranges::all_of(field.children(), [](const Field& child) {
                          return child.key() == "min" || child.key() == "max";
                        });
  INSPAN_TRY(text, is_range ? bound(field.given("min")) + ".." + bound(field.given("max"))
                            : field.text("a number or a range, such as 2 or 0..4"));
  const std::vector<std::string_view> parts = split(text, "..");
  const std::optional<int> least = parts.size() == 2 && parts.front().empty() ? 0 : parse_digits(parts.front());
  const std::optional<int> most = parse_digits(parts.back());
  if (parts.size() <= 2 && least && most && *least <= *most && *most >= 1 && *most <= kMaxReplicas)
    return ReplicaCount{*least, *most};
  return field.error("{} is not a number such as 2 or a range such as 0..4, with an upper bound from 1 to {}",
                     shown(text), kMaxReplicas);
}

constexpr Codec<ReplicaCount> kCount = {read_count,
                                        [](const ReplicaCount& count) { return write_text(to_text(count)); },
                                        [] { return schema_of({"integer", "string", "object"}); }};

Result<> check_scaling(const ReplicaGroup& group, const RunSpec& replica, const Field& owner) {
  const bool is_range = group.replicas.least < group.replicas.most;
  if (is_range && !group.scaling) {
    return owner.find("replicas")
        .value_or(owner)
        .error("a range needs 'scaling', as in 'scaling: {}'", "{metric: rps, target: 10}");
  }
  const Field location = owner.find("scaling").value_or(owner);
  if (!is_range && group.scaling) return location.error("this needs a range of replicas, as in 'replicas: 0..4'");
  if (is_range && group.scaling->metric == ScalingMetric::gpu_utilization &&
      (!replica.resources.gpu || replica.resources.gpu->count.min == 0))
    return location.error("gpu_utilization needs a GPU under 'resources'");
  return {};
}

const Table<ReplicaGroup>& replica_group_table() {
  using Own = ReplicaGroup;
  static const Table<Own> table = [] {
    Table<Own> keys = {
        .rows = {row("name", &Own::name, kGroupName, "The group's name; its index when left out"),
                 row("replicas", &Own::replicas, kCount, "How many replicas it has: a number, or a range"),
                 row("scaling", &Own::scaling, kScaling, "How a number within that range is chosen"),
                 row("resources", &Own::resources, kMapping<Resources, resources_table>,
                     "What each needs; the service's resources when left out"),
                 row("commands", &Own::commands, kCommands, "Shell commands, the last of which serves"),
                 row("image", &Own::image, kImage, "The container image to run in"),
                 row("python", &Own::python, kPython, "Run in the default image, with this version of Python"),
                 row("nvcc", &Own::nvcc, kBoolean, "Run in the default image that has the CUDA compiler"),
                 row("docker", &Own::docker, kBoolean, "Run in a privileged container with a Docker engine of its own"),
                 row("privileged", &Own::privileged, kBoolean, "Give the container every device and capability"),
                 row("spot_policy", &Own::spot, kSpotPolicy, "Whether machines may be spot"),
                 row("count", &Own::replicas, kCount, "Another word for replicas")},
        .rejected = {{{"router"},
                      "is not supported, since replicas cannot reach each other; remove it, and inspan's proxy "
                      "balances them"},
                     {{"reservation"}, "belongs in the fleet's file, since runs share machines; move it there"}}};
    keys.rows.back().write = nullptr;
    return keys;
  }();
  return table;
}

using ReplicaGroups = ListOf<ReplicaGroup, kMapping<ReplicaGroup, replica_group_table>, 100>;

Result<std::vector<ReplicaGroup>> read_replica_groups(const Field& field) {
  INSPAN_TRY(groups, ReplicaGroups::read(field));
  int most = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].name.empty()) groups[i].name = std::to_string(i);
    most += groups[i].replicas.most;
  }
  INSPAN_CHECK(
      check_distinct(field, groups, [](const ReplicaGroup& group) { return "the name " + shown(group.name); }));
  if (most > kMaxReplicas) return field.error("they have more than the limit of {} replicas in all", kMaxReplicas);
  return std::move(groups);
}

// Returns the row for `replicas`, which also takes a list, as dstack's older spelling of `groups`.
Row<Service> replicas_row() {
  const auto read = [](const Field& field, Service& service) {
    if (field.is_list())
      return read_replica_groups(field).map([&](auto groups) { service.groups = std::move(groups); });
    return read_count(field).map([&](ReplicaCount count) { service.replicas = count; });
  };
  return {"replicas", "How many replicas: a number, or a range such as 0..4; 1 when left out",
          [] { return schema_of({"integer", "string", "object", "array"}); }, read,
          [](const Service& service) { return service.groups.empty() ? kCount.write(service.replicas) : bj::value(); }};
}

Row<Service> port_row() {
  const auto read = [](const Field& field, Service& service) -> Result<> {
    if (field.text() == "auto") return {};
    const Result<Port> port = kPort.read(field);
    if (!port && field.is_scalar()) return field.error("expected a port from 1 to {}, or 'auto'", kMaxPort);
    return port.map([&](const Port& given) { service.port = given.job; });
  };
  return {"port", "The port that it listens on, or 'auto' for a free one in $PORT", kPort.schema, read,
          [](const Service& service) { return service.port ? bj::value(*service.port) : bj::value("auto"); }};
}

Result<> read_https(const Field& field, Service& /*unused*/) {
  if (field.text() == "auto" || field.as_boolean() == true) return {};
  return field.error("the server decides this, and speaks TLS wherever it is not on loopback; remove it");
}

Result<> read_gateway(const Field& field, Service& /*unused*/) {
  if (field.as_boolean() == false) return {};
  return field.error("the server is the gateway; remove this, and give it services.domain in its config.yml");
}

const Table<Service>& service_fields_table() {
  static const Table<Service> table = {{
      port_row(),
      row("auth", &Service::auth, kBoolean, "Whether callers need a token of the project's; true when left out"),
      row("strip_prefix", &Service::strip_prefix, kBoolean,
          "Whether /proxy/services/PROJECT/RUN is taken off the path; true when left out"),
      row("model", &Service::model, kModel, "The name of the model that it serves through an OpenAI-compatible API"),
      replicas_row(),
      row("scaling", &Service::scaling, kScaling, "How a number within that range is chosen"),
      {"groups", "In place of replicas, scaling and commands: sets of replicas that differ", ReplicaGroups::schema,
       [](const Field& field, Service& service) {
         return read_replica_groups(field).map([&](auto groups) { service.groups = std::move(groups); });
       },
       [](const Service& service) {
         return service.groups.empty() ? bj::value() : ReplicaGroups::write(service.groups);
       }},
      row("probes", &Service::probes, kProbes, "Requests that a replica must answer to get traffic"),
      row("rate_limits", &Service::rate_limits, kRateLimits, "How often each caller may call"),
      row("start_timeout", &Service::start_timeout, kAtLeastOneSecond,
          "How long a replica may take to be ready; 1h when left out"),
      row("wait_timeout", &Service::wait_timeout, kAtLeastOneSecond,
          "How long a request waits for a replica; 10m when left out"),
      row("response_timeout", &Service::response_timeout, kAtLeastOneSecond,
          "How long a replica may be silent during a request; 10m when left out"),
      row("drain_timeout", &Service::drain_timeout, kAtLeastOneSecond,
          "How long a replica that is to go may finish its requests; 10m when left out"),
      {"https", "Accepted from dstack's files when true or auto", any_scalar_schema, read_https, nullptr},
      {"gateway", "Accepted from dstack's files when false", any_scalar_schema, read_gateway, nullptr},
  }};
  return table;
}

std::vector<std::string> ides() {
  return {"vscode", "cursor", "windsurf", "zed"};
}

const Table<DevEnvironment>& dev_fields_table() {
  constexpr Codec<std::optional<Duration>> kInactivity = {
      [](const Field& field) { return read_positive_duration_or_off(field, std::nullopt); }, write_duration_or_off,
      duration_or_off_schema};
  static const Table<DevEnvironment> table = {{
      row("ide", &DevEnvironment::ide, kChoice<Ide, ides>, "The editor to give a link for"),
      row("inactivity_duration", &DevEnvironment::inactivity_duration, kInactivity,
          "Stop it once nobody has been connected for so long; off when left out"),
  }};
  return table;
}

// Works like `rows_of_part`, for an optional member that is known to be set.
template <class Part>
std::vector<Row<RunSpec>> as_run_spec_rows(const Table<Part>& table, std::optional<Part> RunSpec::* part) {
  std::vector<Row<RunSpec>> rows;
  for (const Row<Part>& each : table.rows) {
    rows.push_back({each.key, each.description, each.schema,
                    [&each, part](const Field& field, RunSpec& spec) { return each.read(field, *(spec.*part)); }});
    if (each.write) rows.back().write = [&each, part](const RunSpec& spec) { return each.write(*(spec.*part)); };
  }
  return rows;
}

}  // namespace

std::vector<Row<RunSpec>> service_rows() {
  return as_run_spec_rows(service_fields_table(), &RunSpec::service);
}

std::vector<Row<RunSpec>> dev_rows() {
  std::vector<Row<RunSpec>> rows = as_run_spec_rows(dev_fields_table(), &RunSpec::dev);
  rows.push_back(row("init", &RunSpec::commands, kCommands, "Shell commands that set it up, at each start"));
  return rows;
}

Result<> check_service(const RunSpec& spec, const KeyLocations& locations) {
  const Service& service = *spec.service;
  const Field& root = locations.whole;
  INSPAN_CHECK(root.find("probes").value_or(root).with_location(check_probe_variables(spec)));
  if (service.groups.empty()) return check_scaling(service.all_groups().front(), spec, root);
  const std::optional<Field> older = root.given("groups") ? std::nullopt : root.given("replicas");
  const Field list = older.value_or(root.given("groups").value_or(root));
  for (const char* key : {"replicas", "scaling", "commands"}) {
    const std::optional<Field> other = root.given(key);
    if (other && other->key() != list.key() && !(other->is_list() && other->children().empty()))
      return other->error("with groups, each has its own; move it there");
  }
  const std::vector<Field> entries = list.one_or_many();
  for (std::size_t i = 0; i < service.groups.size(); ++i) {
    const Field& entry = i < entries.size() ? entries[i] : root;
    RunSpec replica = spec.replica(service.groups[i]);
    INSPAN_CHECK(check_scaling(service.groups[i], replica, entry));
    KeyLocations own{entry, locations.keys};
    own.add_all(entry);
    replica.service.reset();
    INSPAN_CHECK(check_rules(replica, own));
  }
  return {};
}

}  // namespace inspan::config
