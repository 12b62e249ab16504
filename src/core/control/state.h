// The live state of a cluster. Finished runs leave it for the store.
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
#include "core/model/event.h"
#include "core/model/node.h"
#include "core/model/orders.h"
#include "core/model/run.h"
#include "core/scheduler/scheduler.h"

namespace inspan::control {

struct Settings {
  Duration lost_after = std::chrono::minutes(5);
  Duration eviction_grace = std::chrono::seconds(30);  // the most that a victim gets of its stop_duration
  std::size_t max_live_runs = 1'000'000;
  std::string cluster;  // its id
  autoscaler::Sellers sellers;
  Duration sweep_every = std::chrono::minutes(5);
  bool services_have_hosts = false;   // so that their names are one set for all projects
  std::optional<Time> restored_from;  // a backup of that time; see restoring.h
  // How long leases last once the server has announced its stop.
  Duration lease_over_restart = std::chrono::hours(1);
};

// What the server holds against a node that fails to start jobs. See health.h.
struct StartRecord {
  int failures = 0;                // Those since it last started a job.
  std::set<std::string> users;     // Whose jobs those were.
  int trials = 0;                  // Those since it last started a job. Each is preceded by a longer wait.
  std::optional<Time> trial_at;    // Its entry in `State::trial_timers`.
  std::int64_t awaited_trial = 0;  // The id of the one that is under way, or 0.
};

struct NodeState {
  Node record;
  LinkId link = 0;  // the newest that said hello
  bool connected = false;
  std::int64_t reports_seen = 0;
  std::int64_t orders_sent = 0;
  Time silent_since;
  Time disconnected_at;
  std::optional<Time> idle_since;  // as its agent last said
  RunId last_run = 0;
  bool retiring = false;   // its fleet has no place for it, so it takes no work
  bool reclaimed = false;  // by its cloud
  bool asked_to_leave = false;
  std::set<AttemptKey> attempts;       // live and booked here
  std::set<AttemptKey> strays;         // running here but no longer ours; the node takes no work until they are killed
  std::set<AttemptKey> unknown;        // while paused: those that it has and the store does not, running or ended
  std::set<AttemptKey> missing;        // and the other way round
  std::optional<ResetProgress> reset;  // the latest that was ordered
  std::vector<NodeDisk> disks;
  bool checks_itself = false;  // Its agent reports its health, and knows trials and purges.
  StartRecord starts;
  Time lost_at;                                 // While it is silent: when its timer fires.
  Time leases_end;                              // While it is silent: by when all its leased attempts are frozen.
  std::map<AttemptKey, AttemptOrigin> origins;  // While paused: of those in `unknown`.
  std::set<AttemptKey> unknown_ended;           // While paused: those in `unknown` that have ended.

  NodeStatus status() const;

  // It may have pods that are not yet in the books.
  bool awaits_census() const { return record.hardware.pods != Pods::none && !record.other_pods; }

  // 0 while anything holds it, and absent while that is not known.
  std::optional<Duration> idle_duration(Time now) const;
};

// What a step has touched so far. `settle` turns it into changes and effects.
struct Pending {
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
  std::set<RunId> services;     // whose replicas have changed
  std::vector<RunId> finished;  // whose parents and dependents have not been told
  std::map<std::string, std::int64_t> trials;
  std::map<std::string, std::vector<RunId>> purges;
};

struct State {
  Settings settings;
  RunId next_run = 1;
  std::map<RunId, Run> runs;
  std::map<std::pair<std::string, std::string>, RunId> by_name;                           // project and name
  std::map<std::tuple<std::string, std::string, std::string>, RunId> by_idempotency_key;  // project, user and key
  std::set<std::pair<RunId, RunId>> dependents;  // a run, and one that waits for it
  std::set<std::pair<RunId, RunId>> elements;    // a run that makes others, and one of its unfinished elements
  std::map<std::string, NodeState> nodes;
  scheduler::Scheduler scheduler;
  std::set<std::pair<Time, RunId>> run_timers;
  std::set<std::pair<Time, std::string>> node_timers;
  Cloud cloud;
  Pending pending;
  // The key is a project and a user. An empty name stands for all projects, or for all users.
  std::map<std::pair<std::string, std::string>, Backlog> backlogs;

  std::set<std::pair<Time, std::string>> trial_timers;
  bool is_stopping = false;  // The server has announced its stop.

  bool is_paused() const { return settings.restored_from.has_value(); }
  Attempt* live_attempt(const AttemptKey& key);

  void changed(Run& run);
  void changed(Run& run, const Attempt& attempt);

  // Dropped if the node is not connected: its next hello brings it up to date.
  void order(const std::string& node, Order order);

  void log(const Run& run, std::string kind, std::string message, Time now, std::optional<std::string> actor = {});
  void log(const NodeState& node, std::string kind, std::string message, Time now,
           std::optional<std::string> actor = {});
};

}  // namespace inspan::control
