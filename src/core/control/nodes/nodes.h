// How nodes connect, fall silent, are lost and are removed. These functions are for the other parts of the core.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

void restore_node(State& state, Node record, Time now);

// Returns whether there is a general silence: every agent is silent, or several are and only the server's own is not.
// The fault is then more likely the server's.
bool all_silent(const State& state);

inline bool is_connected_on(const NodeState& node, LinkId link) {
  return node.connected && node.link == link;
}

// Starts the node's timeouts afresh from now: until it is lost, and until its leases count as ended.
void start_silence_timer(State& state, NodeState& node, Time now);

// Handles a node that has been silent for `lost_after`, or whose leases have ended since then.
void on_node_timer(State& state, const std::string& name, bool general_silence, Time now);

// Tells the scheduler whether the node takes work.
void update_schedulability(State& state, const NodeState& node, Time now);

// Removes the node from the cluster. Its attempts end as interrupted.
void remove_node(State& state, NodeState& node, const std::string& reason, Time now);

// Returns whether the hardware has the cores, the memory and the very GPUs of the grant.
bool can_satisfy(const Hardware& hardware, const Grant& grant);

Result<NodeState*> node_named(State& state, const std::string& name);

// Stores the node and tells the scheduler, after a change to a setting such as its price, and not to what it has.
void update_hardware(State& state, NodeState& node, Time now);

}  // namespace inspan::control
