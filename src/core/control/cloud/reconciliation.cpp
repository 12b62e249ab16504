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
constexpr Duration kLongestGap = 2min;
constexpr int kMaxFailedListings = 3;

bool is_connected(const State& state, const Rental& rental) {
  return rental.stage == Stage::joined && state.nodes.at(rental.node).connected;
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
void count_disappearance(State& state, RentalState& rental, const Cause& cause, Time now) {
  if (rental.record.stage == Stage::joined) {
    const NodeState& node = state.nodes.at(rental.record.node);
    const Run* suspect = run_started_on(state, node);
    if (node.reclaimed || (suspect != nullptr && rental.record.lease.offer.spot)) return;
    if (suspect != nullptr) suspect_run(state, rental, *suspect, cause.summary);
  }
  count_waste(state, rental, cause, now);
}

void on_plight(State& state, RentalState& rental, const Sighting& seen, Time now) {
  const Rental& record = rental.record;
  const Cause cause = Cause::of(seen);
  if (record.stage == Stage::booting && record.volume_ids.empty()) rental.calls.error = cause;
  if (record.spared && seen.plight == Sighting::Plight::ended) give_back(state, rental, cause.summary, now);
  if (seen.plight == Sighting::Plight::none || record.stage == Stage::deleting) return;
  if (seen.plight == Sighting::Plight::bad_image) {
    // This message is about the run's own image, so its project may read it.
    fail_awaiting(state, record.node, cause.detail, now);
  } else if (seen.plight == Sighting::Plight::ended) {
    count_disappearance(state, rental, cause, now);
  } else if (record.stage != Stage::joined) {
    note_failure(state, record, record.lease.offer, cause, now);
  }
  give_back(state, rental, cause.summary, now);
}

void on_seen(State& state, RentalState& rental, const Sighting& seen, const Errand& errand, Time now) {
  Rental& record = rental.record;
  if (!record.made || (!seen.address.empty() && seen.address != record.address))
    state.cloud.changed_rentals.insert(record.id);
  if (!seen.address.empty()) record.address = seen.address;
  if (record.stage == Stage::requested && rental.token_revoked) {
    const Cause cause = rental.calls.error.after("it exists, though each try to create it failed: ");
    count_waste(state, rental, cause, now);
    give_back(state, rental, cause.summary, now);
  }
  if (record.stage == Stage::requested) on_created(state, rental, {.cloud_id = seen.cloud_id, .zone = seen.zone}, now);
  if (record.cloud_id.empty()) record.cloud_id = seen.cloud_id;
  record.made = true;
  on_plight(state, rental, seen, now);
  // The machine is still listed after its deletion, so it is deleted again.
  if (!rental.deleted_at || *rental.deleted_at > errand.at) return;
  rental.deleted_at.reset();
  state.cloud.review_by(now);
}

// Returns whether a listing from that time can lack the machine although it exists.
bool may_be_unlisted(const State& state, const RentalState& rental, Time listed_at) {
  if (rental.deleted_knowingly && rental.deleted_at && *rental.deleted_at <= listed_at) return false;
  // An earlier server may have set `doubt_until` by a clock that has since been stepped, so this server also waits out
  // the listing lag by its own clock.
  const bool is_unconfirmed = rental.record.stage == Stage::booting || (rental.inherited && !rental.record.made);
  return listed_at < rental.record.doubt_until ||
         (is_unconfirmed && listed_at < rental.stage_since + traits_of(state, rental.record)->listing_lag);
}

void on_missing(State& state, RentalState& rental, const Errand& errand, Time now) {
  const Rental& record = rental.record;
  if (rental.calls.under_way || is_connected(state, record) || may_be_unlisted(state, rental, errand.at)) return;
  if (record.stage == Stage::requested && rental.unanswered == 0) return;
  const std::string backend = record.lease.offer.backend;
  if (record.stage == Stage::requested) {
    note_failure(state, record, record.lease.offer,
                 rental.calls.error.empty() ? Cause{"it never came"} : rental.calls.error, now);
  } else if (record.stage != Stage::deleting) {
    count_disappearance(
        state, rental,
        {record.stage == Stage::booting ? "it was gone before it joined" : "it was gone soon after it joined"}, now);
  } else if (rental.deleted_at && record.made) {
    state.cloud.tombstones[record.id] = now + traits_of(state, record)->listing_lag;
  }
  forget_rental(state, std::string(record.id),
                record.stage == Stage::deleting ? backend + " confirms that it is gone" : backend + " no longer has it",
                now);
}

// Makes a record for a listed machine that has none, in order to delete it. With `spares`, as after a restore, the
// deletion waits for an administrator: the machine may have jobs, which nothing can tell, since its agent's token is
// not in the store.
void adopt(State& state, const Sighting& seen, const std::string& backend, bool spares, Time now) {
  // One listing may lag behind another. If the machine does exist, a later one shows it.
  if (const auto tombstone = state.cloud.tombstones.find(seen.id); tombstone != state.cloud.tombstones.end()) {
    std::optional<Time>& recheck_at = state.cloud.surveys[backend].recheck_at;
    recheck_at = std::min(recheck_at.value_or(Time::max()), tombstone->second);
    return;
  }
  RentalState& rental = state.cloud.rentals[seen.id];
  rental.record = {.id = seen.id,
                   .node = seen.id,
                   .lease = {{.backend = backend, .region = seen.region, .zone = seen.zone}},
                   .stage = Stage::booting,
                   .requested_at = now,
                   .doubt_until = now,
                   .made = true,
                   .cloud_id = seen.cloud_id};
  if (!spares) return give_back(state, rental, "it has this cluster's tag, and no record", now);
  rental.record.stage = Stage::deleting;
  rental.record.spared = true;
  rental.record.reason = "it was rented after the backup, and waits for an administrator";
  rental.stage_since = now;
  state.cloud.changed_rentals.insert(seen.id);
  state.cloud.review_by(now);
}

}  // namespace

void tend_surveys(State& state, Time now) {
  std::map<std::string, std::set<std::string>> regions;
  std::set<std::string> restless;
  state.cloud.survey_at.reset();
  for (const auto& [id, rental] : state.cloud.rentals) {
    const Offer& offer = rental.record.lease.offer;
    regions[offer.backend].insert(offer.region);
    if (!is_connected(state, rental.record)) restless.insert(offer.backend);
  }
  for (const auto& [backend, seller] : state.cloud.market.sellers()) {
    Survey& survey = state.cloud.surveys[backend];
    if (!restless.contains(backend)) survey.quiet = 0;
    Duration every = state.settings.sweep_every;
    if (restless.contains(backend)) every = std::min<Duration>(1s * (1 + survey.quiet / 2), 15s);
    const Time usual = std::min(survey.last + every, survey.recheck_at.value_or(Time::max()));
    const Time due = std::max(survey.hurried ? now : usual, survey.calls.next);
    if (survey.calls.under_way) continue;
    if (due > now) {
      state.cloud.survey_at = std::min(state.cloud.survey_at.value_or(due), due);
      continue;
    }
    survey.calls.under_way = true;
    survey.hurried = false;
    survey.last = now;
    survey.recheck_at.reset();
    ++survey.quiet;
    state.cloud.errands.push_back({.kind = Errand::Kind::list,
                                   .backend = backend,
                                   .at = now,
                                   .regions = {regions[backend].begin(), regions[backend].end()}});
  }
}

bool has_been_reachable(const State& state, const Offer& offer, Duration length, Time now) {
  const auto found = state.cloud.surveys.find(offer.backend);
  if (found == state.cloud.surveys.end()) return false;
  const Survey& survey = found->second;
  return survey.calls.error.empty() && !survey.unlisted.contains(offer.region) &&
         now - survey.answered_at <= kLongestGap && now - survey.answering_since >= length;
}

void on_listed(State& state, const Errand& errand, const Answer& answer, Time now) {
  Survey& survey = state.cloud.surveys[errand.backend];
  Calls& calls = survey.calls;
  calls.under_way = false;
  state.cloud.survey_at = now;
  // The listing was requested before the clock jumped back, so its time would make it seem newer than it is.
  if (errand.at - now >= WallClock::kSmallestJump) return;
  if (answer.kind != Answer::Kind::done) {
    calls.error = Cause::of(answer);
    survey.hurried = true;
    return calls.wait(now);
  }
  if (calls.failures >= kMaxFailedListings || errand.at - survey.answered_at > kLongestGap)
    survey.answering_since = now;
  survey.answered_at = now;
  survey.unlisted = answer.unlisted;
  calls = {};
  std::erase_if(state.cloud.tombstones, [&](const auto& entry) { return entry.second <= errand.at; });
  std::set<std::string> seen;
  for (const Sighting& each : answer.machines) {
    // Whatever a backend lists, only what has the tag is ours.
    if (!each.id.starts_with(tag_of(state.settings.cluster) + "-") || !seen.insert(each.id).second) continue;
    const auto rental = state.cloud.rentals.find(each.id);
    if (rental == state.cloud.rentals.end()) {
      adopt(state, each, errand.backend, state.is_paused() || survey.follows_restore, now);
    } else if (!state.is_paused()) {
      on_seen(state, rental->second, each, errand, now);
    }
  }
  survey.follows_restore &= !answer.unlisted.empty();
  for (auto next = state.cloud.rentals.begin(); !state.is_paused() && next != state.cloud.rentals.end();) {
    RentalState& rental = (next++)->second;
    const Offer& offer = rental.record.lease.offer;
    if (offer.backend == errand.backend && !seen.contains(rental.record.id) &&
        std::ranges::count(errand.regions, offer.region) > 0 && !answer.unlisted.contains(offer.region))
      on_missing(state, rental, errand, now);
  }
}

}  // namespace inspan::control
