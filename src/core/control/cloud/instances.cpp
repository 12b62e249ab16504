#include "core/control/cloud/instances.h"

#include <algorithm>
#include <utility>

#include "base/text/text.h"
#include "core/autoscaler/machines.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/journal.h"
#include "core/control/nodes/nodes.h"

namespace inspan::control {
namespace {

constexpr int kMaxCreateCalls = 3;
constexpr std::size_t kMaxFailuresKept = 20;

void set_stage(State& state, InstanceState& instance, InstanceStage stage, Time now) {
  instance.record.stage = stage;
  instance.stage_since = now;
  instance.calls = {.in_flight = instance.calls.in_flight};
  state.cloud.changed_instances.insert(instance.record.id);
  state.cloud.reconciliations[instance.record.lease.offer.backend].quiet_listings = 0;
  state.cloud.review_by(now);
}

void start_call(State& state, InstanceState& instance, BackendCall::Kind kind, Time now) {
  instance.calls.in_flight = true;
  state.cloud.backend_calls.push_back({kind, instance.record.lease.offer.backend, now, instance.record});
}

// The doubt lasts for the longest that the call can take, since the next server cannot know when the call ended.
void start_create_call(State& state, InstanceState& instance, const BackendTraits& traits, Time now) {
  instance.record.doubt_until = now + traits.call_limit + traits.listing_lag;
  state.cloud.changed_instances.insert(instance.record.id);
  start_call(state, instance, BackendCall::Kind::create, now);
}

// Revokes the node's tokens, so that its agent can no longer join or connect.
void revoke_node(State& state, const InstanceState& instance) {
  state.cloud.by_node.erase(instance.record.node);
  state.cloud.revoked_nodes.push_back(instance.record.node);
}

void drop_node(State& state, const InstanceState& instance, const std::string& reason, Time now) {
  const auto node = state.nodes.find(instance.record.node);
  if (node != state.nodes.end() && node->second.record.fleet == instance.record.fleet)
    remove_node(state, node->second, reason, now);
}

// Returns a pattern for the offers that, by this refusal, it is no use asking for.
Offer refused_offers(const BackendAnswer& answer, Offer offer) {
  if (answer.kind == BackendAnswer::Kind::denied) {
    if (answer.scope == BackendAnswer::Scope::backend) return {.backend = offer.backend};
    if (answer.scope == BackendAnswer::Scope::region) return {.backend = offer.backend, .region = offer.region};
    if (answer.scope == BackendAnswer::Scope::spot) return {.backend = offer.backend, .spot = true};
  }
  offer.zone = answer.zone;
  return offer;
}

}  // namespace

const BackendTraits* traits_of(const State& state, const Instance& instance) {
  const autoscaler::BackendInfos& backend_infos = state.cloud.market.backend_infos();
  const auto backend_info = backend_infos.find(instance.lease.offer.backend);
  return backend_info == backend_infos.end() ? nullptr : &backend_info->second.traits;
}

const Run* run_started_on(const State& state, const NodeState& node) {
  for (const AttemptKey& key : node.attempts) {
    const Run& run = state.runs.at(key.run);
    if (run.jobs.at(key.job).progress.started_at) return &run;
  }
  return nullptr;
}

void log_detail(State& state, const std::string& subject, const BackendFailure& cause, Time now) {
  // An event with neither a project nor a node is listed only for administrators.
  if (!cause.detail.empty())
    journal_of(state).events.push_back(
        {.time = now, .kind = "backend.error", .message = subject + ": " + cause.detail});
}

void log_instance(State& state, const Instance& instance, std::string kind, std::string message, Time now) {
  journal_of(state).events.push_back(
      {.time = now, .kind = std::move(kind), .node = instance.node, .message = std::move(message)});
}

void restore_instance(State& state, Instance record, Time now) {
  if (record.stage != InstanceStage::deleting) state.cloud.by_node[record.node] = record.id;
  InstanceState& instance = state.cloud.instances[record.id];
  // Time that the server was down does not count against a machine that could not join meanwhile.
  instance = {.record = std::move(record), .stage_since = now};
  instance.unanswered = instance.record.made ? 0 : 1;
  instance.inherited = !instance.record.made;
  if (instance.record.stage < InstanceStage::joined && !instance.record.suspicion)
    instance.record.suspicion = WastedInstance();
}

InstanceState& request_instance(State& state, FleetRecord& fleet, const autoscaler::Launch& launch, Time now) {
  Cloud& cloud = state.cloud;
  std::string node;
  while (node.empty() || state.nodes.contains(node) || cloud.by_node.contains(node))
    node = fmt::format("{}-{}", fleet.spec.name, ++fleet.made);
  cloud.changed_fleets.insert(fleet.spec.name);
  // The id includes the time, since the count starts again for a fleet that is made anew or a store that is restored.
  std::string id;
  for (std::int64_t stamp = now.time_since_epoch().count() * 256; id.empty() || cloud.instances.contains(id); ++stamp)
    id = fmt::format("{}-{:x}-{}", cluster_tag(state.settings.cluster), stamp, fleet.made);
  InstanceState& instance = cloud.instances[id];
  instance.record = {.id = id,
                     .node = node,
                     .fleet = fleet.spec.name,
                     .lease = launch.instance_spec,
                     .requested_at = now,
                     .project = launch.project,
                     .idle_duration = launch.idle_duration,
                     .avoided_zones = cloud.market.paused_zones(launch.instance_spec.offer),
                     .tags = fleet.spec.tags,
                     .cluster = fleet.spec.cluster,
                     .reservation = fleet.spec.reservation,
                     .max_price = launch.max_price,
                     .suspicion = WastedInstance()};
  instance.rented_for = launch.runs;
  if (const auto run = launch.runs.empty() ? state.runs.end() : state.runs.find(launch.runs.front());
      run != state.runs.end()) {
    suspect_run(state, instance, run->second, "");
    instance.awaits_peers = run->second.spec().nodes > 1;
  }
  for (const std::string& volume : launch.instance_spec.volumes)
    instance.record.volume_ids.push_back(cloud.volumes.at(volume).record.cloud_id);
  cloud.by_node[node] = id;
  set_stage(state, instance, InstanceStage::requested, now);
  log_instance(state, instance.record, "machine.requested",
               fmt::format("requested {} for {} an hour", to_text(launch.instance_spec.offer),
                           to_text(launch.instance_spec.offer.price)),
               now);
  start_create_call(state, instance, *traits_of(state, instance.record), now);
  return instance;
}

void note_failure(State& state, const Instance& instance, const std::optional<Offer>& paused,
                  const BackendFailure& cause, Time now) {
  const std::string message = fmt::format("{}: {}", to_text(instance.lease.offer), cause.summary);
  const auto until = paused ? std::optional(now + state.cloud.market.pause(*paused, message, now)) : std::nullopt;
  state.cloud.failures.push_back({now, instance.fleet, instance.node, instance.lease.offer, cause, until});
  if (state.cloud.failures.size() > kMaxFailuresKept) state.cloud.failures.pop_front();
  log_instance(state, instance, "machine.failed", message, now);
  log_detail(state, instance.node, cause, now);
}

void forget_instance(State& state, const std::string& id, const std::string& how, Time now) {
  const InstanceState& instance = state.cloud.instances.at(id);
  const Instance& record = instance.record;
  if (record.stage != InstanceStage::deleting) revoke_node(state, instance);
  if (record.stage != InstanceStage::deleting || record.keeps_node)
    drop_node(state, instance, record.keeps_node ? record.reason : how, now);
  if (record.made) log_instance(state, record, "machine.gone", how, now);
  state.cloud.changed_instances.insert(id);
  state.cloud.instances.erase(state.cloud.instances.find(id));
  state.cloud.review_by(now);
}

void release_instance(State& state, InstanceState& instance, const std::string& reason, Time now) {
  Instance& record = instance.record;
  if (record.stage == InstanceStage::deleting && !std::exchange(record.spared, false)) return;
  if (record.suspicion && !record.suspicion->what.empty()) count_waste(state, instance, {record.suspicion->what}, now);
  record.reason = reason;
  record.warned_at.reset();
  set_stage(state, instance, InstanceStage::deleting, now);
  // A machine that a listing found without a record has no node, and its name is not ours to revoke.
  if (!record.fleet.empty()) revoke_node(state, instance);
  if (!record.fleet.empty() && !record.keeps_node) drop_node(state, instance, reason, now);
  log_instance(state, record, "machine.deleting", "giving it back: " + reason, now);
}

void advance_instance(State& state, InstanceState& instance, Time now) {
  const Instance& record = instance.record;
  const BackendTraits* traits = traits_of(state, record);
  if (traits == nullptr || record.stage == InstanceStage::joined || record.spared) return;
  if (const Time limit = instance.stage_since + traits->boot_limit;
      record.stage != InstanceStage::deleting && now >= limit) {
    const std::string late = "its agent did not connect within " + to_text(traits->boot_limit);
    const BackendFailure cause =
        instance.calls.error.empty() ? BackendFailure{late} : instance.calls.error.after(late + "; ");
    // A first call that is still in flight has probably made the machine.
    const bool is_paid_for = record.made || (instance.calls.in_flight && instance.calls.error.empty());
    is_paid_for ? count_waste(state, instance, cause, now)
                : note_failure(state, record, record.lease.offer, cause, now);
    release_instance(state, instance, cause.summary, now);
  } else if (record.stage != InstanceStage::deleting) {
    state.cloud.review_by(limit);
  }

  std::optional<BackendCall::Kind> wanted;
  if (record.stage == InstanceStage::deleting && !instance.deleted_at) wanted = BackendCall::Kind::remove;
  if (record.stage == InstanceStage::booting && !instance.attached && !record.volume_ids.empty())
    wanted = BackendCall::Kind::attach;
  if (record.stage == InstanceStage::requested &&
      (instance.unanswered == 0 || (traits->idempotent && instance.unanswered < kMaxCreateCalls)))
    wanted = BackendCall::Kind::create;
  if (!wanted || instance.calls.in_flight) return;
  if (!instance.calls.is_due(now)) return state.cloud.review_by(instance.calls.next);
  wanted == BackendCall::Kind::create ? start_create_call(state, instance, *traits, now)
                                      : start_call(state, instance, *wanted, now);
}

void on_created(State& state, InstanceState& instance, const BackendAnswer& answer, Time now) {
  using Kind = BackendAnswer::Kind;
  Instance& record = instance.record;
  const BackendTraits& traits = *traits_of(state, record);
  state.cloud.changed_instances.insert(record.id);
  // An earlier server's call may still be in flight.
  if (!instance.inherited) record.doubt_until = now + traits.listing_lag;
  if (answer.kind == Kind::done) {
    record.made = true;
    record.cloud_id = answer.cloud_id;
    if (record.stage != InstanceStage::requested) return;
    if (record.lease.offer.zone.empty()) record.lease.offer.zone = answer.zone;
    return set_stage(state, instance, InstanceStage::booting, now);
  }
  if (record.made) return;
  const bool wanted = record.stage == InstanceStage::requested;
  const BackendFailure cause = BackendFailure::of(answer);
  if (wanted && std::exchange(instance.calls.error, cause) != cause && answer.kind == Kind::unknown)
    log_detail(state, record.node, cause, now);
  if (answer.kind == Kind::unknown) ++instance.unanswered;
  // Calls that failed so often may have shown the join token to anyone. Whether a machine exists is left to the
  // listings.
  if (wanted && instance.unanswered >= kMaxCreateCalls && !std::exchange(instance.token_revoked, true))
    state.cloud.revoked_nodes.push_back(record.node);
  if (wanted && (answer.kind == Kind::unknown || answer.kind == Kind::busy)) return instance.calls.wait(now);
  if (wanted) note_failure(state, record, refused_offers(answer, record.lease.offer), cause, now);
  if (instance.unanswered == 0) return forget_instance(state, std::string(record.id), "refused", now);
  // An earlier try may have made the machine all the same.
  release_instance(state, instance, "it was refused: " + cause.summary, now);
}

void on_attached(State& /*state*/, InstanceState& instance, const BackendAnswer& answer, Time now) {
  if (instance.record.stage != InstanceStage::booting) return;
  instance.attached = answer.kind == BackendAnswer::Kind::done;
  instance.calls.error = BackendFailure::of(answer);
  instance.calls.next = now + std::chrono::seconds(2);
}

void on_removed(State& state, InstanceState& instance, const BackendCall& call, const BackendAnswer& answer, Time now) {
  const bool done = answer.kind == BackendAnswer::Kind::done;
  const BackendFailure cause = BackendFailure::of(answer);
  if (std::exchange(instance.calls.error, cause) != cause && !done) {
    log_instance(state, instance.record, "machine.failed", "it could not be deleted: " + cause.summary, now);
    log_detail(state, instance.record.node, cause, now);
  }
  instance.calls.wait(now);
  if (!done) return;
  instance.deleted_at = now;
  // A joined agent is not enough: a backend that has not listed the machine may not have found it to delete.
  instance.deleted_by_cloud_id = !call.instance.cloud_id.empty();
  state.cloud.reconciliations[call.backend].quiet_listings = 0;
  state.cloud.reconciliations[call.backend].is_urgent = true;
}

Hardware on_joined(State& state, InstanceState& instance, const Hardware& found, Time now) {
  Instance& record = instance.record;
  const Offer& offer = record.lease.offer;
  if (record.stage != InstanceStage::joined) {
    record.made = true;
    record.joined_at = now;
    set_stage(state, instance, InstanceStage::joined, now);
    state.cloud.market.record_hardware(offer, found, now);
    state.cloud.market.reset_backoff(offer);
  } else if (std::ssize(found.gpus) >= offer.machine.gpus) {
    // The machine's driver may have come late, and then its type was wrongly remembered as one without GPUs.
    state.cloud.market.record_hardware(offer, found, now);
  }
  Hardware hardware = autoscaler::instance_hardware(found, state.cloud.fleets.at(record.fleet).spec, record.lease);
  if (std::ssize(found.gpus) < offer.machine.gpus) {
    hardware.problems.push_back(fmt::format("it was sold with {}, and its agent finds {}{}",
                                            counted(offer.machine.gpus, "GPU"), found.gpus.size(),
                                            record.lease.image ? "; see the backend's runtime_class" : ""));
  }
  return hardware;
}

}  // namespace inspan::control
