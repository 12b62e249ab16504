#include "core/control/cloud/instances.h"

#include <algorithm>
#include <utility>

#include "base/text/text.h"
#include "core/autoscaler/machines.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/nodes/nodes.h"

namespace inspan::control {
namespace {

constexpr int kMostCreates = 3;
constexpr std::size_t kFailuresKept = 20;

void set_stage(State& state, RentalState& rental, Stage stage, Time now) {
  rental.record.stage = stage;
  rental.stage_since = now;
  rental.calls = {.under_way = rental.calls.under_way};
  state.cloud.changed_rentals.insert(rental.record.id);
  state.cloud.surveys[rental.record.lease.offer.backend].quiet = 0;
  state.cloud.review_by(now);
}

void call(State& state, RentalState& rental, Errand::Kind kind, Time now) {
  rental.calls.under_way = true;
  state.cloud.errands.push_back({kind, rental.record.lease.offer.backend, now, rental.record});
}

// The doubt lasts for the longest that the call can take, since the next server cannot know when the call ended.
void call_create(State& state, RentalState& rental, const Traits& traits, Time now) {
  rental.record.doubt_until = now + traits.call_limit + traits.listing_lag;
  state.cloud.changed_rentals.insert(rental.record.id);
  call(state, rental, Errand::Kind::create, now);
}

// Revokes the node's tokens, so that its agent can no longer join or connect.
void shut_out(State& state, const RentalState& rental) {
  state.cloud.by_node.erase(rental.record.node);
  state.cloud.revoked_nodes.push_back(rental.record.node);
}

void drop_node(State& state, const RentalState& rental, const std::string& reason, Time now) {
  const auto node = state.nodes.find(rental.record.node);
  if (node != state.nodes.end() && node->second.record.fleet == rental.record.fleet)
    remove_node(state, node->second, reason, now);
}

// Returns a pattern for the offers that, by this refusal, it is no use asking for.
Offer refused_by(const Answer& answer, Offer offer) {
  if (answer.kind == Answer::Kind::denied) {
    if (answer.scope == Answer::Scope::backend) return {.backend = offer.backend};
    if (answer.scope == Answer::Scope::region) return {.backend = offer.backend, .region = offer.region};
    if (answer.scope == Answer::Scope::spot) return {.backend = offer.backend, .spot = true};
  }
  offer.zone = answer.zone;
  return offer;
}

}  // namespace

const Traits* traits_of(const State& state, const Rental& rental) {
  const autoscaler::Sellers& sellers = state.cloud.market.sellers();
  const auto seller = sellers.find(rental.lease.offer.backend);
  return seller == sellers.end() ? nullptr : &seller->second.traits;
}

const Run* run_started_on(const State& state, const NodeState& node) {
  for (const AttemptKey& key : node.attempts) {
    const Run& run = state.runs.at(key.run);
    if (run.jobs.at(key.job).progress.started_at) return &run;
  }
  return nullptr;
}

void log_detail(State& state, const std::string& subject, const Cause& cause, Time now) {
  // An event with neither a project nor a node is listed only for administrators.
  if (!cause.detail.empty())
    state.pending.events.push_back({.time = now, .kind = "backend.error", .message = subject + ": " + cause.detail});
}

void log_rental(State& state, const Rental& rental, std::string kind, std::string message, Time now) {
  state.pending.events.push_back(
      {.time = now, .kind = std::move(kind), .node = rental.node, .message = std::move(message)});
}

void restore_rental(State& state, Rental record, Time now) {
  if (record.stage != Stage::deleting) state.cloud.by_node[record.node] = record.id;
  RentalState& rental = state.cloud.rentals[record.id];
  // Time that the server was down does not count against a machine that could not join meanwhile.
  rental = {.record = std::move(record), .stage_since = now};
  rental.unanswered = rental.record.made ? 0 : 1;
  rental.inherited = !rental.record.made;
  if (rental.record.stage < Stage::joined && !rental.record.suspicion) rental.record.suspicion = Waste();
}

RentalState& request_machine(State& state, FleetRecord& fleet, const autoscaler::Launch& launch, Time now) {
  Cloud& cloud = state.cloud;
  std::string node;
  while (node.empty() || state.nodes.contains(node) || cloud.by_node.contains(node))
    node = fmt::format("{}-{}", fleet.spec.name, ++fleet.made);
  cloud.changed_fleets.insert(fleet.spec.name);
  // The id includes the time, since the count starts again for a fleet that is made anew or a store that is restored.
  std::string id;
  for (std::int64_t stamp = now.time_since_epoch().count() * 256; id.empty() || cloud.rentals.contains(id); ++stamp)
    id = fmt::format("{}-{:x}-{}", tag_of(state.settings.cluster), stamp, fleet.made);
  RentalState& rental = cloud.rentals[id];
  rental.record = {.id = id,
                   .node = node,
                   .fleet = fleet.spec.name,
                   .lease = launch.lease,
                   .requested_at = now,
                   .project = launch.project,
                   .idle_duration = launch.idle_duration,
                   .avoided_zones = cloud.market.paused_zones(launch.lease.offer),
                   .tags = fleet.spec.tags,
                   .cluster = fleet.spec.cluster,
                   .reservation = fleet.spec.reservation,
                   .max_price = launch.max_price,
                   .suspicion = Waste()};
  rental.rented_for = launch.runs;
  if (const auto run = launch.runs.empty() ? state.runs.end() : state.runs.find(launch.runs.front());
      run != state.runs.end()) {
    suspect_run(state, rental, run->second, "");
    rental.awaits_peers = run->second.spec().nodes > 1;
  }
  for (const std::string& volume : launch.lease.volumes)
    rental.record.volume_ids.push_back(cloud.volumes.at(volume).record.cloud_id);
  cloud.by_node[node] = id;
  set_stage(state, rental, Stage::requested, now);
  log_rental(state, rental.record, "machine.requested",
             fmt::format("requested {} for {} an hour", to_text(launch.lease.offer), to_text(launch.lease.offer.price)),
             now);
  call_create(state, rental, *traits_of(state, rental.record), now);
  return rental;
}

void note_failure(State& state, const Rental& rental, const std::optional<Offer>& paused, const Cause& cause,
                  Time now) {
  const std::string message = fmt::format("{}: {}", to_text(rental.lease.offer), cause.summary);
  const auto until = paused ? std::optional(now + state.cloud.market.pause(*paused, message, now)) : std::nullopt;
  state.cloud.failures.push_back({now, rental.fleet, rental.node, rental.lease.offer, cause, until});
  if (state.cloud.failures.size() > kFailuresKept) state.cloud.failures.pop_front();
  log_rental(state, rental, "machine.failed", message, now);
  log_detail(state, rental.node, cause, now);
}

void forget_rental(State& state, const std::string& id, const std::string& how, Time now) {
  const RentalState& rental = state.cloud.rentals.at(id);
  const Rental& record = rental.record;
  if (record.stage != Stage::deleting) shut_out(state, rental);
  if (record.stage != Stage::deleting || record.keeps_node)
    drop_node(state, rental, record.keeps_node ? record.reason : how, now);
  if (record.made) log_rental(state, record, "machine.gone", how, now);
  state.cloud.changed_rentals.insert(id);
  state.cloud.rentals.erase(state.cloud.rentals.find(id));
  state.cloud.review_by(now);
}

void give_back(State& state, RentalState& rental, const std::string& reason, Time now) {
  Rental& record = rental.record;
  if (record.stage == Stage::deleting && !std::exchange(record.spared, false)) return;
  if (record.suspicion && !record.suspicion->what.empty()) count_waste(state, rental, {record.suspicion->what}, now);
  record.reason = reason;
  record.warned_at.reset();
  set_stage(state, rental, Stage::deleting, now);
  // A machine that a listing found without a record has no node, and its name is not ours to revoke.
  if (!record.fleet.empty()) shut_out(state, rental);
  if (!record.fleet.empty() && !record.keeps_node) drop_node(state, rental, reason, now);
  log_rental(state, record, "machine.deleting", "giving it back: " + reason, now);
}

void tend_rental(State& state, RentalState& rental, Time now) {
  const Rental& record = rental.record;
  const Traits* traits = traits_of(state, record);
  if (traits == nullptr || record.stage == Stage::joined || record.spared) return;
  if (const Time limit = rental.stage_since + traits->boot_limit; record.stage != Stage::deleting && now >= limit) {
    const std::string late = "its agent did not connect within " + to_text(traits->boot_limit);
    const Cause cause = rental.calls.error.empty() ? Cause{late} : rental.calls.error.after(late + "; ");
    // A first call that is still in flight has probably made the machine.
    const bool is_paid_for = record.made || (rental.calls.under_way && rental.calls.error.empty());
    is_paid_for ? count_waste(state, rental, cause, now) : note_failure(state, record, record.lease.offer, cause, now);
    give_back(state, rental, cause.summary, now);
  } else if (record.stage != Stage::deleting) {
    state.cloud.review_by(limit);
  }

  std::optional<Errand::Kind> wanted;
  if (record.stage == Stage::deleting && !rental.deleted_at) wanted = Errand::Kind::remove;
  if (record.stage == Stage::booting && !rental.attached && !record.volume_ids.empty()) wanted = Errand::Kind::attach;
  if (record.stage == Stage::requested &&
      (rental.unanswered == 0 || (traits->idempotent && rental.unanswered < kMostCreates)))
    wanted = Errand::Kind::create;
  if (!wanted || rental.calls.under_way) return;
  if (!rental.calls.is_due(now)) return state.cloud.review_by(rental.calls.next);
  wanted == Errand::Kind::create ? call_create(state, rental, *traits, now) : call(state, rental, *wanted, now);
}

void on_created(State& state, RentalState& rental, const Answer& answer, Time now) {
  using Kind = Answer::Kind;
  Rental& record = rental.record;
  const Traits& traits = *traits_of(state, record);
  state.cloud.changed_rentals.insert(record.id);
  // An earlier server's call may still be in flight.
  if (!rental.inherited) record.doubt_until = now + traits.listing_lag;
  if (answer.kind == Kind::done) {
    record.made = true;
    record.cloud_id = answer.cloud_id;
    if (record.stage != Stage::requested) return;
    if (record.lease.offer.zone.empty()) record.lease.offer.zone = answer.zone;
    return set_stage(state, rental, Stage::booting, now);
  }
  if (record.made) return;
  const bool wanted = record.stage == Stage::requested;
  const Cause cause = Cause::of(answer);
  if (wanted && std::exchange(rental.calls.error, cause) != cause && answer.kind == Kind::unknown)
    log_detail(state, record.node, cause, now);
  if (answer.kind == Kind::unknown) ++rental.unanswered;
  // Calls that failed so often may have shown the join token to anyone. Whether a machine exists is left to the
  // listings.
  if (wanted && rental.unanswered >= kMostCreates && !std::exchange(rental.token_revoked, true))
    state.cloud.revoked_nodes.push_back(record.node);
  if (wanted && (answer.kind == Kind::unknown || answer.kind == Kind::busy)) return rental.calls.wait(now);
  if (wanted) note_failure(state, record, refused_by(answer, record.lease.offer), cause, now);
  if (rental.unanswered == 0) return forget_rental(state, std::string(record.id), "refused", now);
  // An earlier try may have made the machine all the same.
  give_back(state, rental, "it was refused: " + cause.summary, now);
}

void on_attached(State& /*state*/, RentalState& rental, const Answer& answer, Time now) {
  if (rental.record.stage != Stage::booting) return;
  rental.attached = answer.kind == Answer::Kind::done;
  rental.calls.error = Cause::of(answer);
  rental.calls.next = now + std::chrono::seconds(2);
}

void on_removed(State& state, RentalState& rental, const Errand& errand, const Answer& answer, Time now) {
  const bool done = answer.kind == Answer::Kind::done;
  const Cause cause = Cause::of(answer);
  if (std::exchange(rental.calls.error, cause) != cause && !done) {
    log_rental(state, rental.record, "machine.failed", "it could not be deleted: " + cause.summary, now);
    log_detail(state, rental.record.node, cause, now);
  }
  rental.calls.wait(now);
  if (!done) return;
  rental.deleted_at = now;
  // A joined agent is not enough: a backend that has not listed the machine may not have found it to delete.
  rental.deleted_knowingly = !errand.rental.cloud_id.empty();
  state.cloud.surveys[errand.backend].quiet = 0;
  state.cloud.surveys[errand.backend].hurried = true;
}

Hardware on_joined(State& state, RentalState& rental, const Hardware& found, Time now) {
  Rental& record = rental.record;
  const Offer& offer = record.lease.offer;
  if (record.stage != Stage::joined) {
    record.made = true;
    record.joined_at = now;
    set_stage(state, rental, Stage::joined, now);
    state.cloud.market.learn(offer, found, now);
    state.cloud.market.forgive(offer);
  } else if (std::ssize(found.gpus) >= offer.machine.gpus) {
    // The machine's driver may have come late, and then its type was wrongly remembered as one without GPUs.
    state.cloud.market.learn(offer, found, now);
  }
  Hardware hardware = autoscaler::leased(found, state.cloud.fleets.at(record.fleet).spec, record.lease);
  if (std::ssize(found.gpus) < offer.machine.gpus) {
    hardware.problems.push_back(fmt::format("it was sold with {}, and its agent finds {}{}",
                                            counted(offer.machine.gpus, "GPU"), found.gpus.size(),
                                            record.lease.image ? "; see the backend's runtime_class" : ""));
  }
  return hardware;
}

}  // namespace inspan::control
