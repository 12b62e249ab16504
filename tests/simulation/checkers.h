// The promises, judged from outside the core. Each of these calls a list of checkers, kept at the end of its file.
#pragma once

#include "simulation/world.h"

// A macro, so that the message is made only when it is needed.
#define INSPAN_PROMISE(holds, ...)                            \
  do {                                                        \
    if (holds) break;                                         \
    ::inspan::simulation::violated(fmt::format(__VA_ARGS__)); \
  } while (false)

namespace inspan::simulation {

// Whether the changes may follow from what the store has.
void check_before_commit(const World& world, const Changes& changes);

// Whether the store is sound, and the core agrees with it.
void check_after_commit(const World& world);

// Whether the latest commit gave jobs the right places, and left none waiting that has one.
void check_placements(const World& world);

// Whether arrays, schedules and `after` have made and let go the runs that are due, and no others.
void check_sequences(const World& world);

// Whether services have the replicas that they want, and have let none go that they need.
void check_services(const World& world);

// Whether sick nodes get no work and cost no run, and the waiting work is counted rightly.
void check_health(const World& world);

// Whether runs go on from the right files, are tried as often as they may be, and keep their nodes while they heal.
void check_recovery(const World& world, const control::Signals& signals);
// Notes what the next commit will be judged by.
void note_recovery(World& world);

// Whether each fenced job that these changes give up is frozen.
void check_fences(const World& world, const Changes& changes);

// Whether what the cloud has is on record, and no busy machine is given back.
void check_rentals(const World& world);

// Whether these calls to the backend follow from what has just been committed.
void check_backend_calls(const World& world, const std::vector<BackendCall>& backend_calls);

// What is really running, against the store.
void check_after_step(const World& world);

void two_attempts_of_a_job_never_run_at_once(const World& world);

// Whether another job has ended in a way that ends the whole run.
bool settled_by_peer(const Run& run, const AttemptKey& key);

// Whether the run, or the one that made it, was asked to stop, another of its jobs has settled it, or it is doomed.
bool has_cause_to_stop(const World& world, const AttemptKey& key);

// One that neither waits for room nor has just what it wants, all ready and of its own version.
std::optional<RunId> unsettled_service(const World& world);

// Once faults have stopped and nothing is left to do.
void check_at_rest(const World& world);
void check_nothing_is_rented(const World& world);
void check_nothing_is_held(const World& world);

}  // namespace inspan::simulation
