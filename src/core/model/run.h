// A run: what was submitted, the run's state, and its jobs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/attempt.h"
#include "core/model/pod.h"
#include "core/model/spec.h"

namespace inspan {

enum class Status : std::uint8_t {
  pending,
  provisioning,
  pulling,
  running,
  unknown,
  terminating,
  done,
  failed,
  terminated
};
INSPAN_VALUES(Status, pending, provisioning, pulling, running, unknown, terminating, done, failed, terminated)

constexpr bool is_final(Status status) {
  return status >= Status::done;
}

// The Unix account that a job runs under.
struct Account {
  std::optional<std::string> unix_user;  // If this is absent, the node makes an account for the user.
  bool admin = false;

  friend bool operator==(const Account&, const Account&) = default;
};
INSPAN_FIELDS(Account, unix_user, admin)

// The uploaded content for one of a spec's `files` or `repos`.
struct Upload {
  std::string bundle;  // The bundle's hash.
  std::string path;    // As in FileMapping.
  bool is_repo = false;
  bool skip_if_exists = false;

  friend bool operator==(const Upload&, const Upload&) = default;
};
INSPAN_FIELDS(Upload, bundle, path, is_repo, skip_if_exists)

// What the server adds to a spec.
struct Origin {
  Account account;
  std::vector<Upload> uploads;
  std::optional<RunId> parent;  // The array, the schedule or the service that made this run.
  int element = 0;              // The run's index among its parent's children.
  int version = 0;              // The version of a service or a replica, from 1.
  std::string group;            // A replica's group.
  std::optional<Pod> pod;
  bool adopted = false;  // The run was found running after a restore, so its spec is unknown and it cannot start again.

  friend bool operator==(const Origin&, const Origin&) = default;
};
INSPAN_FIELDS(Origin, account, uploads, parent, element, version, group, pod, adopted)

// The part of a run that changes only when the run is applied again.
struct Submission {
  RunId id;
  std::string name;
  std::string project;
  std::string user;
  std::string idempotency_key;  // Empty if the caller gave none.
  Time at;
  RunSpec spec;  // The spec's variables have their names only.
  // The variables' values and the caller's environment, encrypted. This is dropped when the run ends.
  std::string sealed;
  Origin origin;
};

// What a run is. An array, a schedule and a service are parents: they have no attempts, and instead make child runs.
// The children of a service are replicas, and those of the other two are tasks.
enum class RunKind : std::uint8_t { task, dev_environment, pod, replica, array, schedule, service };

inline RunKind kind_of(const Submission& submission) {
  const RunSpec& spec = submission.spec;
  if (submission.origin.pod) return RunKind::pod;
  if (spec.service) return submission.origin.parent ? RunKind::replica : RunKind::service;
  if (spec.array) return RunKind::array;
  if (!spec.schedule.empty()) return RunKind::schedule;
  return spec.dev ? RunKind::dev_environment : RunKind::task;
}

// How a run will end. The first thing that goes wrong decides the outcome, which takes effect once all the run's
// attempts are over. The field of this type is stored under the name `verdict`.
struct Outcome {
  Status status = Status::failed;
  std::optional<int> job;  // The job whose exit code is the run's.
  std::string reason;
  std::optional<RetryCause> setback;  // The retry cause. If this is absent, the run is not tried again.
  std::optional<int> exit_code;       // The run's exit code, if it is no job's.
  // The outcome rests on how `job` exited, and that job's final `ending` may yet say more.
  bool awaits_delivery = false;
  // The job that hung or was cut off. Unlike `job`, it may still be live.
  std::optional<int> suspect;

  std::optional<int> failed_job() const { return job ? job : suspect; }
  friend bool operator==(const Outcome&, const Outcome&) = default;
};
INSPAN_FIELDS(Outcome, status, job, reason, setback, exit_code, awaits_delivery, suspect)

// Failures in close succession, between which `retry` backs off for longer and longer.
struct RetryStreak {
  Time began;
  int length = 0;
  int crashes = 0;  // How many of the failures were the run's own errors.

  friend bool operator==(const RetryStreak&, const RetryStreak&) = default;
};
INSPAN_FIELDS(RetryStreak, began, length, crashes)

// The counts of a parent run's children. An array, a schedule or a service has no attempts, and instead makes child
// runs, one at a time as they are due. The field of this type is stored under the name `elements`.
struct ChildCounts {
  int made = 0;
  int done = 0;
  int failed = 0;
  int terminated = 0;

  int live() const { return made - done - failed - terminated; }
  friend bool operator==(const ChildCounts&, const ChildCounts&) = default;
};
INSPAN_FIELDS(ChildCounts, made, done, failed, terminated)

// A service as it was submitted at some time.
struct Revision {
  RunSpec spec;
  Origin origin;
  std::string sealed;  // `Submission::sealed`, in hex.

  friend bool operator==(const Revision&, const Revision&) = default;
};
INSPAN_FIELDS(Revision, spec, origin, sealed)

// The state of a service's parent run. The field of this type is stored under the name `serving`.
struct ServiceState {
  std::map<std::string, int> wanted;  // The desired number of replicas, by group.
  int versions = 1;                   // How many versions the service has had.
  bool proven = false;                // The current version has had a ready replica.
  std::optional<Revision> fallback;   // Until the current version is proven: the last version that was.
  std::string setback;                // Why the latest version was rolled back.

  friend bool operator==(const ServiceState&, const ServiceState&) = default;
};
INSPAN_FIELDS(ServiceState, wanted, versions, proven, fallback, setback)

// Where a replica is in its life. A replica that `drains` gets no new requests. A `retired` replica is stopped, and
// replaced if it is still wanted. A replica that a rule has `halted` takes its service down with it.
enum class ReplicaPhase : std::uint8_t { serves, drains, retired, halted };
INSPAN_VALUES(ReplicaPhase, serves, drains, retired, halted)

struct Replica {
  ReplicaPhase fate = ReplicaPhase::serves;
  bool ready = false;  // The current attempt has passed its readiness probes.
  int failures = 0;    // The number of failures in close succession.

  friend bool operator==(const Replica&, const Replica&) = default;
};
INSPAN_FIELDS(Replica, fate, ready, failures)

// A run that another run waits for: a Dependency whose name has been resolved to an id.
struct Prerequisite {
  RunId run;
  bool needs_success = true;

  friend bool operator==(const Prerequisite&, const Prerequisite&) = default;
};
INSPAN_FIELDS(Prerequisite, run, needs_success)

// The placements that a run has been nominated for. The run starts there once the runs evicted for it are gone.
struct Nomination {
  Time at;
  std::vector<Placement> placements;

  friend bool operator==(const Nomination&, const Nomination&) = default;
};
INSPAN_FIELDS(Nomination, at, placements)

// An attempt that a node did not start.
struct FailedStart {
  std::string node;
  Culprit culprit = Culprit::node;
  bool explained = false;  // The node was known to be at fault, so the failure says nothing about the run.

  friend bool operator==(const FailedStart&, const FailedStart&) = default;
};
INSPAN_FIELDS(FailedStart, node, culprit, explained)

// The part of a run that changes as it goes. core/control/runs/attempts.h describes the transitions.
struct RunState {
  std::int64_t version = 0;  // Rises with every change to the run or its attempts.
  Status status = Status::pending;
  std::string reason;
  std::optional<int> exit_code;
  // The outcome, from when it is decided until the last attempt has ended.
  std::optional<Outcome> verdict;
  std::optional<RetryStreak> streak;
  Time queued_at;  // When the run joined the queue, or will join it after its retry backoff or at its scheduled time.
  std::optional<Time> finished_at;
  std::vector<Prerequisite> waits_for;  // The runs that must end before this one joins the queue.
  // The counts of child runs. Set exactly for an array, a schedule or a service.
  std::optional<ChildCounts> elements;
  // The nomination, while the run waits for evicted runs to leave.
  std::optional<Nomination> claim;
  // While the run is being evicted: the deadline at which whatever is left of it is killed.
  std::optional<Time> evicted_by;
  int evictions = 0;
  int gpu_faults = 0;   // How many GPU faults have ended an attempt. A full disk counts as one.
  std::string warning;  // Tells the user that the run will be stopped unless something changes.
  std::optional<ServiceState> serving;
  std::optional<Replica> replica;
  std::vector<FailedStart> failed_starts;  // The failed starts since the run last started.
  // The nodes that failed the run last. It goes to one of them only if no other has room.
  std::vector<std::string> avoided_nodes;
  std::optional<Time> purged_at;  // When `inspan purge` deleted the run's logs and files.
  std::string barred;             // Why the run may start no more attempts or child runs. Empty if it may.
  // The run was stopped with `--abort`, so it does not wait for a log or outputs that are stuck.
  bool abort_requested = false;
  // The ordinals of an array's children that were adopted after a restore, and that the array has yet to reach.
  std::vector<int> adopted_turns;
  std::optional<Recovery> recovery;
  std::optional<int> failed_job;  // In a gang that has failed, the job that was the first cause.

  friend bool operator==(const RunState&, const RunState&) = default;
};
INSPAN_FIELDS(RunState, version, status, reason, exit_code, verdict, streak, queued_at, finished_at, waits_for,
              elements, claim, evicted_by, evictions, gpu_faults, warning, serving, replica, failed_starts,
              avoided_nodes, purged_at, barred, abort_requested, adopted_turns, recovery, failed_job)

// Unfinished runs, as the limits on waiting work count them.
struct Backlog {
  std::int64_t waiting_runs = 0;
  Bytes memory;  // An estimate of how much of the server's memory the runs take.
};

// A hung run's wait for its jobs' stacks.
struct Inspection {
  std::string reason;
  Time until;
};

struct Run {
  std::shared_ptr<const Submission> submission;
  RunState state;
  std::vector<Attempt> jobs;  // The latest attempt of each job. Empty until the run is first placed.
  // The remaining fields are not stored.
  Backlog counted;                 // The run's part of its owner's backlog.
  std::map<int, Time> departures;  // By job, when the server heard that it had left its gang.
  std::optional<Inspection> inspection;

  RunId id() const { return submission->id; }
  const RunSpec& spec() const { return submission->spec; }
  RunKind kind() const { return kind_of(*submission); }
  // Returns the number of jobs in the latest attempt, or else the least that the first will have.
  int job_count() const { return jobs.empty() ? spec().nodes : static_cast<int>(jobs.size()); }
};

}  // namespace inspan
