#include "config/task/task.h"

#include "base/os/file.h"
#include "base/text/text.h"
#include "config/cluster/cloud.h"
#include "config/cluster/fleet.h"
#include "config/cluster/project.h"
#include "config/schema/yaml.h"
#include "config/task/dstack_file.h"
#include "config/task/groups.h"
#include "config/task/profile.h"
#include "config/task/rules.h"
#include "config/task/task_table.h"

namespace inspan::config {
namespace {

constexpr const char* kSchemaVersion = "https://json-schema.org/draft/2020-12/schema";

bj::object fields_schema() {
  return task_table().schema();
}

bj::object schema_requiring(const char* key) {
  bj::object schema;
  schema["required"].emplace_array().emplace_back(key);
  return schema;
}

// Returns the root field with the schema of the document's own type, so that the error for a misplaced key says where
// that type has it.
Field root_of(const Document& document) {
  const std::optional<Field> type = Field(document, fields_schema).given("type");
  if (type && type->text() == "service") return {document, [] { return service_table().schema(); }};
  if (type && type->text() == "dev-environment") return {document, [] { return dev_table().schema(); }};
  return {document, fields_schema};
}

// A profile applies to every type of run, so what it says that is not for this type is left out.
void drop_defaults_of_other_types(RunSpec& spec) {
  if (spec.service || spec.dev) spec.schedule.clear();
  if (!spec.service || !spec.retry) return;
  spec.retry->on_timeout = false;
  spec.retry->max_attempts.reset();
  if (!spec.retry->on_no_capacity && !spec.retry->on_interruption && !spec.retry->on_error) spec.retry.reset();
}

// Reads a run's keys over the defaults that `spec` already has.
Result<> read_task(const Field& root, RunSpec& spec, KeyLocations& locations) {
  if (const std::optional<Field> type = root.find("type")) INSPAN_CHECK(read_type(*type, spec));
  drop_defaults_of_other_types(spec);
  INSPAN_CHECK(table_for(spec).read_into(root, spec));
  if (const std::optional<Field> groups = root.given("groups")) resolve_groups(*groups, spec);
  spec.privileged = spec.privileged || spec.docker;
  locations.add_all(root);
  return check_rules(spec, locations);
}

Result<RunSpec> read_task_file(const Document& document, const ProfileChoice& choice) {
  const Field root = root_of(document);
  if (root.is_null()) return root.error("the file is empty; a task needs 'type: task' and 'commands'");
  INSPAN_TRY(profile, read_profile(choice));
  KeyLocations locations{root};
  if (profile.entry) locations.add_all(*profile.entry);
  RunSpec spec = std::move(profile.defaults);
  spec.container = is_dstack_file(document.file);
  INSPAN_CHECK(read_task(root, spec, locations));
  if (!root.find("type")) return root.error("'type' is missing; add 'type: task'");
  return spec;
}

Result<RunSpec> read_task_request(const Document& document) {
  const Field root = root_of(document);
  if (!root.is_mapping()) return root.type_error("a mapping with a task's fields");
  RunSpec spec;
  KeyLocations locations{root};
  INSPAN_CHECK(read_task(root, spec, locations));
  for (const auto& [name, value] : spec.env) {
    if (!value)
      return root.find("env")->error("{} has no value; give it one, since the server has no shell to take it from",
                                     shown(name));
  }
  INSPAN_CHECK(finalize_spec(spec, {}, locations));
  return spec;
}

bool is_project(const Field& root) {
  const std::optional<Field> type = root.given("type");
  return type ? type->text() == "project" : root.find("guarantees") || root.find("limits");
}

bj::object schema_with_type(const char* type) {
  bj::object schema = schema_requiring("type");
  schema["properties"].emplace_object()["type"].emplace_object()["const"] = type;
  return schema;
}

// A file without a type is invalid in any case. Its type is still guessed, so that the error is about what the user
// meant.
bool is_fleet(const Field& root) {
  const std::optional<Field> type = root.given("type");
  return type ? type->text() == "fleet" : root.find("ssh_config").has_value();
}

template <class T>
Result<T> from_json(const bj::value& body, const Codec<T>& codec) {
  INSPAN_TRY(document, document_from_json(body));
  return codec.read(Field(document, codec.schema));
}

bj::object conditional_schema(bj::object test, bj::object then, bj::object otherwise) {
  bj::object schema;
  schema["if"] = std::move(test);
  schema["then"] = std::move(then);
  schema["else"] = std::move(otherwise);
  return schema;
}

bj::object whole_task_schema() {
  bj::object task = schema_requiring("type");
  for (const bj::key_value_pair& member : fields_schema()) task[member.key()] = member.value();
  bj::array& choices = task["anyOf"].emplace_array();
  for (const char* const key : {"commands", "argv", "image", "entrypoint", "groups"})
    choices.emplace_back(schema_requiring(key));
  return task;
}

}  // namespace

Result<std::string> find_task_file() {
  const std::vector<std::string> names = {"inspan.yml", "inspan.yaml", ".dstack.yml", ".dstack.yaml"};
  const auto found = std::find_if(names.begin(), names.end(), os::exists);
  if (found != names.end()) return *found;
  return fail(ErrorKind::invalid, "this folder has no {}; name a file with -f", listed(names, "or"));
}

Result<Configuration> read_configuration(const std::string& path, const ProfileChoice& profile) {
  INSPAN_TRY(documents, read_yaml_documents(path));
  const Document& document = documents.front();
  if (const std::vector<Field> first = Field(document, kProject.schema).one_or_many();
      !first.empty() && is_project(first.front())) {
    std::vector<Field> roots;
    for (const Document& each : documents)
      std::ranges::move(Field(each, kProject.schema).one_or_many(), std::back_inserter(roots));
    return read_projects(roots);
  }
  INSPAN_CHECK(require_one_document(documents));
  if (const Field root(document, kFleet.schema); is_fleet(root)) {
    if (!root.given("type")) return root.error("'type' is missing; add 'type: fleet'");
    if (root.given("ssh_config") || root.find("hosts")) return kFleet.read(root);
    return kCloudFleet.read(Field(document, kCloudFleet.schema));
  }
  if (const Field root(document, kVolumeFile.schema); root.given("type") && root.given("type")->text() == "volume")
    return kVolumeFile.read(root);
  return read_task_file(document, profile);
}

Result<RunSpec> task_from_json(const bj::value& body) {
  return document_from_json(body).and_then(read_task_request);
}

Result<RunSpec> task_from_yaml(std::string_view text) {
  return read_yaml_text(text, "task").and_then(read_task_request);
}

bj::value long_form(const RunSpec& spec) {
  return table_for(spec).write(spec);
}

std::string long_form_yaml(const RunSpec& spec) {
  return yaml_text(long_form(spec));
}

bj::value long_form(const FleetSpec& fleet) {
  return kFleet.write(fleet);
}

std::string long_form_yaml(const FleetSpec& fleet) {
  return yaml_text(long_form(fleet));
}

bj::value long_form(const CloudFleet& fleet) {
  return kCloudFleet.write(fleet);
}

std::string long_form_yaml(const CloudFleet& fleet) {
  return yaml_text(long_form(fleet));
}

Result<CloudFleet> cloud_fleet_from_json(const bj::value& body) {
  return from_json(body, kCloudFleet);
}

bj::value cloud_fleet_schema() {
  return kCloudFleet.schema();
}

bj::value long_form(const VolumeSpec& volume) {
  return kVolumeFile.write(volume);
}

std::string long_form_yaml(const VolumeSpec& volume) {
  return yaml_text(long_form(volume));
}

Result<VolumeSpec> volume_from_json(const bj::value& body) {
  return from_json(body, kVolumeFile);
}

bj::value volume_schema() {
  return kVolumeFile.schema();
}

bj::value task_schema() {
  bj::object schema = whole_task_schema();
  schema["$schema"] = kSchemaVersion;
  schema["title"] = "inspan task";
  return schema;
}

bj::value file_schema() {
  bj::object run = conditional_schema(
      schema_with_type("service"), service_table().schema(),
      conditional_schema(schema_with_type("dev-environment"), dev_table().schema(), whole_task_schema()));
  bj::object schema = conditional_schema(
      schema_with_type("fleet"),
      conditional_schema(schema_requiring("ssh_config"), kFleet.schema(), kCloudFleet.schema()),
      conditional_schema(schema_with_type("project"), kProject.schema(),
                         conditional_schema(schema_with_type("volume"), kVolumeFile.schema(), std::move(run))));
  schema["$schema"] = kSchemaVersion;
  schema["title"] = "inspan file";
  return schema;
}

}  // namespace inspan::config
