// Writes the journal of the current step. Only the control core may include this header. Everything else changes the
// state by calling one of the core's event handlers.
#pragma once

#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

struct JournalAccess {
  static auto& of(auto& journal) { return journal.pending_; }
};

inline PendingChanges& journal_of(State& state) {
  return JournalAccess::of(state.journal);
}
inline const PendingChanges& journal_of(const State& state) {
  return JournalAccess::of(state.journal);
}

// Marks the run, and optionally one of its attempts, to be stored at the end of the step.
void mark_changed(State& state, Run& run);
void mark_changed(State& state, Run& run, const Attempt& attempt);

// Queues an order. The order is dropped if the node is not connected, since its next hello brings it up to date.
void queue_order(State& state, const std::string& node, Order order);

// Queues an event for the audit log.
void log_event(State& state, const Run& run, std::string kind, std::string message, Time now,
               std::optional<std::string> actor = {});
void log_event(State& state, const NodeState& node, std::string kind, std::string message, Time now,
               std::optional<std::string> actor = {});

}  // namespace inspan::control
