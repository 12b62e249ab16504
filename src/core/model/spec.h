// What a user asks for.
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

  friend bool operator==(const Retry&, const Retry&) = default;
};
INSPAN_FIELDS(Retry, on_no_capacity, on_interruption, on_error, duration)

// A variable without a value takes the caller's, which the CLI fills in before it submits.
using Variables = std::map<std::string, std::optional<std::string>>;

struct RegistryAuth {
  std::string username;  // templates, as is the password
  std::string password;

  friend bool operator==(const RegistryAuth&, const RegistryAuth&) = default;
};
INSPAN_FIELDS(RegistryAuth, username, password)

struct Volume {
  std::string instance_path;
  std::string path;
  bool optional = false;            // left out on a node that lacks the path
  std::optional<std::string> name;  // of one of the project's volumes, in place of `instance_path`

  friend bool operator==(const Volume&, const Volume&) = default;
};
INSPAN_FIELDS(Volume, instance_path, path, optional, name)

// A `path` is absolute, under the job's home with ~/, or relative to where the job starts.
struct FileMapping {
  std::string local_path;  // absolute, on the caller's machine
  std::string path;

  friend bool operator==(const FileMapping&, const FileMapping&) = default;
};
INSPAN_FIELDS(FileMapping, local_path, path)

struct Repo {
  std::optional<std::string> local_path;  // absolute; or else `url`
  std::optional<std::string> url;
  std::optional<std::string> branch;
  std::optional<std::string> hash;
  std::string path = ".";
  bool skip_if_exists = false;  // otherwise a `path` that has files is an error

  friend bool operator==(const Repo&, const Repo&) = default;
};
INSPAN_FIELDS(Repo, local_path, url, branch, hash, path, skip_if_exists)

struct Port {
  std::optional<int> local;  // on the caller's machine while attached; absent is any free one
  int job = 0;

  friend bool operator==(const Port&, const Port&) = default;
};
INSPAN_FIELDS(Port, local, job)

// Jobs of a run that are alike. Ranks count on from one group to the next.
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

// How close together a run's GPUs must be. `link` is about each job's own.
enum class Within : std::uint8_t { link, node, rack };
INSPAN_VALUES(Within, link, node, rack)

struct Array {
  int first = 0;
  int last = 0;
  std::optional<int> limit;  // on how many run at once

  int size() const { return last - first + 1; }
  friend bool operator==(const Array&, const Array&) = default;
};
INSPAN_FIELDS(Array, first, last, limit)

struct Dependency {
  std::string run;
  bool needs_success = true;  // otherwise any end will do

  friend bool operator==(const Dependency&, const Dependency&) = default;
};
INSPAN_FIELDS(Dependency, run, needs_success)

struct Warning {
  std::string signal = "USR1";  // without SIG
  Duration before{};            // max_duration

  friend bool operator==(const Warning&, const Warning&) = default;
};
INSPAN_FIELDS(Warning, signal, before)

struct UtilizationPolicy {
  int least_percent = 0;
  Duration window{};

  friend bool operator==(const UtilizationPolicy&, const UtilizationPolicy&) = default;
};
INSPAN_FIELDS(UtilizationPolicy, least_percent, window)

enum class Ide : std::uint8_t { vscode, cursor, windsurf, zed };
INSPAN_VALUES(Ide, vscode, cursor, windsurf, zed)

// Its spec's `commands` are its `init`. It stays up after them.
struct DevEnvironment {
  std::optional<Ide> ide;
  std::optional<Duration> inactivity_duration;

  friend bool operator==(const DevEnvironment&, const DevEnvironment&) = default;
};
INSPAN_FIELDS(DevEnvironment, ide, inactivity_duration)

// Commands and the values of `env` are templates (base/text/template.h); `argv` is not.
struct RunSpec {
  std::optional<std::string> name;
  std::vector<std::string> commands;  // run by `shell`, one after another
  std::vector<std::string> argv;      // or one program and its arguments, with no shell
  Variables env;
  std::optional<std::string> shell;
  std::optional<std::string> working_dir;
  Resources resources;
  int nodes = 1;  // in all; with groups, their sum
  std::optional<Within> within;
  bool spread = false;
  // The project's defaults fill in these three at submission.
  std::optional<int> priority;
  std::optional<bool> preemptible;
  std::optional<Duration> max_duration;                              // of each attempt; absent is no limit
  bool endless = false;                                              // max_duration is off, and not just left out
  std::optional<Duration> stop_duration = std::chrono::seconds(10);  // from the signal to the kill; absent is no limit
  std::optional<Retry> retry;
  std::optional<Warning> warning;
  std::optional<UtilizationPolicy> utilization_policy;
  std::optional<Duration> progress_timeout;  // for which all its jobs may write nothing

  std::optional<std::string> image;
  bool container = false;  // in the default image even if nothing else asks for it, as a dstack file does
  std::optional<std::string> python;
  bool nvcc = false;
  bool docker = false;
  bool privileged = false;
  std::optional<std::string> user;
  std::optional<std::vector<std::string>> entrypoint;  // `commands` are then its arguments
  std::optional<RegistryAuth> registry_auth;
  std::vector<Volume> volumes;

  std::vector<FileMapping> files;
  std::vector<Repo> repos;
  bool single_branch = true;
  std::vector<std::string> outputs;  // absolute, or relative to where the job starts
  std::vector<Port> ports;

  std::vector<std::string> fleets;  // empty means any
  Sourcing sourcing;
  bool may_rent = true;
  std::optional<Duration> idle_duration;  // for a machine that is rented for it, if shorter than its fleet's
  std::vector<Group> groups;              // instead of `commands`, `resources` and `ports`
  StartupOrder startup_order = StartupOrder::any;
  StopCriteria stop_criteria = StopCriteria::all_done;

  std::optional<Array> array;
  std::vector<Dependency> after;
  std::vector<std::string> schedule;  // cron expressions (base/text/cron.h)

  std::optional<Service> service;  // a task has neither of these
  std::optional<DevEnvironment> dev;
  std::vector<std::string> optional_outputs;  // Those of `outputs` that a job need not make.
  bool terminal = false;                      // `argv` runs on its submitter's terminal, and the run ends with it.

  bool in_container() const;
  const char* type() const;  // as a file names it

  // Whether inspan keeps its working folder from one start to the next. A node's folder or a volume lasts by itself.
  bool keeps_folder() const;

  // For a service: what a replica of that group runs.
  RunSpec replica(const ReplicaGroup& group) const;

  // Those of all its groups or, for any other run, itself.
  std::vector<RunSpec> kinds_of_job() const;

  // Its groups, or the one that its own fields amount to.
  std::vector<Group> all_groups() const;
  Group group_of(int job) const;

  friend bool operator==(const RunSpec&, const RunSpec&) = default;
};
INSPAN_FIELDS(RunSpec, name, commands, argv, env, shell, working_dir, resources, nodes, within, spread, priority,
              preemptible, max_duration, endless, stop_duration, retry, warning, image, container, python, nvcc, docker,
              privileged, user, entrypoint, registry_auth, volumes, files, repos, single_branch, outputs, ports, fleets,
              groups, startup_order, stop_criteria, array, after, schedule, sourcing, may_rent, idle_duration,
              utilization_policy, progress_timeout, service, dev, optional_outputs, terminal)

std::string to_text(const Share& share);          // 0.25, 10GB, 10GB/30%
std::string to_text(const GpuRequest& gpu);       // A100,H100:40GB..:2..4
std::string resources_text(const RunSpec& spec);  // with its nodes or groups
std::string to_text(const Resources& resources);  // cpu=4 mem=8GB.. gpu=H100:2

}  // namespace inspan
