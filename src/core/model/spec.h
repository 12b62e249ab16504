// The spec of a run: what a user asks for, from a task file or from flags.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"
#include "core/model/resources.h"
#include "core/model/service.h"

namespace inspan {

struct Retry {
  bool on_no_capacity = true;
  bool on_interruption = true;
  bool on_error = true;
  Duration duration = std::chrono::hours(1);
  bool on_timeout = false;
  // How many attempts may end in an error or a timeout. Absent means `kDefaultMaxAttempts`.
  std::optional<int> max_attempts;

  friend bool operator==(const Retry&, const Retry&) = default;
};
INSPAN_FIELDS(Retry, on_no_capacity, on_interruption, on_error, duration, on_timeout, max_attempts)

inline constexpr int kDefaultMaxAttempts = 100;

// A file or folder that is saved while the job runs, and put back for each attempt.
struct Checkpoint {
  std::string path;  // The path is absolute, or relative to where the job starts.
  Duration every = std::chrono::minutes(1);

  friend bool operator==(const Checkpoint&, const Checkpoint&) = default;
};
INSPAN_FIELDS(Checkpoint, path, every)

// Environment variables by name. A variable without a value takes the caller's, which the CLI fills in before it
// submits.
using Variables = std::map<std::string, std::optional<std::string>>;

struct RegistryAuth {
  std::string username;  // The user name and the password are templates.
  std::string password;

  friend bool operator==(const RegistryAuth&, const RegistryAuth&) = default;
};
INSPAN_FIELDS(RegistryAuth, username, password)

struct Volume {
  std::string instance_path;
  std::string path;
  bool optional = false;            // The mount is left out on a node that lacks the path.
  std::optional<std::string> name;  // The name of one of the project's volumes, in place of `instance_path`.

  friend bool operator==(const Volume&, const Volume&) = default;
};
INSPAN_FIELDS(Volume, instance_path, path, optional, name)

// A file or folder to upload. `path` is absolute, under the job's home with ~/, or relative to where the job starts.
struct FileMapping {
  std::string local_path;  // An absolute path on the caller's machine.
  std::string path;

  friend bool operator==(const FileMapping&, const FileMapping&) = default;
};
INSPAN_FIELDS(FileMapping, local_path, path)

struct Repo {
  std::optional<std::string> local_path;  // An absolute path. A repo has either this or `url`.
  std::optional<std::string> url;
  std::optional<std::string> branch;
  std::optional<std::string> hash;
  std::string path = ".";
  bool skip_if_exists = false;  // If this is false, a `path` that already has files is an error.

  friend bool operator==(const Repo&, const Repo&) = default;
};
INSPAN_FIELDS(Repo, local_path, url, branch, hash, path, skip_if_exists)

struct Port {
  // The port on the caller's machine while attached. If this is absent, any free port is used.
  std::optional<int> local;
  int job = 0;

  friend bool operator==(const Port&, const Port&) = default;
};
INSPAN_FIELDS(Port, local, job)

// Jobs of a run that are alike. Ranks continue from one group to the next.
struct Group {
  std::string name;
  int nodes = 1;
  Resources resources;
  std::vector<std::string> commands;
  std::vector<Port> ports;

  friend bool operator==(const Group&, const Group&) = default;
};
INSPAN_FIELDS(Group, name, nodes, resources, commands, ports)

enum class StartupOrder : std::uint8_t { any, master_first, workers_first };
INSPAN_VALUES(StartupOrder, any, master_first, workers_first)

enum class StopCriteria : std::uint8_t { all_done, master_done };
INSPAN_VALUES(StopCriteria, all_done, master_done)

// How close together a run's GPUs must be. `link` applies to each job's own GPUs.
enum class Locality : std::uint8_t { link, node, rack };
INSPAN_VALUES(Locality, link, node, rack)

struct Array {
  int first = 0;
  int last = 0;
  std::optional<int> limit;  // The maximum number of the array's children that run at once.

  int size() const { return last - first + 1; }
  friend bool operator==(const Array&, const Array&) = default;
};
INSPAN_FIELDS(Array, first, last, limit)

struct Dependency {
  std::string run;
  bool needs_success = true;  // If this is false, the other run may end in any way.

  friend bool operator==(const Dependency&, const Dependency&) = default;
};
INSPAN_FIELDS(Dependency, run, needs_success)

// A signal that a job gets shortly before its `max_duration`, like Slurm's `--signal`.
struct WarningSignal {
  std::string signal = "USR1";  // The signal's name, without SIG.
  Duration before{};            // How long before `max_duration` the signal is sent.

  friend bool operator==(const WarningSignal&, const WarningSignal&) = default;
};
INSPAN_FIELDS(WarningSignal, signal, before)

struct UtilizationPolicy {
  int least_percent = 0;
  Duration window{};

  friend bool operator==(const UtilizationPolicy&, const UtilizationPolicy&) = default;
};
INSPAN_FIELDS(UtilizationPolicy, least_percent, window)

enum class Ide : std::uint8_t { vscode, cursor, windsurf, zed };
INSPAN_VALUES(Ide, vscode, cursor, windsurf, zed)

// The parts of a spec that only a dev environment has. The spec's `commands` are the environment's `init`, and it stays
// up after them.
struct DevEnvironment {
  std::optional<Ide> ide;
  std::optional<Duration> inactivity_duration;

  friend bool operator==(const DevEnvironment&, const DevEnvironment&) = default;
};
INSPAN_FIELDS(DevEnvironment, ide, inactivity_duration)

// What a user asks to run. Commands and the values of `env` are templates (base/text/template.h), and `argv` is not.
struct RunSpec {
  std::optional<std::string> name;
  std::vector<std::string> commands;  // `shell` runs the commands one after another.
  std::vector<std::string> argv;      // In place of `commands`: one program and its arguments, with no shell.
  Variables env;
  std::optional<std::string> shell;
  std::optional<std::string> working_dir;
  Resources resources;
  int nodes = 1;  // The number of nodes, or the least with `max_nodes`. With groups, this is their sum.
  std::optional<Locality> within;
  bool spread = false;
  // The project's defaults fill in the next three fields at submission.
  std::optional<int> priority;
  std::optional<bool> preemptible;
  std::optional<Duration> max_duration;  // The time limit of each attempt. Absent means no limit.
  bool endless = false;                  // `max_duration` was turned off, and not just left out.
  // The grace period from the signal to the kill. Absent means no limit.
  std::optional<Duration> stop_duration = std::chrono::seconds(10);
  std::optional<Retry> retry;
  std::optional<WarningSignal> warning;
  std::optional<UtilizationPolicy> utilization_policy;
  std::optional<Duration> progress_timeout;  // How long all the run's jobs may go without writing any output.

  std::optional<std::string> image;
  // The run uses the default image even if nothing else asks for a container, as a dstack file does.
  bool container = false;
  std::optional<std::string> python;
  bool nvcc = false;
  bool docker = false;
  bool privileged = false;
  std::optional<std::string> user;
  std::optional<std::vector<std::string>> entrypoint;  // With an entrypoint, `commands` are its arguments.
  std::optional<RegistryAuth> registry_auth;
  std::vector<Volume> volumes;

  std::vector<FileMapping> files;
  std::vector<Repo> repos;
  bool single_branch = true;
  std::vector<std::string> outputs;  // Each path is absolute, or relative to where the job starts.
  std::vector<Port> ports;

  std::vector<std::string> fleets;  // An empty list allows any fleet.
  OfferConstraints sourcing;
  bool may_rent = true;
  // Applies to a machine that is rented for the run, if it is shorter than the fleet's.
  std::optional<Duration> idle_duration;
  std::vector<Group> groups;  // Groups take the place of `commands`, `resources` and `ports`.
  StartupOrder startup_order = StartupOrder::any;
  StopCriteria stop_criteria = StopCriteria::all_done;

  std::optional<Array> array;
  std::vector<Dependency> after;
  std::vector<std::string> schedule;  // Cron expressions (base/text/cron.h).

  std::optional<Service> service;  // A task has neither `service` nor `dev`.
  std::optional<DevEnvironment> dev;
  std::vector<std::string> optional_outputs;  // The paths in `outputs` that a job need not make.
  bool terminal = false;                      // `argv` runs on its submitter's terminal, and the run ends with it.

  std::optional<Checkpoint> checkpoint;
  std::optional<std::string> stop_signal;  // The signal's name, without SIG. Absent means INT.
  std::optional<int> max_nodes;            // Each attempt takes as many nodes as fit, up to this many.
  int spares = 0;                          // How many more nodes are held, to replace those that fail.

  bool is_gang() const { return max_nodes.value_or(nodes) > 1; }
  // Returns whether an attempt starts with files that the one before it saved.
  bool saves_files() const { return checkpoint || !outputs.empty(); }
  bool in_container() const;
  const char* type() const;  // Returns the `type` as a task file writes it.

  // Returns whether inspan keeps the run's working folder from one start to the next. A node's folder or a volume lasts
  // by itself.
  bool keeps_folder() const;

  // Returns the spec that a replica of this service runs in that group.
  RunSpec replica(const ReplicaGroup& group) const;

  // Returns the replica spec of each group of a service or, for any other run, this spec alone.
  std::vector<RunSpec> job_specs() const;

  // Returns the run's groups, or the one group that its own fields amount to.
  std::vector<Group> all_groups() const;
  Group group_of(int job) const;

  friend bool operator==(const RunSpec&, const RunSpec&) = default;
};
INSPAN_FIELDS(RunSpec, name, commands, argv, env, shell, working_dir, resources, nodes, within, spread, priority,
              preemptible, max_duration, endless, stop_duration, retry, warning, image, container, python, nvcc, docker,
              privileged, user, entrypoint, registry_auth, volumes, files, repos, single_branch, outputs, ports, fleets,
              groups, startup_order, stop_criteria, array, after, schedule, sourcing, may_rent, idle_duration,
              utilization_policy, progress_timeout, service, dev, optional_outputs, terminal, checkpoint, stop_signal,
              max_nodes, spares)

std::string to_text(const Share& share);          // Returns text such as "0.25", "10GB" or "10GB/30%".
std::string to_text(const GpuRequest& gpu);       // Returns text such as "A100,H100:40GB..:2..4".
std::string resources_text(const RunSpec& spec);  // Returns the resources as text, with the spec's nodes or groups.
std::string to_text(const Resources& resources);  // Returns text such as "cpu=4 mem=8GB.. gpu=H100:2".

}  // namespace inspan
