#include "unit/core/cluster.h"

#include <algorithm>
#include <utility>

#include "simulation/records.h"

namespace inspan::testing {

void Cluster::join(const std::string& node, const Hardware& hardware, const std::string& fleet) {
  agents[node] = {{node, fleet}, {"first", hardware}};
  agents[node].hello.keeps_leases = true;
  agents[node].hello.supports_recovery = agents_support_recovery;
  reconnect(node);
}

void Cluster::reconnect(const std::string& node, std::vector<AttemptReport> attempts) {
  Agent& agent = agents.at(node);
  agent.peer.link = last_link = last_link.next();
  agent.hello.attempts = std::move(attempts);
  agent.reports_sent = 0;
  sent[node].clear();
  control::on_hello(state, agent.peer, agent.hello, now);
  step();
}

void Cluster::cut(const std::string& node) {
  control::on_link_lost(state, agents.at(node).peer, now);
  step();
}

void Cluster::report(const std::string& node, const AttemptKey& key, const Progress& progress) {
  Agent& agent = agents.at(node);
  control::on_report(state, agent.peer, {++agent.reports_sent, {{key, progress}}}, now);
  step();
}

void Cluster::drain(const std::string& node, bool draining) {
  ASSERT_TRUE(control::on_drain(state, node, draining, "root", now));
  step();
}

std::string Cluster::remove(const std::string& node, bool force) {
  const Result<> removed = control::on_remove_node(state, node, force, "root", now);
  step();
  return removed ? "removed" : removed.error().message;
}

Result<RunId> Cluster::try_submit(RunSpec spec, const std::string& key, const std::string& user,
                                  const std::string& project) {
  auto id = control::on_submit(
      state, {.project = project, .user = user, .idempotency_key = key, .spec = std::move(spec)}, now);
  step();
  return id;
}

std::string Cluster::apply(const std::vector<ProjectPolicy>& projects) {
  const Result<> applied = control::on_projects(state, projects, "root", now);
  step();
  return applied ? "applied" : applied.error().message;
}

RunId Cluster::submit_after(const std::vector<Prerequisite>& waits_for, RunSpec spec) {
  const Submission submission{.project = "main", .user = "ann", .spec = std::move(spec)};
  control::SubmitOptions options;
  for (const Prerequisite& other : waits_for)
    options.after.push_back({.run = other.run, .needs_success = other.needs_success});
  const RunId id = control::on_submit(state, submission, now, options).value();
  step();
  return id;
}

std::string Cluster::refusal(RunSpec spec) {
  const auto id = try_submit(std::move(spec));
  return id ? "accepted" : id.error().message;
}

void Cluster::stop(RunId id, DesiredState want) {
  control::on_stop(state, id, want, "ann", now);
  step();
}

void Cluster::start(RunId id) {
  for (const Attempt& attempt : std::vector(stored_runs.at(id).jobs)) {
    report(attempt.node, attempt.key, {.started_at = now});
  }
}

void Cluster::end(RunId id, int index, ExitStatus ending) {
  const Attempt attempt = job(id, index);
  report(attempt.node, attempt.key, {.started_at = attempt.assigned_at, .ending = std::move(ending)});
}

void Cluster::step() {
  const control::StepResult outcome = control::finish_step(state, now);
  for (const auto& submission : outcome.changes.submissions) stored_runs[submission->id].submission = submission;
  for (const auto& [id, run_state] : outcome.changes.runs) stored_runs.at(id).state = run_state;
  for (const Attempt& attempt : outcome.changes.attempts) {
    update(stored_runs.at(attempt.key.run).jobs, attempt);
  }
  for (const std::string& name : outcome.changes.removed_nodes) stored_nodes.erase(name);
  for (const Node& node : outcome.changes.nodes) stored_nodes[node.name] = node;
  for (const ProjectRecord& project : outcome.changes.projects) stored_projects[project.terms.name] = project;
  for (const RecentUse& use : outcome.changes.uses) stored_uses[{use.project, use.user, use.guaranteed}] = use;

  for (const control::DroppedSnapshot& each : outcome.signals.dropped_snapshots) dropped_bundles.push_back(each.bundle);
  hang_ups.insert(hang_ups.end(), outcome.hang_ups.begin(), outcome.hang_ups.end());
  for (const control::Dispatch& dispatch : outcome.dispatches) {
    const auto agent =
        std::ranges::find(agents, dispatch.link, [](const auto& entry) { return entry.second.peer.link; });
    ASSERT_NE(agent, agents.end()) << "orders went to an old link";
    for (const Order& order : dispatch.orders.attempts) {
      sent[agent->first].push_back(std::string(name_of(order.want)) + " " + to_text(order.key));
    }
    for (const AttemptKey& key : dispatch.orders.inspect) sent[agent->first].push_back("inspect " + to_text(key));
  }
}

void Cluster::pass(Duration time) {
  const Time until = now + time;
  for (auto due = control::next_timer(state); due && *due <= until; due = control::next_timer(state)) {
    now = std::max(now, *due);
    step();
  }
  now = until;
}

void Cluster::restart_after(Duration downtime) {
  now += downtime;
  StoredState snapshot{.next_run = RunId(std::ssize(stored_runs) + 1)};
  for (const auto& [name, node] : stored_nodes) snapshot.nodes.push_back(node);
  for (const auto& [id, stored] : stored_runs) {
    if (!is_final(stored.state.status)) snapshot.live_runs.push_back(stored);
  }
  for (const auto& [name, project] : stored_projects) snapshot.projects.push_back(project);
  for (const auto& [key, use] : stored_uses) snapshot.uses.push_back(use);
  state = control::restore(std::move(snapshot), state.settings, now);
  step();
}

}  // namespace inspan::testing
