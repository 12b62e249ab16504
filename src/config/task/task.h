// The entry point to configuration files. It reads tasks, services, dev environments, fleets, volumes and projects from
// files, flags and request bodies, and writes them back. The long form of each is JSON or YAML with every field spelt
// out.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/types/result.h"
#include "config/schema/flag.h"
#include "core/model/fleet.h"
#include "core/model/instance.h"
#include "core/model/project_policy.h"
#include "core/model/spec.h"

namespace boost::json {
class value;
}

namespace inspan::config {

// A function that finds the value of a variable that `env` names without one.
using VariableLookup = std::function<std::optional<std::string>(const std::string& name)>;

// Returns the name of the task file in the current folder, for when the user names none.
Result<std::string> find_task_file();

// The choice of the profile that fills in what a file and the flags leave out: the one that is named, or else the
// default one, if there is any.
struct ProfileChoice {
  std::optional<std::string> name;  // --profile, or INSPAN_PROFILE
  bool none = false;                // --no-profile
};

// Returns a task that has nothing but the profile's fields, for `inspan run`.
Result<RunSpec> profile_task(const ProfileChoice& choice);

using Projects = std::vector<ProjectPolicy>;  // A file can have several projects, each as a YAML document.
using Configuration = std::variant<RunSpec, FleetSpec, CloudFleet, VolumeSpec, Projects>;

// Reads a YAML or JSON file; "-" is standard input. The profile applies only to a run. A run's variables without a
// value and its ${{ run.args }} are left for `with_flags` to fill in. Errors are `invalid`, as "FILE:LINE: what is
// wrong and how to fix it".
Result<Configuration> read_configuration(const std::string& path, const ProfileChoice& profile);

// Reads a request's body, which has the same grammar as a file, except that every variable needs a value. Errors name
// the field.
Result<RunSpec> task_from_json(const boost::json::value& body);

// Returns the spec with every field spelt out. Reading this JSON back, or its YAML, gives an equal `RunSpec`.
boost::json::value long_form(const RunSpec& spec);

// Works like `task_from_json`, but its errors have line numbers.
Result<RunSpec> task_from_yaml(std::string_view text);

// Returns the spec as a person would write it: without the fields that have their default, and with amounts as text.
std::string short_form_yaml(const RunSpec& spec);
std::string long_form_yaml(const RunSpec& spec);

boost::json::value long_form(const FleetSpec& fleet);
std::string long_form_yaml(const FleetSpec& fleet);

boost::json::value long_form(const CloudFleet& fleet);
std::string long_form_yaml(const CloudFleet& fleet);
Result<CloudFleet> cloud_fleet_from_json(const boost::json::value& body);
boost::json::value cloud_fleet_schema();

boost::json::value long_form(const VolumeSpec& volume);
std::string long_form_yaml(const VolumeSpec& volume);
Result<VolumeSpec> volume_from_json(const boost::json::value& body);
boost::json::value volume_schema();

// Returns an object for one project, and an array for several.
boost::json::value long_form(const Projects& projects);
std::string long_form_yaml(const Projects& projects);
Result<Projects> projects_from_json(const boost::json::value& body);
boost::json::value projects_schema();

// Returns the JSON Schema of a file of any type, for editors.
boost::json::value file_schema();

// Returns the JSON Schema of a task file, for editors and for the OpenAPI description.
boost::json::value task_schema();

// Returns the flags that the rows of the task's table declare, in the order of the help.
std::vector<Flag> task_flags();

// What the command line says about a task.
struct TaskFlags {
  FlagValues values;
  std::vector<std::string> args;  // The words after `--` in `inspan apply`, for ${{ run.args }}.
};

// Applies the flags to a spec, fills in its variables and arguments, and validates the result. Errors are `invalid`, as
// "--flag: what is wrong and how to fix it".
Result<RunSpec> with_flags(RunSpec spec, const TaskFlags& flags, const VariableLookup& lookup);

}  // namespace inspan::config
