// Services: runs that keep other runs, their replicas, up. A replica is tried again for as long as it is wanted, so an
// old version mends itself while a new one is tried beside it.
//
// The proxy knows the traffic and the probes, and tells the core only what changes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// Each of these does nothing if that attempt is no longer running.
void on_ready(State& state, const AttemptKey& key, Time now);
void on_unfit(State& state, const AttemptKey& key, const std::string& reason, Time now);
void on_drained(State& state, const AttemptKey& key, Time now);

void on_wanted(State& state, RunId service, const std::string& group, int count, const std::string& why, Time now);

// The unfinished ones, oldest first.
std::vector<const Run*> replicas_of(const State& state, const Run& service);

bool takes_requests(const Run& replica);
int wanted_replicas(const Run& service);

// Whether it has what it wants, all ready and all of its own version.
bool is_settled(const State& state, const Run& service);

// Fails if another service has its model's name or, where services have host names, its own.
Result<> check_addresses(const State& state, const Submission& submission);

// The rest is for the core itself.
std::string service_text(const State& state, const Run& service, Time now);
const Run* waiting_replica(const State& state, const Run& service);
void tend_replicas(State& state, Run& service, Time now);
void retire(State& state, Run& replica, const std::string& reason, Time now);
bool drains_before_stop(const State& state, const Run& replica);

// Retires the replicas that were draining and no longer run, which the proxy cannot tell of.
void end_cut_drains(State& state, const Run& service, Time now);

void on_replica_finished(State& state, Run& service, const Run& replica, Time now);

struct LastAttempt {
  bool was_ready = false;
  bool retry_covers_it = false;
};

// Absent if the replica is to end.
std::optional<Duration> wait_before_restart(const State& state, Run& replica, const Verdict& verdict, LastAttempt last,
                                            Time now);

}  // namespace inspan::control
