// Runs, plans and attempts as the API shows them. An unknown value is null.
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
  double part = 1;  // of the GPU: the larger of its parts of the memory and the time
  bool shared = false;
  bool strict = false;
};
INSPAN_FIELDS(DeviceView, uuid, index, name, memory_bytes, compute_percent, part, shared, strict)

// One attempt of a job, or a job that has had none yet.
struct JobView {
  int job = 0;
  std::optional<std::string> node;
  Status status = Status::pending;
  int attempts = 0;  // so far, which is also this attempt's number
  std::optional<int> exit_code;
  std::optional<std::string> reason;
  Amounts requested;  // lower bounds; null where the run left the amount out
  Amounts granted;
  Amounts limit;  // null where it may burst
  Amounts used;   // while it runs, the latest sample; afterwards mean cores, peak memory and mean busy GPUs
  std::vector<std::string> grant_reasons;
  std::vector<DeviceView> devices;
  std::vector<std::string> notices;
  std::optional<Time> assigned_at;
  std::optional<Time> started_at;
  std::optional<Time> finished_at;
  std::optional<std::string> preparing;  // what it is doing before it starts
  std::vector<Port> ports;
  std::optional<std::string> outputs;  // the hash of its saved outputs
  bool guaranteed = false;             // is in one of its project's cells
  std::optional<double> price;         // its part of its node's, in dollars an hour
  std::optional<std::string> folder;   // The folder on its node that it starts in.
};
INSPAN_FIELDS(JobView, job, node, status, attempts, exit_code, reason, requested, granted, limit, used, grant_reasons,
              devices, notices, assigned_at, started_at, finished_at, preparing, ports, outputs, guaranteed, price,
              folder)

struct RunView {
  std::string name;
  std::string project;
  std::string user;
  Status status = Status::pending;
  std::optional<int> exit_code;
  std::optional<std::string> reason;
  bool held_up = false;  // by a silent node, a full disk or a process that cannot be killed; `reason` says which
  RunId id = 0;
  std::int64_t version = 0;
  std::string command;
  std::string resources;
  int priority = 0;
  bool preemptible = false;
  int evictions = 0;
  std::optional<Duration> max_duration_ms;
  std::vector<std::string> env;  // names only
  Time submitted_at;
  std::optional<Time> finished_at;
  std::optional<std::string> image;
  std::optional<Elements> elements;  // of an array, a schedule or a service, which has no attempts of its own
  std::optional<int> array_size;
  std::optional<std::string> latest_element;
  std::vector<JobView> jobs;
  std::optional<std::string> warning;  // that it will be stopped unless something changes
  std::vector<std::string> advice;     // GPUs that hardly work and, once it is over, smaller requests that would do
  std::string type;                    // task, service, replica or dev-environment
  std::optional<ServiceView> service;
  std::optional<EnvironmentView> environment;
  int job_count = 0;  // A list of runs has only the first few `jobs` of a run that has had no nodes.
  int env_count = 0;  // A list of runs has only the first few names in `env`.
};
INSPAN_FIELDS(RunView, name, project, user, status, exit_code, reason, held_up, id, version, command, resources,
              priority, preemptible, evictions, max_duration_ms, env, submitted_at, finished_at, image, elements,
              array_size, latest_element, jobs, warning, advice, type, service, environment, job_count, env_count)

struct Reason {
  std::string kind;  // never, limit, capacity, nodes, guarantee, queue, eviction, launch, dependency, retry or schedule
  std::string message;
};
INSPAN_FIELDS(Reason, kind, message)

// One user's runs on the nodes that a waiting run could use.
struct HolderView {
  std::string project;
  std::string user;
  Amounts granted;
  int runs = 0;
  std::vector<std::string> names;  // of the first few to end; none for a project that the caller is not in
  std::optional<Time> first_end;
};
INSPAN_FIELDS(HolderView, project, user, granted, runs, names, first_end)

// Why a run has not started, from the scheduler itself. One that does not wait has no reasons.
struct Why {
  std::string run;
  Status status = Status::pending;
  std::optional<std::int64_t> position;  // from 1
  std::optional<std::int64_t> queue_length;
  bool guaranteed = false;              // the queue is that for its project's cells
  std::optional<Time> estimated_start;  // if every run uses all its max_duration and no other comes
  std::vector<Reason> reasons;
  std::vector<HolderView> holders;
  std::vector<std::string> changes;  // each of which would start it now, the smallest first
};
INSPAN_FIELDS(Why, run, status, position, queue_length, guaranteed, estimated_start, reasons, holders, changes)

struct Victim {
  std::optional<std::string> name;  // null in a project that the caller is not in
  std::string project;
  std::string user;
  Amounts granted;
};
INSPAN_FIELDS(Victim, name, project, user, granted)

struct Rent {
  std::string fleet;
  int count = 0;
  OfferView offer;
};
INSPAN_FIELDS(Rent, fleet, count, offer)

// What submitting would do, from the scheduler itself.
struct Plan {
  std::string project;
  std::string user;
  std::string runs_in;  // "host" or "container"
  std::optional<std::string> image;
  std::string unix_user;                  // of a host job
  std::optional<std::string> waits_for;   // why it would not start now
  std::optional<std::string> active_run;  // the run that has its name, which must end first
  std::optional<std::string> update;      // unless it can be changed as it runs: none, in_place or rolling
  std::vector<JobView> jobs;              // where each would run: now or, if it must wait, once there is room
  std::optional<Why> why;
  std::vector<Victim> evicts;
  // With the project's defaults filled in.
  int priority = 0;
  int priority_against_others = 0;
  bool preemptible = false;
  std::optional<Duration> max_duration_ms;
  bool may_rent = false;  // now, or once it has waited its turn
  std::vector<Rent> rents;
  std::optional<double> hourly_price;  // of those or, if it rents later, of the cheapest that would do
  std::optional<double> max_price;
  std::vector<std::string> notices;
};
INSPAN_FIELDS(Plan, project, user, runs_in, image, unix_user, waits_for, active_run, update, jobs, why, evicts,
              priority, priority_against_others, preemptible, max_duration_ms, may_rent, rents, hourly_price, max_price,
              notices)

// Where a submission comes from, for a host job to start there. It goes in the configuration under `caller`.
struct Caller {
  std::map<std::string, std::string> environment;
  std::optional<std::string> directory;
  std::optional<int> umask;
};
INSPAN_FIELDS(Caller, environment, directory, umask)

}  // namespace inspan::api
