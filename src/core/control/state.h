// The live, in-memory state of a cluster. Finished runs leave it, and are then only in the store.
//
// States of a node (`NodeState::status`):
//   - idle, running: the agent is connected, and the node has no attempts or has some.
//   - draining: the agent is connected, but the node is drained, retiring, reclaimed or has been asked to leave.
//   - unhealthy: the agent is connected, but the node has a fault or is in quarantine.
//   - unknown: the agent is not connected (the node is silent). The node's attempts keep their grants.
//   - lost: the node has been silent for `lost_after`. nodes/leases.h says which attempts are then given up.
//
// Invariants between steps:
//   - Live runs: `runs` has exactly the unfinished runs, and `by_name`, `by_idempotency_key`, `dependents`, `elements`
//     and `backlogs` are indexes derived from it.
//   - Live attempts: `NodeState::attempts` has exactly the keys of the live attempts that are assigned to the node.
//   - Grants: the scheduler holds each live attempt's grant, unless runs/delivery.h has released it.
//   - Write-through: code that changes a stored record notes it in the journal, or in one of Cloud's `changed_` sets.
//     Nothing else reaches the store, apart from the scheduler's own records.
//   - Restartable: whatever is not stored is safe to lose, or is rebuilt by `restore`, by the agents' hellos or by the
//     backends' listings.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/control/cloud/cloud.h"
#include "core/model/changes.h"
#include "core/model/event.h"
#include "core/model/node.h"
#include "core/model/orders.h"
#include "core/model/run.h"
#include "core/scheduler/scheduler.h"

namespace inspan::control {

struct Settings {
  // How long a node may be silent before it is lost.
  Duration lost_after = std::chrono::minutes(5);
  Duration eviction_grace = std::chrono::seconds(30);  // The most that an evicted run gets of its stop_duration.
  std::size_t max_live_runs = 1'000'000;
  std::string cluster;  // The cluster's id.
  autoscaler::BackendInfos backend_infos;
  // How often a backend's machines are listed while none is coming, going or silent.
  Duration sweep_every = std::chrono::minutes(5);
  bool services_have_hosts = false;   // Services have host names, so their names must be unique across all projects.
  std::optional<Time> restored_from;  // The time of the restored backup, while the cluster is paused. See restoring.h.
  // How long leases last once the server has announced its stop.
  Duration lease_over_restart = std::chrono::hours(1);
};

// A node's recent failures to start jobs, which lead to its quarantine. See nodes/health.h.
struct StartFailures {
  int failures = 0;                // The failures since the node last started a job.
  std::set<std::string> users;     // The users whose jobs failed.
  int trials = 0;                  // The trials since the node last started a job. Each is preceded by a longer wait.
  std::optional<Time> trial_at;    // The time of the node's entry in `State::trial_timers`.
  std::int64_t awaited_trial = 0;  // The id of the trial that is under way, or 0.
};

// The latest time that one program's gang failed first on one node. See nodes/suspicion.h.
struct GangFailure {
  // What the failure says against the node.
  enum class Evidence : std::uint8_t {
    none,    // Other jobs failed by themselves too, or the node has been cleared since.
    weak,    // The job was the gang's first, which is where most programs' own errors show.
    fair,    // The job failed alone. That counts once the run is over, since a retry may fail on another node.
    strong,  // The run has gone on to work without the node.
  };

  std::string node;
  std::string user;
  std::size_t commands = 0;  // The hash of the run's commands.
  RunId run;
  std::optional<int> exit_code;  // A job that hung has none.
  Time at;
  Evidence evidence = Evidence::none;
};

// What the server knows of a node. Only `record` is stored.
struct NodeState {
  Node record;
  LinkId link;  // The newest link that said hello.
  bool connected = false;
  std::int64_t reports_seen = 0;
  std::int64_t orders_sent = 0;
  Time silent_since;
  Time disconnected_at;
  std::optional<Time> idle_since;  // As the agent last reported it.
  RunId last_run;
  bool retiring = false;   // The node's fleet has no place for it, so it takes no work.
  bool reclaimed = false;  // The node's cloud is taking the machine back.
  bool asked_to_leave = false;
  std::set<AttemptKey> attempts;  // The live attempts that are assigned to the node.
  // Attempts that run here but are no longer the server's. The node takes no work until they are killed.
  std::set<AttemptKey> strays;
  std::set<AttemptKey> unknown;  // While paused: the attempts, running or ended, that the node has and the store lacks.
  std::set<AttemptKey> missing;  // While paused: the attempts that the store has and the node lacks.
  std::optional<ResetProgress> reset;  // The latest reset that was ordered.
  std::vector<NodeDisk> disks;
  bool reports_health = false;  // The agent reports its health, and knows trials and purges.
  StartFailures starts;
  Time lost_at;                                 // While the node is silent: when its timer fires.
  Time leases_end;                              // While the node is silent: by when all its leased attempts are frozen.
  std::map<AttemptKey, AttemptOrigin> origins;  // While paused: the origins of the attempts in `unknown`.
  std::set<AttemptKey> unknown_ended;           // While paused: the attempts in `unknown` that have ended.

  NodeStatus status() const;

  // Returns whether the node may have pods that the scheduler does not count yet.
  bool awaits_pod_census() const { return record.hardware.pods != PodMode::none && !record.other_pods; }

  // Returns how long the node has been idle: 0 while anything keeps it busy, and nothing while that is not known.
  std::optional<Duration> idle_duration(Time now) const;
};

// A snapshot's bundle that its run no longer needs.
struct DroppedSnapshot {
  RunId run;
  std::string project;
  std::string bundle;
};

// What happened in a step that the server's other threads must react to, and that no stored record shows.
struct Signals {
  bool clock_jumped = false;
  std::set<std::string> connected_nodes;   // The nodes whose agents have connected again.
  std::set<std::string> applied_projects;  // The projects whose policies were applied.
  std::vector<DroppedSnapshot> dropped_snapshots;
};

// What the current step has touched so far. `finish_step` turns it into changes and effects.
struct PendingChanges {
  std::set<RunId> new_runs;
  std::set<RunId> runs;
  std::map<AttemptKey, Attempt> attempts;
  std::set<std::string> nodes;
  std::vector<Event> events;
  std::map<std::string, std::vector<Order>> orders;
  std::map<std::string, Duration> leaves;
  std::map<std::string, ResetOrder> resets;
  std::vector<LinkId> hang_ups;
  std::vector<std::string> removed_nodes;
  std::set<RunId> services;     // The services whose replicas have changed.
  std::vector<RunId> finished;  // The finished runs whose parents and dependents have not been told.
  std::map<std::string, std::int64_t> trials;
  std::map<std::string, std::vector<RunId>> purges;
  std::map<std::string, std::vector<AttemptKey>> inspections;
  std::map<RequestKey, RunId> update_keys;
  Signals signals;
};

// Keeps the pending changes from everything but the control core, which reaches them through journal.h.
class Journal {
  friend struct JournalAccess;
  PendingChanges pending_;
};

// All that the control core knows. The engine owns the state, and only the engine's thread may change it.
struct State {
  Settings settings;
  RunId next_run{1};
  std::map<RunId, Run> runs;
  std::map<std::pair<std::string, std::string>, RunId> by_name;  // The key is a project and a run's name.
  std::map<RequestKey, RunId> by_idempotency_key;
  std::set<std::pair<RunId, RunId>> dependents;  // Each pair is a run, and a run that waits for it.
  std::set<std::pair<RunId, RunId>> elements;    // Each pair is a parent run, and one of its unfinished children.
  std::map<std::string, NodeState> nodes;
  scheduler::Scheduler scheduler;
  std::set<std::pair<Time, RunId>> run_timers;
  std::set<std::pair<Time, std::string>> node_timers;
  Cloud cloud;
  Journal journal;
  // The key is a project and a user. An empty name stands for all projects, or for all users.
  std::map<std::pair<std::string, std::string>, Backlog> backlogs;

  std::set<std::pair<Time, std::string>> trial_timers;
  std::vector<GangFailure> gang_failures;  // The oldest comes first.
  // When to look again at a run's fences, inspection and hold. A timer that is no longer needed does no harm.
  std::set<std::pair<Time, RunId>> recovery_timers;
  bool is_stopping = false;  // The server has announced its stop.

  bool is_paused() const { return settings.restored_from.has_value(); }
  // Returns the attempt, or null if it has ended or has been replaced.
  Attempt* live_attempt(const AttemptKey& key);
};

}  // namespace inspan::control
