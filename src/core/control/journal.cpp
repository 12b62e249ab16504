#include "core/control/journal.h"

#include <utility>

#include "core/control/control.h"

namespace inspan::control {

void mark_changed(State& state, Run& run) {
  PendingChanges& pending = journal_of(state);
  if (pending.runs.insert(run.id()).second) ++run.state.version;
  if (run.state.replica) pending.services.insert(*run.submission->origin.parent);
}

void mark_changed(State& state, Run& run, const Attempt& attempt) {
  mark_changed(state, run);
  journal_of(state).attempts.insert_or_assign(attempt.key, attempt);
}

void queue_order(State& state, const std::string& node, Order order) {
  if (state.nodes.at(node).connected) journal_of(state).orders[node].push_back(order);
}

void log_event(State& state, const Run& run, std::string kind, std::string message, Time now,
               std::optional<std::string> actor) {
  on_audit_event(state, event_about(run, std::move(kind), std::move(message), now, std::move(actor)));
}

void log_event(State& state, const NodeState& node, std::string kind, std::string message, Time now,
               std::optional<std::string> actor) {
  on_audit_event(state, {.time = now,
                         .kind = std::move(kind),
                         .actor = std::move(actor),
                         .node = node.record.name,
                         .message = std::move(message)});
}

Event event_about(const Run& run, std::string kind, std::string message, Time now, std::optional<std::string> actor) {
  return {.time = now,
          .kind = std::move(kind),
          .actor = std::move(actor),
          .project = run.submission->project,
          .run = run.submission->name,
          .run_id = run.id(),
          .message = std::move(message)};
}

void on_audit_event(State& state, Event event) {
  journal_of(state).events.push_back(std::move(event));
}

}  // namespace inspan::control
