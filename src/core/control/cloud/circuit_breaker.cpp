#include "core/control/cloud/circuit_breaker.h"

#include <algorithm>
#include <ratio>
#include <set>
#include <utility>

#include "base/text/text.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/renting.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxTries = 3;  // The limit for a fleet, and for one run.
constexpr int kMaxTriesOfUser = 10;
constexpr Duration kProbation = 15min;

// Past the first number of entries, the machines of one try share an entry. Past the second, the oldest entry is
// dropped.
constexpr std::size_t kWastesKeptApart = 100;
constexpr std::size_t kMaxWastes = 1000;
constexpr std::size_t kMaxCausesShown = 6;

// Selects whose wastes are counted. An empty user selects the machines' own failures, and run 0 all of the user's.
struct Suspect {
  std::string user;
  RunId run;

  bool answers_for(const WastedInstance& waste) const {
    return waste.user == user && (!run.is_set() || waste.run == run);
  }
  int max_tries() const { return !user.empty() && !run.is_set() ? kMaxTriesOfUser : kMaxTries; }

  friend auto operator<=>(const Suspect&, const Suspect&) = default;
};

// An array, a schedule or a service answers for all its child runs.
Suspect suspect_of(const Run& run) {
  return {run.submission->user, run.submission->origin.parent.value_or(run.id())};
}

// Returns the number of failed tries. A machine starts a new try if it was requested once the last try was known to
// have failed.
int tries_of(const FleetRecord& fleet, const Suspect& suspect) {
  int tries = 0;
  Time failed_at = Time::min();
  for (const WastedInstance& waste : fleet.wasted) {
    if (!suspect.answers_for(waste) || waste.requested_at < failed_at) continue;
    ++tries;
    failed_at = waste.at;
  }
  return tries;
}

bool is_suspended(const FleetRecord& fleet, const Suspect& suspect) {
  return tries_of(fleet, suspect) >= suspect.max_tries();
}

std::string reason_for(const FleetRecord& fleet, const Suspect& suspect) {
  std::vector<std::string> causes;
  Microdollars cost;
  for (const WastedInstance& waste : fleet.wasted) {
    if (!suspect.answers_for(waste)) continue;
    cost += waste.cost;
    std::string cause = fmt::format("{}: {}", to_text(waste.offer), waste.what);
    if (std::ranges::count(causes, cause) == 0) causes.push_back(std::move(cause));
  }
  if (const std::size_t more = causes.size() - std::min(causes.size(), kMaxCausesShown); more > 0) {
    causes.resize(kMaxCausesShown);
    causes.push_back(fmt::format("and {} more", more));
  }
  std::string scope;
  if (!suspect.user.empty())
    scope = fmt::format(" for {} of {}", suspect.run.is_set() ? fmt::format("run {}", suspect.run) : "the runs",
                        suspect.user);
  return fmt::format(
      "fleet {0} has stopped renting{1}, and `inspan fleet resume {0}` by an administrator starts it again. The "
      "machines "
      "of {2} tries in a row cost {3} and did no work: {4}",
      fleet.spec.name, scope, tries_of(fleet, suspect), to_text(cost), joined(causes, "; "));
}

void record_waste(FleetRecord& fleet, WastedInstance waste) {
  std::vector<WastedInstance>& wasted = fleet.wasted;
  if (wasted.size() >= kWastesKeptApart) {
    const auto same_try = std::ranges::find_if(wasted, [&](const WastedInstance& each) {
      return each.user == waste.user && each.run == waste.run && waste.requested_at < each.at;
    });
    if (same_try != wasted.end()) return void(same_try->cost += waste.cost);
  }
  if (wasted.size() >= kMaxWastes) wasted.erase(wasted.begin());
  wasted.push_back(std::move(waste));
}

template <class Predicate>
void forget_wastes(State& state, FleetRecord& fleet, Predicate is_disproved) {
  if (!fleet.suspended_at && std::erase_if(fleet.wasted, is_disproved) > 0)
    state.cloud.changed_fleets.insert(fleet.spec.name);
}

// Forgets the wastes that a working machine disproves. The machine says nothing about those that were requested after
// it, or that have more GPUs.
void clear_instance_wastes(State& state, const Instance& record) {
  const Offer& offer = record.lease.offer;
  state.cloud.market.trust(offer);
  forget_wastes(state, state.cloud.fleets.at(record.fleet), [&](const WastedInstance& waste) {
    return waste.user.empty() && waste.requested_at <= record.requested_at &&
           waste.offer.machine.gpus <= offer.machine.gpus;
  });
}

void clear_run_wastes(State& state, const Instance& record, const Run& run) {
  const Suspect cleared = suspect_of(run);
  forget_wastes(state, state.cloud.fleets.at(record.fleet), [&](const WastedInstance& waste) {
    return waste.user == cleared.user && (waste.run == cleared.run || !state.runs.contains(waste.run));
  });
}

void end_probation(State& state, Instance& record) {
  record.worked = true;
  record.suspicion.reset();
  state.cloud.changed_instances.insert(record.id);
  clear_instance_wastes(state, record);
}

}  // namespace

void suspect_run(State& state, InstanceState& instance, const Run& run, std::string what) {
  if (!instance.record.suspicion) return;
  const Suspect suspect = suspect_of(run);
  instance.record.suspicion = WastedInstance{.what = std::move(what), .user = suspect.user, .run = suspect.run};
  state.cloud.changed_instances.insert(instance.record.id);
}

void count_waste(State& state, InstanceState& instance, const BackendFailure& cause, Time now) {
  Instance& record = instance.record;
  const std::optional<WastedInstance> suspicion = std::exchange(record.suspicion, std::nullopt);
  if (!suspicion) return;
  state.cloud.changed_instances.insert(record.id);
  // A pod has the image of the run that it was made for, so that run may have broken it before it joined.
  const bool blames_job = !suspicion->user.empty() && (!suspicion->what.empty() || record.lease.image);
  const Suspect suspect = blames_job ? Suspect{suspicion->user, suspicion->run} : Suspect();
  const Offer& offer = record.lease.offer;
  note_failure(state, record, blames_job ? std::nullopt : std::optional(offer), cause, now);
  if (!blames_job) state.cloud.market.distrust(offer, now);

  FleetRecord& fleet = state.cloud.fleets.at(record.fleet);
  if (fleet.deleted || record.requested_at < fleet.resumed_at) return;
  std::set<Suspect> affected{suspect, {suspect.user}};
  std::erase_if(affected, [&](const Suspect& each) { return is_suspended(fleet, each); });
  const double hours =
      std::chrono::duration<double, std::ratio<3600>>(std::max(now - record.requested_at, Duration())).count();
  const Microdollars cost{static_cast<std::int64_t>(hours * static_cast<double>(offer.price.value))};
  record_waste(fleet, {now, record.node, offer, cause.summary, cost, record.requested_at, suspect.user, suspect.run});
  state.cloud.changed_fleets.insert(record.fleet);
  for (const Suspect& each : affected) {
    if (!is_suspended(fleet, each)) continue;
    if (each.user.empty()) fleet.suspended_at = now;
    log_instance(state, record, "fleet.suspended", reason_for(fleet, each), now);
  }
}

void on_healthy_node(State& state, InstanceState& instance, const NodeState& node, Time now) {
  Instance& record = instance.record;
  if (record.worked) return;
  std::vector<const Run*> running;
  for (const AttemptKey& key : node.attempts) {
    if (state.live_attempt(key)->progress.started_at) running.push_back(&state.runs.at(key.run));
  }
  // Once a job runs on the machine, whatever happens to the machine may be the job's doing.
  if (!running.empty()) clear_instance_wastes(state, record);
  if (running.empty() && record.suspicion && !record.suspicion->what.empty()) return;
  const Time ends = record.joined_at.value_or(record.requested_at) + kProbation;
  if (now < ends) return state.cloud.review_by(ends);
  end_probation(state, record);
  for (const Run* run : running) clear_run_wastes(state, record, *run);
}

void update_probation(State& state, const Run& run, const Attempt& ended) {
  InstanceState* instance = state.cloud.instance_of(ended.node);
  if (instance == nullptr || instance->record.worked) return;
  const ExitStatus& ending = *ended.progress.ending;
  if (ending.kind == ExitKind::start_failed) {
    suspect_run(state, *instance, run, "it did not start its job");
    std::optional<WastedInstance>& suspicion = instance->record.suspicion;
    if (suspicion && ending.culprit == Culprit::node && !instance->record.lease.image) suspicion->user.clear();
  } else if (ending.kind == ExitKind::gpu_error) {
    suspect_run(state, *instance, run, "a GPU failed under its job");
  } else if (ending.kind != ExitKind::interrupted && ended.progress.started_at) {
    end_probation(state, instance->record);
    clear_run_wastes(state, instance->record, run);
  }
}

bool keeps_wasting(const FleetRecord& fleet, const Run& run) {
  return tries_of(fleet, suspect_of(run)) > kMaxTries;
}

std::vector<autoscaler::Suspension> suspensions_of(const State& state, const FleetRecord& fleet) {
  if (fleet.deleted) return {};
  if (fleet.suspended_at) return {{.reason = reason_for(fleet, {})}};
  std::set<Suspect> suspects;
  for (const WastedInstance& waste : fleet.wasted) {
    if (!waste.user.empty()) suspects.insert({waste.user});
    if (state.runs.contains(waste.run)) suspects.insert({waste.user, waste.run});
  }
  std::vector<autoscaler::Suspension> suspensions;
  for (const Suspect& each : suspects) {
    if (is_suspended(fleet, each)) suspensions.push_back({each.user, each.run, reason_for(fleet, each)});
  }
  return suspensions;
}

Result<> on_resume_fleet(State& state, const std::string& name, const std::string& user, Time now) {
  INSPAN_TRY(fleet, fleet_named(state, name));
  fleet->wasted.clear();
  fleet->suspended_at.reset();
  fleet->resumed_at = now;
  state.cloud.market.forget_failures();
  log_fleet(state, name, "fleet.resumed", "rents again", user, now);
  return {};
}

}  // namespace inspan::control
