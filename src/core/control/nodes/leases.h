// The server's side of leases, which fence off an old attempt so that two attempts of a job never run at once.
//
// An attempt that may be replaced runs only while its node's lease holds, and is frozen when the lease ends. The agent
// counts each renewal from when it asked, and the server counts from when the link closed, which is later. So the
// attempt is frozen before the server gives it up, whatever either clock says of the time of day.
#pragma once

#include <optional>
#include <string>

#include "core/control/control.h"

namespace inspan::control {

// The answer to a link's lease requests. The answer seldom changes, so a renewal needs neither the core nor the store.
struct LeaseGrant {
  Duration length{};
  bool thaws = false;
};

// Returns the lease grant, or nothing unless the node is connected on that link and keeps leases. The state must have
// been committed, and its orders sent.
std::optional<LeaseGrant> lease_grant(const State& state, const Peer& peer);

// Returns the lease grant for a node whose hello may fail to commit, as on a full disk. Call this before `on_hello`,
// and use the result only if the node is connected on its link afterwards.
std::optional<LeaseGrant> interim_lease_grant(const State& state, const std::string& node);

// Notes that the node's supervisors now hold leases of this link, so that longer leases from earlier no longer count.
void on_lease_taken(State& state, const Peer& peer);

// Notes that a link that was given leases has closed. Such a link may have outlasted the node's connection in the core.
void on_leasing_link_closed(State& state, const Peer& peer, Time now);

// Extends leases to last over a restart, because the server is about to stop. The next server learns of the extension
// from the store.
void on_stopping(State& state);

// The functions below are for the other parts of the core.

// Returns how long the server waits, after a node has gone silent, until a lease of that length is surely over.
Duration wait_for_lease(Duration length);

// Returns whether a new attempt of the run gets a lease on that node.
bool gets_lease(const Run& run, const Node& node);

// Notes which of the node's attempts have leases, and how long those may be.
void note_leases(State& state, NodeState& node, const Hello& hello);

// Returns whether a live attempt may be ended without a report from its node.
bool may_write_off(const Run& run, const Attempt& attempt, const NodeState& node);

// Makes the run's next attempt wait until the node's leases are over. Call this for an attempt that is ended while its
// lease may still hold.
void delay_next_attempt(State& state, const Attempt& attempt, const NodeState& node);

// Returns what becomes of a job on a silent node, in a phrase for its user.
std::string silence_text(const Run& run, int job, const NodeState& node, Time now);

}  // namespace inspan::control
