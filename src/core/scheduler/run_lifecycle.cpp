// A run's way through the scheduler: it is queued, admitted, started, perhaps evicted, and released.
#include <algorithm>
#include <utility>

#include "core/scheduler/guarantees/cell_binding.h"
#include "core/scheduler/placement/grants.h"
#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {

// Puts the run in its project's queue too, if the cells could ever hold it. A cluster of the project's own would refuse
// any other run, so such a run must not shape the packing score there.
void Scheduler::queue_for_cells(Stay& stay) {
  if (stay.in_cells || cells_for(*stay.request) == nullptr) return;
  Pool& pool = cells_.estates.at(teams_.owner(stay.owner).team).pool;
  stay.in_cells = pool.can_hold(stay.request->demand);
  if (stay.in_cells) pool.enqueue(*stay.request, stay.owner);
}

void Scheduler::queue(Stay& stay) {
  stay.phase = Phase::waiting;
  queue_for_cells(stay);
  cluster_.enqueue(*stay.request, stay.owner);
}

void Scheduler::unqueue(Stay& stay) {
  if (std::exchange(stay.in_cells, false))
    cells_.estates.at(teams_.owner(stay.owner).team).pool.dequeue(*stay.request, stay.owner);
  cluster_.dequeue(*stay.request, stay.owner);
}

void Scheduler::wake_limited(int team) {
  cluster_.wake_limited(teams_, team);
  if (const auto estate = cells_.estates.find(team); estate != cells_.estates.end())
    estate->second.pool.wake_limited(teams_, team);
}

// Admits the next run that fits in the project's cells, and binds those cells to hardware. Returns whether there was
// such a run.
bool Scheduler::admit_guaranteed(int team, Time now) {
  Pool& pool = cells_.estates.at(team).pool;
  std::vector<Seated> seats;
  const auto proposal = next_proposal(pool, teams_, now, [&](const Proposal& offered) -> std::optional<NodeId> {
    auto seated = seat(cells_, cluster_, team, *stays_.at(offered.run).request->demand, offered.spots, now);
    if (!seated) return seated.error();
    seats = std::move(*seated);
    return std::nullopt;
  });
  if (!proposal) return false;
  Stay& stay = stays_.at(proposal->run);
  const Demand& demand = *stay.request->demand;
  Spots spots;
  std::vector<Placement> placements;
  for (int job = 0; job < std::ssize(seats); ++job) {
    const Spot& spot = spots.emplace_back(std::move(seats[job].spot));
    const Node& host = books().node(spot.node);
    placements.push_back(
        {host.name, grant_of(demand, demand.part_of(job), spot.use, host, pool.books.node(proposal->spots[job].node)),
         std::move(seats[job].seat)});
    cluster_.drop_holds_on(host.id);
  }
  admit(stay, spots, std::move(placements), now);
  return true;
}

// Gives a run as many GPUs as its range allows, if it is on a machine that was rented for it alone.
void Scheduler::widen(const Stay& stay, Spot& spot) const {
  const Node& host = books().node(spot.node);
  const Demand& demand = *stay.request->demand;
  const Part& part = demand.parts.front();
  const bool is_own = host.kind->is_rented() && host.hardware->lease->sole_run == stay.request->run;
  if (!is_own || !host.tenants.empty() || demand.nodes() > 1 || !part.resources.gpu || part.share() != nullptr) return;
  const GpuMask suited = *suited_gpus(demand, part, *host.kind);
  const std::optional<Load> headroom = teams_.headroom(stay.owner);
  for (int count = std::min(std::popcount(suited), part.resources.gpu->count.max.value_or(INT32_MAX));
       count > std::ssize(spot.use.devices); --count) {
    const auto use = fit({demand, part, count, &cluster_.mix}, host, host.free, suited);
    if (use && (!headroom || use->load().within(*headroom))) spot.use = *use;
  }
}

// Admits the next run that fits in the cluster, outside any cell. Returns whether there was such a run.
bool Scheduler::admit_open(Time now) {
  auto proposal = next_proposal(cluster_, teams_, now, nullptr);
  if (!proposal) return false;
  Stay& stay = stays_.at(proposal->run);
  const Demand& demand = *stay.request->demand;
  widen(stay, proposal->spots.front());
  std::vector<Placement> placements;
  for (int job = 0; job < std::ssize(proposal->spots); ++job) {
    const Spot& spot = proposal->spots[job];
    const Node& host = books().node(spot.node);
    placements.push_back({host.name, grant_of(demand, demand.part_of(job), spot.use, host, host)});
  }
  admit(stay, proposal->spots, std::move(placements), now);
  return true;
}

void Scheduler::hold(Stay& stay, Time since) {
  const std::optional<Duration>& limit = stay.request->demand->max_duration;
  stay.load.runs = 1;
  stay.ends = limit ? since + *limit : Time::max();
  teams_.hold(stay.owner, {.runs = 1});
  teams_.set_end(stay.owner, stay.request->run, Time::max(), stay.ends, stay.load);
}

// Allocates the run's room and evicts its victims. The run starts if the room is free, and is nominated otherwise.
void Scheduler::admit(Stay& stay, const Spots& spots, std::vector<Placement> placements, Time now) {
  const RunId run = stay.request->run;
  const auto fits_now = [&](int job) {
    const Node& host = books().node(spots[job].node);
    return spots[job].displaced.empty() && host.free.holds(spots[job].use) &&
           !busy_port(stay.request->demand->part_of(job), host);
  };
  bool at_once = true;
  for (int job = 0; job < std::ssize(spots); ++job) at_once &= fits_now(job);
  unqueue(stay);
  stay.phase = at_once ? Phase::running : Phase::claimed;
  stay.load = load_of(spots);
  stay.jobs.assign(spots.size(), {});
  hold(stay, now);
  for (int job = 0; job < std::ssize(spots); ++job)
    book(stay, job, spots[job].node, spots[job].use, placements[job], now, now);
  if (at_once) return decisions_.push_back({Decision::Kind::start, run, std::move(placements)});

  std::set<RunId> victims;
  for (const Spot& spot : spots) victims.insert(spot.displaced.begin(), spot.displaced.end());
  for (const RunId victim : victims) evict(stays_.at(victim), run, now);
  stay.claimed = std::move(placements);
  if (is_clear(stay)) return start(stay);
  claims_.insert(run);
  decisions_.push_back({Decision::Kind::claim, run, stay.claimed});
}

void Scheduler::book(Stay& stay, int job, NodeId host, Use use, const Placement& placement, Time since, Time now) {
  const Request& request = *stay.request;
  Stay::Job& own = stay.jobs[job] = {
      host,
      std::nullopt,
      {placement.grant.gpus(), use.cpus, use.memory, 0, placement.grant.price.value_or(Microdollars{})}};
  teams_.hold(stay.owner, own.load);
  Tenant tenant{.run = request.run,
                .job = job,
                .use = std::move(use),
                .ports = {placement.grant.ports.begin(), placement.grant.ports.end()},
                .owner = stay.owner,
                .priority = request.priority,
                .preemptible = request.demand->preemptible,
                .phase = stay.phase,
                .weight = stay.load.weight(),
                .charge = own.load.weight(),
                .since = since,
                .ends = stay.ends};
  if (placement.seat) book_in_cell(stay, tenant, *placement.seat, now);
  tenant.seated = placement.seat.has_value();
  cluster_.book(host, std::move(tenant), now);
}

// Allocates the job in its cell. It counts as running there from now on, whoever has yet to leave the hardware.
void Scheduler::book_in_cell(Stay& stay, Tenant tenant, const Seat& seat, Time now) {
  const MemberId id{seat.cell, seat.member};
  stay.jobs[tenant.job].member = id;
  tenant.phase = Phase::running;
  tenant.seated = false;
  tenant.ports.resize(std::min(tenant.ports.size(), stay.request->demand->part_of(tenant.job).ports.size()));
  for (std::size_t at = 0; at < seat.gpus.size(); ++at) tenant.use.devices[at].position = seat.gpus[at];
  cells_.estates.at(teams_.owner(stay.owner).team).pool.book(cells_.member(id).self, std::move(tenant), now);
}

// Takes the job out of its cell. If it is still on its node, it carries on as opportunistic work.
void Scheduler::unseat(Stay& stay, int job, Time now) {
  Stay::Job& own = stay.jobs[job];
  const MemberId id = *std::exchange(own.member, std::nullopt);
  cells_.estates.at(teams_.owner(stay.owner).team).pool.release(cells_.member(id).self, stay.request->run, now);
  if (own.node) {
    cluster_.set_seated(*own.node, stay.request->run, false, now);
    cells_.wake_troubled(own.node);
    if (!stay.claimed.empty()) stay.claimed[job].seat.reset();
    decisions_.push_back({.kind = Decision::Kind::reseat, .run = stay.request->run, .job = job});
  }
  if (cells_.own_node(id).tenants.empty()) cells_.unbind(cluster_, id);
}

void Scheduler::release_job(Stay& stay, int job, Time now) {
  Stay::Job& own = stay.jobs.at(job);
  const NodeId host = *std::exchange(own.node, std::nullopt);
  cluster_.release(host, stay.request->run, now);
  if (own.member) unseat(stay, job, now);
  teams_.let_go(stay.owner, own.load);
  if (std::ranges::none_of(stay.jobs, [](const Stay::Job& each) { return each.node.has_value(); })) {
    teams_.let_go(stay.owner, {.runs = 1});
    teams_.set_end(stay.owner, stay.request->run, stay.ends, Time::max(), {});
  }
  wake_limited(teams_.owner(stay.owner).team);
  cells_.wake_troubled(host);
  // The job may have obstructed a cell, so mark the node class for reconciliation even if no cell has come free.
  if (const int shelf = books().node(host).shelf; cells_.ailing.contains(shelf)) cluster_.books.debt_of(shelf);
  claims_due_ = true;
}

void Scheduler::set_phase(Stay& stay, Phase phase) {
  stay.phase = phase;
  for (const Stay::Job& job : stay.jobs) {
    if (job.node) cluster_.books.amend(*job.node, stay.request->run, [phase](Tenant& tenant) { tenant.phase = phase; });
  }
}

void Scheduler::evict(Stay& stay, RunId other, Time now) {
  if (stay.phase == Phase::claimed) return unclaim(stay, now);
  invariant(stay.phase == Phase::running, "a run is evicted once");
  for (int job = 0; job < std::ssize(stay.jobs); ++job) {
    if (stay.jobs[job].member) unseat(stay, job, now);
    if (!stay.jobs[job].node) continue;
    ++cluster_.leaving;
    // A run that outranks others may now find room without evicting them.
    cluster_.books.mark_freed(*stay.jobs[job].node);
  }
  set_phase(stay, Phase::leaving);
  decisions_.push_back({.kind = Decision::Kind::evict, .run = stay.request->run, .other = other});
}

void Scheduler::drop_claim(Stay& stay, Time now) {
  for (int job = 0; job < std::ssize(stay.jobs); ++job) release_job(stay, job, now);
  stay.jobs.clear();
  stay.claimed.clear();
  claims_.erase(stay.request->run);
}

void Scheduler::unclaim(Stay& stay, Time now) {
  drop_claim(stay, now);
  queue(stay);
  decisions_.push_back({Decision::Kind::unclaim, stay.request->run});
}

// Returns whether a nominated run's nodes are ready, with its room and ports free. Other nominations do not count,
// since once every victim is gone there is room for them all.
bool Scheduler::is_clear(const Stay& stay) const {
  return std::ranges::all_of(stay.jobs, [&](const Stay::Job& job) {
    const Node& host = books().node(*job.node);
    const Tenant& own = *host.tenant(stay.request->run);
    Room room = host.free;
    for (const Tenant& tenant : host.tenants) {
      if (tenant.phase == Phase::claimed) {
        room += tenant.use;
      } else if (std::ranges::find_first_of(tenant.ports, own.ports) != tenant.ports.end()) {
        return false;
      }
    }
    return host.open() && room.holds(own.use);
  });
}

void Scheduler::start(Stay& stay) {
  set_phase(stay, Phase::running);
  claims_.erase(stay.request->run);
  decisions_.push_back({Decision::Kind::start, stay.request->run, std::exchange(stay.claimed, {})});
}

}  // namespace inspan::scheduler
