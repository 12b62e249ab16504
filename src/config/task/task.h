// Tasks, services and dev environments from files, flags and request bodies, and back to their long form.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/types/result.h"
#include "core/model/fleet.h"
#include "core/model/rental.h"
#include "core/model/spec.h"
#include "core/model/terms.h"

namespace boost::json {
class value;
}

namespace inspan::config {

// Looks up a variable that `env` names without a value.
using Lookup = std::function<std::optional<std::string>(const std::string& name)>;

// The task file in the current folder, for when none is named.
Result<std::string> find_task_file();

// Which profile fills in what a file and the flags leave out: the one named, or else the default one, if any.
struct ProfileChoice {
  std::optional<std::string> name;  // --profile, or INSPAN_PROFILE
  bool none = false;                // --no-profile
};

// A task with nothing but the profile's fields, for `inspan run`.
Result<RunSpec> profile_task(const ProfileChoice& choice);

using Projects = std::vector<ProjectTerms>;  // a file can have several, as documents
using Configuration = std::variant<RunSpec, FleetSpec, CloudFleet, VolumeSpec, Projects>;

// Reads a YAML or JSON file, whichever of the two it is; "-" is standard input. The profile applies to a task, whose
// variables without a value and ${{ run.args }} are left for `with_flags`. Errors are `invalid`, as "FILE:LINE: what is
// wrong and how to fix it".
Result<Configuration> read_configuration(const std::string& path, const ProfileChoice& profile);

// The same grammar, for a request's body, where every variable needs a value. Errors name the field.
Result<RunSpec> task_from_json(const boost::json::value& body);

// Every field spelt out. Reading either back gives an equal RunSpec.
boost::json::value long_form(const RunSpec& spec);

// As `task_from_json`, with the lines of its mistakes.
Result<RunSpec> task_from_yaml(std::string_view text);

// As a person would write it: with no field that has its default, and with amounts as text.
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

// For one project an object, and for several an array.
boost::json::value long_form(const Projects& projects);
std::string long_form_yaml(const Projects& projects);
Result<Projects> projects_from_json(const boost::json::value& body);
boost::json::value projects_schema();

// For editors: any of those.
boost::json::value file_schema();

// The JSON Schema of a task file, for editors and the API description.
boost::json::value task_schema();

// Flags as they were typed. Each replaces the file's whole field, but for `env`, which adds to it.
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
  std::vector<std::string> ports;           // --port [LOCAL:]JOB; adds to the file's, or replaces one for that job port
  std::vector<std::string> args;            // what follows `--` in apply, for ${{ run.args }}
  std::vector<std::string> env;             // --env NAME=value or --env NAME
  std::vector<std::string> backends;        // --backend
  std::vector<std::string> regions;         // --region
  std::vector<std::string> zones;           // --zone
  std::vector<std::string> instance_types;  // --instance-type
  bool spot = false;                        // --spot
  bool on_demand = false;                   // --on-demand
  bool spot_auto = false;                   // --spot-auto
  std::optional<std::string> spot_policy;   // --spot-policy
  std::optional<std::string> max_price;     // --max-price
  bool reuse = false;                       // --reuse
  std::optional<std::string> idle_duration;  // --idle-duration
};

// Errors are `invalid`, as "--flag: what is wrong and how to fix it".
Result<RunSpec> with_flags(RunSpec spec, const TaskFlags& flags, const Lookup& lookup);

}  // namespace inspan::config
