#include "core/control/services/services.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/revisions.h"
#include "core/control/runs/runs.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// A version that has never been ready is given up after this many failures of one replica.
constexpr int kMaxFailures = 3;

// An attempt that was ready and lasted this long was no part of a crash loop.
constexpr Duration kMinStableDuration = 1min;
constexpr Duration kMaxRestartBackoff = 5min;

Run* running_replica(State& state, const AttemptKey& key) {
  Run* run = state.live_attempt(key) == nullptr ? nullptr : &state.runs.at(key.run);
  return run != nullptr && run->state.replica && run->state.status == Status::running ? run : nullptr;
}

void end_service(State& state, Run& service, const Run& replica, Time now) {
  const std::string reason = replica.submission->name + ": " + replica.state.reason;
  service.state.status = Status::terminating;
  service.state.verdict = Outcome{.status = replica.state.status, .reason = reason};
  if (replica.state.status == Status::failed && replica.state.exit_code != 0)
    service.state.exit_code = replica.state.exit_code;
  for (const RunId id : paired_with(state.elements, service.id())) retire(state, state.runs.at(id), reason, now);
}

std::string why_not_ready(const State& state, const Run& replica, Time now) {
  const std::string& name = replica.submission->name;
  if (replica.state.status == Status::pending) return name + ": " + why_pending(state, replica, now);
  const Attempt& job = replica.jobs.front();
  if (!replica.state.reason.empty()) return name + ": " + replica.state.reason;
  if (!job.progress.preparing.empty()) return name + ": " + job.progress.preparing;
  return name + " is starting";
}

}  // namespace

std::vector<const Run*> replicas_of(const State& state, const Run& service) {
  std::vector<const Run*> replicas;
  for (const RunId id : paired_with(state.elements, service.id())) {
    if (const Run& run = state.runs.at(id); !is_final(run.state.status)) replicas.push_back(&run);
  }
  return replicas;
}

bool is_unproven_version(const Run& service, const Run& replica) {
  return !service.state.serving->proven && replica.submission->origin.version == service.submission->origin.version;
}

bool takes_requests(const Run& replica) {
  return replica.state.status == Status::running && replica.state.replica->ready &&
         replica.state.replica->fate == ReplicaPhase::serves;
}

int wanted_replicas(const Run& service) {
  int sum = 0;
  for (const auto& [group, count] : service.state.serving->wanted) sum += count;
  return sum;
}

bool is_settled(const State& state, const Run& service) {
  std::vector<const Run*> replicas = replicas_of(state, service);
  std::erase_if(replicas, [](const Run* replica) { return replica->state.replica->fate != ReplicaPhase::serves; });
  const auto is_done = [&](const Run* replica) {
    return takes_requests(*replica) && replica->submission->origin.version == service.submission->origin.version;
  };
  return service.state.status == Status::running && std::ssize(replicas) == wanted_replicas(service) &&
         std::ranges::all_of(replicas, is_done);
}

const Run* waiting_replica(const State& state, const Run& service) {
  const std::vector<const Run*> replicas = replicas_of(state, service);
  const auto found = std::ranges::find(replicas, Status::pending, [](const Run* run) { return run->state.status; });
  return found == replicas.end() ? nullptr : *found;
}

std::string service_text(const State& state, const Run& service, Time now) {
  const std::vector<const Run*> replicas = replicas_of(state, service);
  if (service.state.verdict) {
    const auto drains = [](const Run* replica) { return replica->state.replica->fate == ReplicaPhase::drains; };
    return service.state.verdict->reason + (std::ranges::any_of(replicas, drains)
                                                ? "; it finishes its requests, unless `inspan stop -x` aborts it"
                                                : "");
  }
  const int version = service.submission->origin.version;
  const int wanted = wanted_replicas(service);
  const auto ready = std::ranges::count_if(replicas, [](const Run* replica) { return takes_requests(*replica); });
  std::vector<std::string> parts{wanted == 0 ? "no replicas until a request comes"
                                             : fmt::format("{} of {} ready", ready, wanted)};
  if (wanted == 0 && !service.state.serving->proven)
    parts.push_back(fmt::format("version {} has not been tried", version));
  const auto is_older = [&](const Run* replica) {
    return replica->submission->origin.version < version && replica->state.replica->fate == ReplicaPhase::serves;
  };
  if (std::ranges::any_of(replicas, is_older)) parts.push_back(fmt::format("rolling out version {}", version));
  const auto is_coming = [](const Run* replica) {
    return replica->state.replica->fate == ReplicaPhase::serves && !takes_requests(*replica);
  };
  if (const auto coming = std::ranges::find_if(replicas, is_coming); coming != replicas.end())
    parts.push_back(why_not_ready(state, **coming, now));
  if (!service.state.serving->setback.empty()) parts.push_back(service.state.serving->setback);
  if (!service.state.barred.empty()) parts.push_back("it starts no more replicas: " + service.state.barred);
  return joined(parts, "; ");
}

Result<> check_addresses(const State& state, const Submission& submission) {
  const std::optional<Service>& service = submission.spec.service;
  if (!service) return {};
  for (const auto& [id, run] : state.runs) {
    if (!run.state.serving || is_final(run.state.status)) continue;
    const Submission& other = *run.submission;
    const bool is_namesake = other.name == submission.spec.name;
    const std::optional<ServedModel>& model = other.spec.service->model;
    if (other.project != submission.project) {
      if (is_namesake && state.settings.services_have_hosts)
        return fail(ErrorKind::conflict, "another project's service has the host name of {}; rename it", other.name);
    } else if (!is_namesake && model && service->model && model->name == service->model->name) {
      return fail(ErrorKind::conflict, "{} already serves the model {}; stop it, or give this one another name",
                  other.name, model->name);
    }
  }
  return {};
}

void on_ready(State& state, const AttemptKey& key, Time now) {
  Run* replica = running_replica(state, key);
  if (replica == nullptr || std::exchange(replica->state.replica->ready, true)) return;
  mark_changed(state, *replica);
  log_event(state, *replica, "replica.ready", "ready", now);
}

void on_replica_unhealthy(State& state, const AttemptKey& key, const std::string& reason, Time now) {
  Run* replica = running_replica(state, key);
  if (replica == nullptr) return;
  // A replica that was never ready has had its whole start_timeout, which is not worth spending three times.
  if (!replica->state.replica->ready) replica->state.replica->failures += kMaxFailures;
  log_event(state, *replica, "run.stopping", reason, now);
  replica->state.verdict = Outcome{.status = Status::failed, .job = 0, .reason = reason, .setback = RetryCause::error};
  interrupt(state, *replica, reason, RetryCause::error, now);
}

void on_drained(State& state, const AttemptKey& key, Time now) {
  Run* replica = running_replica(state, key);
  if (replica != nullptr && replica->state.replica->fate == ReplicaPhase::drains)
    retire(state, *replica, std::string(replica->state.reason), now);
}

void on_desired_replicas(State& state, RunId service, const std::string& group, int count, const std::string& why,
                         Time now) {
  const auto found = state.runs.find(service);
  if (found == state.runs.end() || !found->second.state.serving || found->second.state.verdict) return;
  Run& run = found->second;
  const auto wanted = run.state.serving->wanted.find(group);
  if (is_final(run.state.status) || wanted == run.state.serving->wanted.end() || wanted->second == count) return;
  log_event(state, run, "service.scaled",
            fmt::format("{}from {} to {}: {}", run.spec().service->groups.empty() ? "" : "group " + group + " ",
                        wanted->second, counted(count, "replica"), why),
            now);
  wanted->second = count;
  mark_changed(state, run);
  journal_of(state).services.insert(service);
}

std::optional<Duration> restart_backoff(const State& state, Run& replica, const Outcome& verdict, LastAttempt last,
                                        Time now) {
  Replica& own = *replica.state.replica;
  const Attempt& job = replica.jobs.front();
  if (own.fate == ReplicaPhase::serves && job.progress.ending->kind == ExitKind::max_duration)
    own.fate = ReplicaPhase::halted;
  if (own.fate != ReplicaPhase::serves || !replica.state.barred.empty()) return std::nullopt;
  if (verdict.setback == RetryCause::interruption) return 1s;
  own.failures = last.was_ready && now - job.assigned_at >= kMinStableDuration ? 1 : own.failures + 1;
  const Run& service = state.runs.at(*replica.submission->origin.parent);
  if (is_unproven_version(service, replica) && own.failures >= kMaxFailures && !last.retry_covers_it)
    return std::nullopt;
  return std::min<Duration>(1s * (1 << std::min(own.failures - 1, 16)), kMaxRestartBackoff);
}

void on_replica_finished(State& state, Run& service, const Run& replica, Time now) {
  mark_changed(state, service);
  journal_of(state).services.insert(service.id());
  const ReplicaPhase fate = replica.state.replica->fate;
  if (service.state.verdict || fate == ReplicaPhase::drains || fate == ReplicaPhase::retired) return;
  if (fate == ReplicaPhase::halted) return end_service(state, service, replica, now);
  if (!is_unproven_version(service, replica) || !replica.state.barred.empty()) return;
  if (!service.state.serving->fallback) return end_service(state, service, replica, now);
  roll_back(state, service, replica.submission->name + ": " + replica.state.reason, now);
}

}  // namespace inspan::control
