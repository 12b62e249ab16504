// The API's views of runs, attempts and plans. An unknown value is null.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"
#include "protocol/api/offers.h"
#include "protocol/api/services.h"

namespace inspan::api {

struct Amounts {
  std::optional<double> cpus;
  std::optional<Bytes> memory_bytes;
  std::optional<double> gpus;
};
INSPAN_FIELDS(Amounts, cpus, memory_bytes, gpus)

struct DeviceView {
  std::string uuid;
  int index = 0;
  std::string name;
  Bytes memory_bytes;
  double compute_percent = 0;
  double part = 1;  // The fraction of the GPU: the larger of the fractions of its memory and of its time.
  bool shared = false;
  bool strict = false;
};
INSPAN_FIELDS(DeviceView, uuid, index, name, memory_bytes, compute_percent, part, shared, strict)

// A job at one of its attempts, or a job that has had none yet.
struct JobView {
  int job = 0;
  std::optional<std::string> node;
  Status status = Status::pending;
  int attempts = 0;  // The number of attempts so far, which is also this attempt's number.
  std::optional<int> exit_code;
  std::optional<std::string> reason;
  Amounts requested;  // The lower bounds. An amount that the run left out is null.
  Amounts granted;
  Amounts limit;  // An amount is null where the job may burst.
  Amounts used;   // While the job runs, the latest sample. Afterwards, mean cores, peak memory and mean busy GPUs.
  std::vector<std::string> grant_reasons;
  std::vector<DeviceView> devices;
  std::vector<std::string> notices;
  std::optional<Time> assigned_at;
  std::optional<Time> started_at;
  std::optional<Time> finished_at;
  std::optional<std::string> preparing;  // What the job is doing before it starts.
  std::vector<Port> ports;
  std::optional<std::string> outputs;  // The hash of the job's saved outputs.
  bool guaranteed = false;             // The job is in one of its project's guaranteed cells.
  std::optional<double> price;         // The job's part of its node's price, in dollars an hour.
  std::optional<std::string> folder;   // The folder on its node in which the job starts.
  // The size of the files that the job has last saved for its next attempt, and until when they were its latest.
  std::optional<Bytes> saved_bytes;
  std::optional<Time> saved_at;
  std::optional<std::string> save_problem;  // Why nothing has been saved since.
};
INSPAN_FIELDS(JobView, job, node, status, attempts, exit_code, reason, requested, granted, limit, used, grant_reasons,
              devices, notices, assigned_at, started_at, finished_at, preparing, ports, outputs, guaranteed, price,
              folder, saved_bytes, saved_at, save_problem)

// One attempt of a whole run, in the story of a run that has had several.
struct AttemptView {
  int attempt = 0;
  int nodes = 1;
  std::optional<Time> started_at;
  std::optional<Time> finished_at;   // Null for the attempt that is running.
  Duration useful_ms{};              // How much of the attempt's work the run has kept.
  std::optional<std::string> cause;  // One of error, interruption, eviction, hardware, node, timeout and snapshot.
  std::optional<int> failed_job;
  std::optional<std::string> reason;
  std::optional<std::string> started_with;  // Which saved files the attempt was given, and why if not the latest.
};
INSPAN_FIELDS(AttemptView, attempt, nodes, started_at, finished_at, useful_ms, cause, failed_job, reason, started_with)

struct RunView {
  std::string name;
  std::string project;
  std::string user;
  Status status = Status::pending;
  std::optional<int> exit_code;
  std::optional<std::string> reason;
  // The run is stuck on a silent node, a full disk or a process that cannot be killed. `reason` says which.
  bool held_up = false;
  RunId id;
  std::int64_t version = 0;
  std::string command;
  std::string resources;
  int priority = 0;
  bool preemptible = false;
  int evictions = 0;
  std::optional<Duration> max_duration_ms;
  std::vector<std::string> env;  // The variables' names only.
  Time submitted_at;
  std::optional<Time> finished_at;
  std::optional<std::string> image;
  // The counts of child runs, for an array, a schedule or a service. Such a run has no attempts of its own.
  std::optional<ChildCounts> elements;
  std::optional<int> array_size;
  std::optional<std::string> latest_element;
  std::vector<JobView> jobs;
  std::optional<std::string> warning;  // A warning that the run will be stopped unless something changes.
  // Advice on GPUs that hardly work and, once the run is over, on smaller requests that would do.
  std::vector<std::string> advice;
  std::string type;  // One of task, service, replica and dev-environment.
  std::optional<ServiceView> service;
  std::optional<EnvironmentView> environment;
  int job_count = 0;  // A list of runs has only the first few `jobs` of a run that has had no nodes.
  int env_count = 0;  // A list of runs has only the first few names in `env`.
  // The latest attempts of a run that has had several, oldest first, and the sums over all its attempts.
  std::vector<AttemptView> attempts;
  std::optional<Duration> running_ms;
  std::optional<Duration> useful_ms;
  std::optional<int> failed_job;    // In a gang that has failed, the job that was the first cause.
  std::vector<std::string> spares;  // The nodes that are held to replace one of the run's own.
  std::optional<RunId> parent;      // The array, the schedule or the service that made the run.
};
INSPAN_FIELDS(RunView, name, project, user, status, exit_code, reason, held_up, id, version, command, resources,
              priority, preemptible, evictions, max_duration_ms, env, submitted_at, finished_at, image, elements,
              array_size, latest_element, jobs, warning, advice, type, service, environment, job_count, env_count,
              attempts, running_ms, useful_ms, failed_job, spares, parent)

// One reason why a run waits.
struct Reason {
  // One of never, limit, capacity, nodes, guarantee, queue, eviction, launch, dependency, retry and schedule.
  std::string kind;
  std::string message;
};
INSPAN_FIELDS(Reason, kind, message)

// A summary of one user's runs on the nodes that a waiting run could use.
struct HolderView {
  std::string project;
  std::string user;
  Amounts granted;
  int runs = 0;
  // The first few runs to end. The list is empty for a project that the caller is not in.
  std::vector<std::string> names;
  std::optional<Time> first_end;
};
INSPAN_FIELDS(HolderView, project, user, granted, runs, names, first_end)

// The scheduler's own explanation of why a run has not started. A run that does not wait has no reasons.
struct Why {
  std::string run;
  Status status = Status::pending;
  std::optional<std::int64_t> position;  // The position in the queue, from 1.
  std::optional<std::int64_t> queue_length;
  bool guaranteed = false;  // The queue is the one for the project's guaranteed cells.
  // The estimate assumes that every run uses all of its max_duration, and that no other run arrives.
  std::optional<Time> estimated_start;
  std::vector<Reason> reasons;
  std::vector<HolderView> holders;
  std::vector<std::string> changes;  // Changes to the run, each of which would start it now. The smallest comes first.
};
INSPAN_FIELDS(Why, run, status, position, queue_length, guaranteed, estimated_start, reasons, holders, changes)

// A run that would be evicted.
struct Victim {
  std::optional<std::string> name;  // Null in a project that the caller is not in.
  std::string project;
  std::string user;
  Amounts granted;
};
INSPAN_FIELDS(Victim, name, project, user, granted)

// Machines of one offer that a fleet would rent for the run.
struct PlannedLaunch {
  std::string fleet;
  int count = 0;
  OfferView offer;
};
INSPAN_FIELDS(PlannedLaunch, fleet, count, offer)

// The scheduler's own forecast of what submitting a run would do (a dry run).
struct Plan {
  std::string project;
  std::string user;
  std::string runs_in;  // Either "host" or "container".
  std::optional<std::string> image;
  std::string unix_user;                  // The account of a host job.
  std::optional<std::string> waits_for;   // Why the run would not start now.
  std::optional<std::string> active_run;  // The live run of the same name, which must end first unless `update` is set.
  std::optional<std::string> update;      // How that run would be changed while it runs: none, in_place or rolling.
  std::vector<JobView> jobs;              // Where each job would run: now or, if it must wait, once there is room.
  std::optional<Why> why;
  std::vector<Victim> evicts;
  // The next four fields have the project's defaults filled in.
  int priority = 0;
  int priority_against_others = 0;
  bool preemptible = false;
  std::optional<Duration> max_duration_ms;
  bool may_rent = false;  // A machine may be rented for the run, now or after it has waited in the queue.
  std::vector<PlannedLaunch> rents;
  // The price of `rents` or, if the run rents later, of the cheapest offer that would do.
  std::optional<double> hourly_price;
  std::optional<double> max_price;
  std::vector<std::string> notices;
};
INSPAN_FIELDS(Plan, project, user, runs_in, image, unix_user, waits_for, active_run, update, jobs, why, evicts,
              priority, priority_against_others, preemptible, max_duration_ms, may_rent, rents, hourly_price, max_price,
              notices)

// The submitter's environment, folder and umask, which a host job starts with. The CLI puts it into the submitted
// configuration under the key `caller`.
struct CallerContext {
  std::map<std::string, std::string> environment;
  std::optional<std::string> directory;
  std::optional<int> umask;
};
INSPAN_FIELDS(CallerContext, environment, directory, umask)

}  // namespace inspan::api
