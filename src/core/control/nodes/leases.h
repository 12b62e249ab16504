// The server's side of leases, which keep two attempts of a job from running at once.
//
// An attempt that may be replaced runs only while its node's lease holds, and is frozen when the lease ends. The agent
// counts each renewal from when it asked, and the server counts from when the link closed, which is later. So the
// attempt is frozen before the server gives it up, whatever either clock says of the time of day.
#pragma once

#include <optional>
#include <string>

#include "core/control/control.h"

namespace inspan::control {

// What a link's requests are answered with. They change seldom, so a renewal needs neither the core nor the store.
struct LeaseTerms {
  Duration length{};
  bool thaws = false;
};

// Absent unless the node speaks on that link. The state must have been committed, and its orders sent.
std::optional<LeaseTerms> lease_terms(const State& state, const Peer& peer);

// The terms for a node whose hello may fail to commit, as on a full disk. Ask before `on_hello`, and use the answer
// only if the node speaks on its link afterwards.
std::optional<LeaseTerms> interim_lease_terms(const State& state, const std::string& node);

// The node's supervisors now hold leases of this link, so longer ones from earlier no longer count.
void on_lease_taken(State& state, const Peer& peer);

// A link that was given leases has closed. It may have outlasted the node's connection in the core.
void on_leasing_link_closed(State& state, const Peer& peer, Time now);

// The server is about to stop. Leases are made to last over its restart, which its successor learns from the store.
void on_stopping(State& state);

// What follows is for the other parts of the core.

// How long the server waits, after a node has gone silent, until a lease of that length is surely over.
Duration wait_for_lease(Duration length);

// Whether a new attempt of the run gets a lease on that node.
bool gets_lease(const Run& run, const Node& node);

// Notes which of the node's attempts have leases, and how long those may be.
void take_leases(State& state, NodeState& node, const Hello& hello);

// Whether a live attempt may be ended without word from its node.
bool may_give_up(const Run& run, const Attempt& attempt, const NodeState& node);

// For an attempt that is ended while its lease may hold: the run's next attempt waits until that is over.
void hold_back_successor(State& state, const Attempt& attempt, const NodeState& node);

// What becomes of a job on a silent node, in a phrase for its user.
std::string silence_text(const Run& run, int job, const NodeState& node, Time now);

}  // namespace inspan::control
