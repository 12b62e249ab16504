// A node's comings and goings, for the other parts of the core.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

void restore_node(State& state, Node record, Time now);

// When every agent is silent, or several are and only the server's own is not, the fault is more likely the server's.
bool all_silent(const State& state);

inline bool speaks_on(const NodeState& node, LinkId link) {
  return node.connected && node.link == link;
}

// Gives the node its full time, from now, before it is lost and before its leases count as ended.
void start_silence(State& state, NodeState& node, Time now);

// The node has been silent for `lost_after`, or its leases have ended since then.
void on_node_timer(State& state, const std::string& name, bool general_silence, Time now);

// Tells the scheduler whether the node takes work.
void open_or_close(State& state, const NodeState& node, Time now);

// Its attempts end as interrupted.
void remove_node(State& state, NodeState& node, const std::string& reason, Time now);

bool can_honour(const Hardware& hardware, const Grant& grant);

Result<NodeState*> node_named(State& state, const std::string& name);

// After a change to the terms on which it is offered, and not to what it has.
void update_hardware(State& state, NodeState& node, Time now);

}  // namespace inspan::control
