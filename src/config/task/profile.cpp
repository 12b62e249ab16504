#include "config/task/profile.h"

#include "base/os/file.h"
#include "base/os/home.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/schema/yaml.h"
#include "config/task/task_table.h"

namespace inspan::config {
namespace {

const Table<RunSpec>& profile_table() {
  static const Table<RunSpec> table = [] {
    Table<RunSpec> keys = {
        {ignored_row<RunSpec>("name", kText, "The profile's name, for --profile"),
         ignored_row<RunSpec>("default", kBoolean, "Whether it applies when none is named")},
        task_table().rejected,
    };
    for (const char* const key :
         {"priority",   "preemptible",     "max_duration",       "stop_duration",      "retry",
          "warning",    "fleets",          "startup_order",      "stop_criteria",      "schedule",
          "backends",   "regions",         "availability_zones", "instance_types",     "spot_policy",
          "max_price",  "creation_policy", "idle_duration",      "utilization_policy", "progress_timeout",
          "stop_signal"}) {
      keys.rows.push_back(*task_table().find(key));
    }
    return keys;
  }();
  return table;
}

using Entries = std::vector<Field>;

Result<> read_entries(const Field& field, Entries& entries) {
  if (!field.is_list()) return field.type_error("a list of profiles, each beginning with '- name:'");
  entries = field.children();
  for (const Field& entry : entries) {
    if (!entry.is_mapping()) return entry.type_error("a mapping with keys such as 'name:'");
  }
  return {};
}

const Table<Entries>& profiles_file_table() {
  static const Table<Entries> table = {{
      {"profiles", "The profiles", [] { return one_or_many_schema(profile_table().schema()); }, read_entries, nullptr},
  }};
  return table;
}

std::optional<std::string> find_profiles_file() {
  std::vector<std::string> folders = {".inspan", ".dstack"};
  if (const Result<std::string> ours = os::config_folder()) folders.push_back(*ours);
  if (const std::optional<std::string> home = os::variable("HOME")) folders.push_back(*home + "/.dstack");
  for (const std::string& folder : folders) {
    for (const char* const name : {"/profiles.yml", "/profiles.yaml"}) {
      if (os::exists(folder + name)) return folder + name;
    }
  }
  return std::nullopt;
}

std::string name_in(const Field& entry) {
  const std::optional<Field> name = entry.given("name");
  return name ? name->text().value_or("") : "";
}

Result<bool> is_default(const Field& entry) {
  const std::optional<Field> flag = entry.given("default");
  return flag ? kBoolean.read(*flag) : false;
}

Result<std::optional<Field>> choose(const Entries& entries, const std::optional<std::string>& name) {
  std::optional<Field> chosen;
  for (const Field& entry : entries) {
    INSPAN_TRY(fits, name ? name_in(entry) == *name : is_default(entry));
    if (!fits) continue;
    if (chosen) {
      return entry.error("this profile and the one on line {} are both {}; change one", chosen->line(),
                         name ? "named " + shown(*name) : "the default");
    }
    chosen = entry;
  }
  return chosen;
}

tl::unexpected<Error> unknown_profile(const std::string& name, const Entries& entries, const std::string& file) {
  std::vector<std::string> names;
  for (const Field& entry : entries) {
    if (const std::string known = name_in(entry); !known.empty()) names.push_back(printable(known));
  }
  const std::optional<std::string> meant = closest_match(name, names);
  const std::string others = names.empty() ? "none" : listed(names);
  return fail(ErrorKind::invalid, "{} has no profile {}; {}", file, shown(name),
              meant ? fmt::format("did you mean '{}'?", *meant) : "it has " + others);
}

}  // namespace

Result<Profile> read_profile(const ProfileChoice& flags) {
  if (flags.none) return Profile{};
  const ProfileChoice choice{flags.name ? flags.name : os::variable("INSPAN_PROFILE")};
  const std::optional<std::string> path = find_profiles_file();
  if (!path && !choice.name) return Profile{};
  if (!path) {
    return fail(ErrorKind::invalid, "there is no profile {}; define it in .inspan/profiles.yml", shown(*choice.name));
  }
  INSPAN_TRY(read, read_yaml_file(*path));
  auto document = std::make_shared<const Document>(std::move(read));
  const Field root(*document, [] { return profiles_file_table().schema(); });
  INSPAN_TRY(entries, root.is_null() ? Entries() : profiles_file_table().read(root));
  INSPAN_TRY(entry, choose(entries, choice.name));
  if (!entry && choice.name) return unknown_profile(*choice.name, entries, document->file);
  INSPAN_TRY(defaults, entry ? profile_table().read(*entry) : RunSpec());
  return Profile{std::move(defaults), std::move(entry), std::move(document)};
}

Result<RunSpec> profile_task(const ProfileChoice& choice) {
  INSPAN_TRY(profile, read_profile(choice));
  return std::move(profile.defaults);
}

}  // namespace inspan::config
