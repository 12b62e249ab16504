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

// A task's flags as they were typed. Each replaces the file's whole field, except `env` and `ports`, which add to it.
struct TaskFlags {
  std::optional<std::string> name;           // --name
  std::optional<std::string> gpu;            // --gpu
  std::optional<std::string> gpu_memory;     // --gpu-memory
  std::optional<std::string> gpu_compute;    // --gpu-compute
  bool gpu_strict = false;                   // --gpu-strict
  std::optional<std::string> cpu;            // --cpu
  std::optional<std::string> memory;         // --memory
  std::optional<std::string> disk;           // --disk
  std::optional<std::string> nodes;          // --nodes
  std::optional<std::string> within;         // --within
  bool spread = false;                       // --spread
  bool preemptible = false;                  // --preemptible
  bool not_preemptible = false;              // --no-preemptible
  std::optional<std::string> priority;       // --priority
  std::optional<std::string> max_duration;   // --max-duration
  std::optional<std::string> stop_duration;  // --stop-duration
  std::optional<std::string> image;          // --image
  std::optional<std::string> array;          // --array 0..99
  std::optional<std::string> array_limit;    // --array-limit
  std::vector<std::string> after;            // --after RUN
  std::vector<std::string> fleets;           // --fleet NAME
  // --port [LOCAL:]JOB adds to the file's ports, or replaces the entry for that job port.
  std::vector<std::string> ports;
  std::vector<std::string> args;             // The words after `--` in `inspan apply`, for ${{ run.args }}.
  std::vector<std::string> env;              // --env NAME=value or --env NAME
  std::vector<std::string> backends;         // --backend
  std::vector<std::string> regions;          // --region
  std::vector<std::string> zones;            // --zone
  std::vector<std::string> instance_types;   // --instance-type
  bool spot = false;                         // --spot
  bool on_demand = false;                    // --on-demand
  bool spot_auto = false;                    // --spot-auto
  std::optional<std::string> spot_policy;    // --spot-policy
  std::optional<std::string> max_price;      // --max-price
  bool reuse = false;                        // --reuse
  std::optional<std::string> idle_duration;  // --idle-duration
};

// Applies the flags to a spec, fills in its variables and arguments, and validates the result. Errors are `invalid`, as
// "--flag: what is wrong and how to fix it".
Result<RunSpec> with_flags(RunSpec spec, const TaskFlags& flags, const VariableLookup& lookup);

}  // namespace inspan::config
