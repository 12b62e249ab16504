// A run: what was submitted, where it stands, and its jobs.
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

// Whose Unix account a job has.
struct Account {
  std::optional<std::string> unix_user;  // absent: one made for the user
  bool admin = false;

  friend bool operator==(const Account&, const Account&) = default;
};
INSPAN_FIELDS(Account, unix_user, admin)

// Content for one of a spec's `files` or `repos`, which the server has.
struct Upload {
  std::string bundle;  // its hash
  std::string path;    // as in FileMapping
  bool is_repo = false;
  bool skip_if_exists = false;

  friend bool operator==(const Upload&, const Upload&) = default;
};
INSPAN_FIELDS(Upload, bundle, path, is_repo, skip_if_exists)

// What the server adds to a spec.
struct Origin {
  Account account;
  std::vector<Upload> uploads;
  std::optional<RunId> parent;  // the array, the schedule or the service that made this run
  int element = 0;              // its index there
  int version = 0;              // of a service or a replica, from 1
  std::string group;            // of a replica
  std::optional<Pod> pod;
  bool adopted = false;  // It was found running after a restore, so its spec is not known and it cannot start again.

  friend bool operator==(const Origin&, const Origin&) = default;
};
INSPAN_FIELDS(Origin, account, uploads, parent, element, version, group, pod, adopted)

// The part of a run that only applying it again changes.
struct Submission {
  RunId id = 0;
  std::string name;
  std::string project;
  std::string user;
  std::string idempotency_key;  // empty when the caller gave none
  Time at;
  RunSpec spec;        // its variables have names only
  std::string sealed;  // their values and the caller's environment, encrypted; dropped when the run ends
  Origin origin;
};

enum class Setback : std::uint8_t { error, interruption, eviction, hardware, node };
INSPAN_VALUES(Setback, error, interruption, eviction, hardware, node)

// How a run will end, settled by the first thing that goes wrong. It takes effect once all its attempts are over.
struct Verdict {
  Status status = Status::failed;
  std::optional<int> job;  // whose exit code is the run's
  std::string reason;
  std::optional<Setback> setback;  // what `retry` must cover for another try; only the first two need it
  std::optional<int> exit_code;    // This is the run's exit code when no job's code is.
  bool awaits_delivery = false;    // It rests on how `job` exited, and that job's ending may yet say more.

  friend bool operator==(const Verdict&, const Verdict&) = default;
};
INSPAN_FIELDS(Verdict, status, job, reason, setback, exit_code, awaits_delivery)

// Setbacks in close succession, which `retry` waits longer and longer between.
struct Streak {
  Time began;
  int length = 0;

  friend bool operator==(const Streak&, const Streak&) = default;
};
INSPAN_FIELDS(Streak, began, length)

// An array, a schedule or a service has no attempts. It makes runs, its elements, one at a time as they are due.
struct Elements {
  int made = 0;
  int done = 0;
  int failed = 0;
  int terminated = 0;

  int live() const { return made - done - failed - terminated; }
  friend bool operator==(const Elements&, const Elements&) = default;
};
INSPAN_FIELDS(Elements, made, done, failed, terminated)

// A service as it was submitted at some time.
struct Revision {
  RunSpec spec;
  Origin origin;
  std::string sealed;  // in hex

  friend bool operator==(const Revision&, const Revision&) = default;
};
INSPAN_FIELDS(Revision, spec, origin, sealed)

struct Serving {
  std::map<std::string, int> wanted;  // replicas, by group
  int versions = 1;                   // that it has had
  bool proven = false;                // its version has had a ready replica
  std::optional<Revision> fallback;   // until then, the last one that did
  std::string setback;                // why the last version that it was given was given up

  friend bool operator==(const Serving&, const Serving&) = default;
};
INSPAN_FIELDS(Serving, wanted, versions, proven, fallback, setback)

// A replica that drains gets no new requests. One that is retired is stopped, and replaced if it is still wanted. One
// that a rule has halted takes its service with it.
enum class Fate : std::uint8_t { serves, drains, retired, halted };
INSPAN_VALUES(Fate, serves, drains, retired, halted)

struct Replica {
  Fate fate = Fate::serves;
  bool ready = false;  // this attempt has passed its probes
  int failures = 0;    // in close succession

  friend bool operator==(const Replica&, const Replica&) = default;
};
INSPAN_FIELDS(Replica, fate, ready, failures)

struct Prerequisite {
  RunId run = 0;
  bool needs_success = true;

  friend bool operator==(const Prerequisite&, const Prerequisite&) = default;
};
INSPAN_FIELDS(Prerequisite, run, needs_success)

// Places that a run has been given, and starts in once the runs evicted for it are gone.
struct Claim {
  Time at;
  std::vector<Placement> placements;

  friend bool operator==(const Claim&, const Claim&) = default;
};
INSPAN_FIELDS(Claim, at, placements)

// An attempt that a node did not start.
struct FailedStart {
  std::string node;
  Culprit culprit = Culprit::node;
  bool explained = false;  // The node was known to be at fault, so this says nothing about the run.

  friend bool operator==(const FailedStart&, const FailedStart&) = default;
};
INSPAN_FIELDS(FailedStart, node, culprit, explained)

struct RunState {
  std::int64_t version = 0;  // rises with every change to the run or its attempts
  Status status = Status::pending;
  std::string reason;
  std::optional<int> exit_code;
  std::optional<Verdict> verdict;
  std::optional<Streak> streak;
  Time queued_at;  // when it joined the queue, or will once its wait for a retry or its schedule is over
  std::optional<Time> finished_at;
  std::vector<Prerequisite> waits_for;  // runs that must end before it joins the queue
  std::optional<Elements> elements;
  std::optional<Claim> claim;
  std::optional<Time> evicted_by;  // while it is being evicted: when whatever is left of it is killed
  int evictions = 0;
  int gpu_faults = 0;   // that have ended an attempt; a full disk counts as one
  std::string warning;  // that it will be stopped unless something changes
  std::optional<Serving> serving;
  std::optional<Replica> replica;
  std::vector<FailedStart> failed_starts;  // Since it last started.
  std::vector<std::string> avoided_nodes;  // Those that failed it last. It goes there only if no other has room.
  std::optional<Time> purged_at;           // When `inspan purge` deleted its logs and files.
  std::string barred;              // Why it may start no more attempts, elements or replicas. It is empty if it may.
  bool abort_requested = false;    // It was stopped with `--abort`, so it waits for no log or outputs that are stuck.
  std::vector<int> adopted_turns;  // An array's elements that were found after a restore, and that it has yet to reach.

  friend bool operator==(const RunState&, const RunState&) = default;
};
INSPAN_FIELDS(RunState, version, status, reason, exit_code, verdict, streak, queued_at, finished_at, waits_for,
              elements, claim, evicted_by, evictions, gpu_faults, warning, serving, replica, failed_starts,
              avoided_nodes, purged_at, barred, abort_requested, adopted_turns)

// Unfinished runs, as the limits on waiting work count them.
struct Backlog {
  std::int64_t waiting_runs = 0;
  Bytes memory;  // This is an estimate of what they take of the server's memory.
};

struct Run {
  std::shared_ptr<const Submission> submission;
  RunState state;
  std::vector<Attempt> jobs;  // the latest attempt of each; empty until the run is first placed
  Backlog counted;            // This is the run's part of its owner's backlog. It is not stored.

  RunId id() const { return submission->id; }
  const RunSpec& spec() const { return submission->spec; }
};

}  // namespace inspan
