// Services: parent runs that keep their child runs, the replicas, up. A replica is restarted for as long as it is
// wanted, so an old version repairs itself while a new one is tried beside it.
//
// The proxy knows the traffic and runs the probes, and tells the core only what changes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// The proxy reports that a replica is ready, unhealthy or drained. Each handler does nothing if that attempt is no
// longer running.
void on_ready(State& state, const AttemptKey& key, Time now);
void on_replica_unhealthy(State& state, const AttemptKey& key, const std::string& reason, Time now);
void on_drained(State& state, const AttemptKey& key, Time now);

void on_desired_replicas(State& state, RunId service, const std::string& group, int count, const std::string& why,
                         Time now);

// Returns the service's unfinished replicas, the oldest first.
std::vector<const Run*> replicas_of(const State& state, const Run& service);

bool takes_requests(const Run& replica);
int wanted_replicas(const Run& service);

// Returns whether the service has the desired number of replicas, all ready and all of its current version.
bool is_settled(const State& state, const Run& service);

// Fails if another service of the project has the same model name or, where services have host names, if another
// project's service has the same name.
Result<> check_addresses(const State& state, const Submission& submission);

// The functions below are for the other parts of the core.
// Returns whether the replica is of the service's current version, and that version has never been ready.
bool is_unproven_version(const Run& service, const Run& replica);
std::string service_text(const State& state, const Run& service, Time now);
const Run* waiting_replica(const State& state, const Run& service);
// Starts, drains and retires replicas to bring the service towards its desired counts and its current version.
void reconcile_replicas(State& state, Run& service, Time now);
// Stops the replica for good, without a drain.
void retire(State& state, Run& replica, const std::string& reason, Time now);
bool drains_before_stop(const State& state, const Run& replica);

// Retires the replicas that were draining and no longer run, which the proxy cannot report.
void retire_stopped_drains(State& state, const Run& service, Time now);

void on_replica_finished(State& state, Run& service, const Run& replica, Time now);

struct LastAttempt {
  bool was_ready = false;
  bool retry_covers_it = false;
};

// Returns how long a failed replica waits before its next attempt, or nothing if the replica is to end.
std::optional<Duration> restart_backoff(const State& state, Run& replica, const Outcome& verdict, LastAttempt last,
                                        Time now);

}  // namespace inspan::control
