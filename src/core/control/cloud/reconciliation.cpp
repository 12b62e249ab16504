#include "core/control/cloud/reconciliation.h"

#include <algorithm>

#include "base/text/text.h"
#include "base/types/wall_clock.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/instances.h"
#include "core/control/runs/runs.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// Listings come at least every 15 seconds while a machine is silent, so a longer gap means that the server was away.
constexpr Duration kMaxListingGap = 2min;
constexpr int kMaxFailedListings = 3;

bool is_connected(const State& state, const Instance& instance) {
  return instance.stage == InstanceStage::joined && state.nodes.at(instance.node).connected;
}

// Fails the pending runs that wait for this node, since no other pod would fare better with their image.
void fail_awaiting(State& state, const std::string& node, const std::string& cause, Time now) {
  for (const auto& [id, awaited] : state.cloud.awaited) {
    const auto run = awaited == node ? state.runs.find(id) : state.runs.end();
    if (run == state.runs.end() || run->second.state.status != Status::pending) continue;
    dequeue(state, run->second, now);
    finish(state, run->second, Status::failed, cause, now);
  }
}

// A spot machine may be taken from under its job at any time, which is nobody's failure.
void count_disappearance(State& state, InstanceState& instance, const BackendFailure& cause, Time now) {
  if (instance.record.stage == InstanceStage::joined) {
    const NodeState& node = state.nodes.at(instance.record.node);
    const Run* suspect = run_started_on(state, node);
    if (node.reclaimed || (suspect != nullptr && instance.record.lease.offer.spot)) return;
    if (suspect != nullptr) suspect_run(state, instance, *suspect, cause.summary);
  }
  count_waste(state, instance, cause, now);
}

void on_problem(State& state, InstanceState& instance, const ListedInstance& seen, Time now) {
  const Instance& record = instance.record;
  const BackendFailure cause = BackendFailure::of(seen);
  if (record.stage == InstanceStage::booting && record.volume_ids.empty()) instance.calls.error = cause;
  if (record.spared && seen.problem == ListedInstance::Problem::ended)
    release_instance(state, instance, cause.summary, now);
  if (seen.problem == ListedInstance::Problem::none || record.stage == InstanceStage::deleting) return;
  if (seen.problem == ListedInstance::Problem::bad_image) {
    // This message is about the run's own image, so its project may read it.
    fail_awaiting(state, record.node, cause.detail, now);
  } else if (seen.problem == ListedInstance::Problem::ended) {
    count_disappearance(state, instance, cause, now);
  } else if (record.stage != InstanceStage::joined) {
    note_failure(state, record, record.lease.offer, cause, now);
  }
  release_instance(state, instance, cause.summary, now);
}

void on_seen(State& state, InstanceState& instance, const ListedInstance& seen, const BackendCall& call, Time now) {
  Instance& record = instance.record;
  if (!record.made || (!seen.address.empty() && seen.address != record.address))
    state.cloud.changed_instances.insert(record.id);
  if (!seen.address.empty()) record.address = seen.address;
  if (record.stage == InstanceStage::requested && instance.token_revoked) {
    const BackendFailure cause = instance.calls.error.after("it exists, though each try to create it failed: ");
    count_waste(state, instance, cause, now);
    release_instance(state, instance, cause.summary, now);
  }
  if (record.stage == InstanceStage::requested)
    on_created(state, instance, {.cloud_id = seen.cloud_id, .zone = seen.zone}, now);
  if (record.cloud_id.empty()) record.cloud_id = seen.cloud_id;
  record.made = true;
  on_problem(state, instance, seen, now);
  // The machine is still listed after its deletion, so it is deleted again.
  if (!instance.deleted_at || *instance.deleted_at > call.at) return;
  instance.deleted_at.reset();
  state.cloud.review_by(now);
}

// Returns whether a listing from that time can lack the machine although it exists.
bool may_be_unlisted(const State& state, const InstanceState& instance, Time listed_at) {
  if (instance.deleted_by_cloud_id && instance.deleted_at && *instance.deleted_at <= listed_at) return false;
  // An earlier server may have set `doubt_until` by a clock that has since been stepped, so this server also waits out
  // the listing lag by its own clock.
  const bool is_unconfirmed =
      instance.record.stage == InstanceStage::booting || (instance.inherited && !instance.record.made);
  return listed_at < instance.record.doubt_until ||
         (is_unconfirmed && listed_at < instance.stage_since + traits_of(state, instance.record)->listing_lag);
}

void on_missing(State& state, InstanceState& instance, const BackendCall& call, Time now) {
  const Instance& record = instance.record;
  if (instance.calls.in_flight || is_connected(state, record) || may_be_unlisted(state, instance, call.at)) return;
  if (record.stage == InstanceStage::requested && instance.unanswered == 0) return;
  const std::string backend = record.lease.offer.backend;
  if (record.stage == InstanceStage::requested) {
    note_failure(state, record, record.lease.offer,
                 instance.calls.error.empty() ? BackendFailure{"it never came"} : instance.calls.error, now);
  } else if (record.stage != InstanceStage::deleting) {
    count_disappearance(
        state, instance,
        {record.stage == InstanceStage::booting ? "it was gone before it joined" : "it was gone soon after it joined"},
        now);
  } else if (instance.deleted_at && record.made) {
    state.cloud.tombstones[record.id] = now + traits_of(state, record)->listing_lag;
  }
  forget_instance(
      state, std::string(record.id),
      record.stage == InstanceStage::deleting ? backend + " confirms that it is gone" : backend + " no longer has it",
      now);
}

// Makes a record for a listed machine that has none, in order to delete it. With `spares`, as after a restore, the
// deletion waits for an administrator: the machine may have jobs, which nothing can tell, since its agent's token is
// not in the store.
void adopt(State& state, const ListedInstance& seen, const std::string& backend, bool spares, Time now) {
  // One listing may lag behind another. If the machine does exist, a later one shows it.
  if (const auto tombstone = state.cloud.tombstones.find(seen.id); tombstone != state.cloud.tombstones.end()) {
    std::optional<Time>& recheck_at = state.cloud.reconciliations[backend].recheck_at;
    recheck_at = std::min(recheck_at.value_or(Time::max()), tombstone->second);
    return;
  }
  InstanceState& instance = state.cloud.instances[seen.id];
  instance.record = {.id = seen.id,
                     .node = seen.id,
                     .lease = {{.backend = backend, .region = seen.region, .zone = seen.zone}},
                     .stage = InstanceStage::booting,
                     .requested_at = now,
                     .doubt_until = now,
                     .made = true,
                     .cloud_id = seen.cloud_id};
  if (!spares) return release_instance(state, instance, "it has this cluster's tag, and no record", now);
  instance.record.stage = InstanceStage::deleting;
  instance.record.spared = true;
  instance.record.reason = "it was rented after the backup, and waits for an administrator";
  instance.stage_since = now;
  state.cloud.changed_instances.insert(seen.id);
  state.cloud.review_by(now);
}

}  // namespace

void request_listings(State& state, Time now) {
  std::map<std::string, std::set<std::string>> regions;
  std::set<std::string> unsettled;
  state.cloud.reconcile_at.reset();
  for (const auto& [id, instance] : state.cloud.instances) {
    const Offer& offer = instance.record.lease.offer;
    regions[offer.backend].insert(offer.region);
    if (!is_connected(state, instance.record)) unsettled.insert(offer.backend);
  }
  for (const auto& [backend, backend_info] : state.cloud.market.backend_infos()) {
    Reconciliation& reconciliation = state.cloud.reconciliations[backend];
    if (!unsettled.contains(backend)) reconciliation.quiet_listings = 0;
    Duration every = state.settings.sweep_every;
    if (unsettled.contains(backend)) every = std::min<Duration>(1s * (1 + reconciliation.quiet_listings / 2), 15s);
    const Time usual = std::min(reconciliation.last + every, reconciliation.recheck_at.value_or(Time::max()));
    const Time due = std::max(reconciliation.is_urgent ? now : usual, reconciliation.calls.next);
    if (reconciliation.calls.in_flight) continue;
    if (due > now) {
      state.cloud.reconcile_at = std::min(state.cloud.reconcile_at.value_or(due), due);
      continue;
    }
    reconciliation.calls.in_flight = true;
    reconciliation.is_urgent = false;
    reconciliation.last = now;
    reconciliation.recheck_at.reset();
    ++reconciliation.quiet_listings;
    state.cloud.backend_calls.push_back({.kind = BackendCall::Kind::list,
                                         .backend = backend,
                                         .at = now,
                                         .regions = {regions[backend].begin(), regions[backend].end()}});
  }
}

bool has_been_reachable(const State& state, const Offer& offer, Duration length, Time now) {
  const auto found = state.cloud.reconciliations.find(offer.backend);
  if (found == state.cloud.reconciliations.end()) return false;
  const Reconciliation& reconciliation = found->second;
  return reconciliation.calls.error.empty() && !reconciliation.unlisted.contains(offer.region) &&
         now - reconciliation.answered_at <= kMaxListingGap && now - reconciliation.answering_since >= length;
}

void on_listed(State& state, const BackendCall& call, const BackendAnswer& answer, Time now) {
  Reconciliation& reconciliation = state.cloud.reconciliations[call.backend];
  CallState& calls = reconciliation.calls;
  calls.in_flight = false;
  state.cloud.reconcile_at = now;
  // The listing was requested before the clock jumped back, so its time would make it seem newer than it is.
  if (call.at - now >= WallClock::kMinJump) return;
  if (answer.kind != BackendAnswer::Kind::done) {
    calls.error = BackendFailure::of(answer);
    reconciliation.is_urgent = true;
    return calls.wait(now);
  }
  if (calls.failures >= kMaxFailedListings || call.at - reconciliation.answered_at > kMaxListingGap)
    reconciliation.answering_since = now;
  reconciliation.answered_at = now;
  reconciliation.unlisted = answer.unlisted;
  calls = {};
  std::erase_if(state.cloud.tombstones, [&](const auto& entry) { return entry.second <= call.at; });
  std::set<std::string> seen;
  for (const ListedInstance& each : answer.machines) {
    // Whatever a backend lists, only what has the tag is ours.
    if (!each.id.starts_with(cluster_tag(state.settings.cluster) + "-") || !seen.insert(each.id).second) continue;
    const auto instance = state.cloud.instances.find(each.id);
    if (instance == state.cloud.instances.end()) {
      adopt(state, each, call.backend, state.is_paused() || reconciliation.follows_restore, now);
    } else if (!state.is_paused()) {
      on_seen(state, instance->second, each, call, now);
    }
  }
  reconciliation.follows_restore &= !answer.unlisted.empty();
  for (auto next = state.cloud.instances.begin(); !state.is_paused() && next != state.cloud.instances.end();) {
    InstanceState& instance = (next++)->second;
    const Offer& offer = instance.record.lease.offer;
    if (offer.backend == call.backend && !seen.contains(instance.record.id) &&
        std::ranges::count(call.regions, offer.region) > 0 && !answer.unlisted.contains(offer.region))
      on_missing(state, instance, call, now);
  }
}

}  // namespace inspan::control
