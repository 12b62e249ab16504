#include "config/import/import.h"

#include "config/import/converters.h"
#include "config/schema/yaml.h"

namespace inspan::importing {
namespace {

Result<Imported> convert(const Field& root, Notes& notes) {
  const auto with = [&](const char* kind, auto converter) -> Result<Imported> {
    INSPAN_TRY(yaml, converter(root, notes));
    notes.add_for_unhandled(root,
                            "inspan does not know this key, and left it out; check its spelling, or do without it");
    return Imported{kind, std::move(yaml), notes.sorted_by_line()};
  };
  if (root.find("jobName"))
    return root.error("this is a job of OpenPAI's protocol v1; export it as v2 from the portal");
  if (root.find("protocolVersion") || root.find("taskRoles")) return with("openpai-job", from_openpai_job);
  if (root.find("physicalCluster") || root.find("virtualClusters")) return with("hived", from_hived);
  if (root.find("projects") || root.find("encryption") || root.find("default_permissions"))
    return with("dstack-server", from_dstack_server);
  if (const std::optional<Field> type = root.find("type"))
    return type->error("dstack's task, fleet and volume files need no import; check one with `inspan validate -f`");
  return root.error(
      "expected dstack's server config.yml (with 'projects'), a HiveD configuration (with 'physicalCluster') or an "
      "OpenPAI job (with 'taskRoles')");
}

// Finds HiveD's configuration inside OpenPAI's services-configuration.yaml or inside a Kubernetes ConfigMap.
std::optional<Field> embedded_hived_config(const Field& root) {
  if (const std::optional<Field> section = root.given("hivedscheduler")) return section->given("config");
  if (const std::optional<Field> data = root.given("data")) return data->given("hivedscheduler.yaml");
  return std::nullopt;
}

}  // namespace

Result<Imported> import_file(const std::string& path) {
  INSPAN_TRY(document, config::read_yaml_file(path));
  const Field root(document, nullptr);
  Notes notes;
  const std::optional<Field> wrapped = embedded_hived_config(root);
  if (!wrapped) return convert(root, notes);

  Notes around;
  around.mark_handled(*wrapped);
  around.add_for_unhandled(
      root, "it is not part of HiveD's configuration, and is left out; `inspan server` has its own settings");
  config::Document inner;
  if (wrapped->is_scalar()) {
    INSPAN_TRY(text, wrapped->text());
    // A block scalar's text begins on the line after its key, so the blank lines give each inner key its line in the
    // file.
    INSPAN_TRY(read, config::read_yaml_text(std::string(wrapped->line(), '\n') + text, document.file));
    inner = std::move(read);
  }
  INSPAN_TRY(imported, convert(wrapped->is_scalar() ? Field(inner, nullptr) : *wrapped, notes));
  for (std::string& note : around.sorted_by_line()) imported.notes.push_back(std::move(note));
  return std::move(imported);
}

}  // namespace inspan::importing
