// Adoption, which binds new cells around the jobs that their project already runs. Otherwise the project would have
// both the cells and those jobs' GPUs, and another project could go short until the jobs ended.
#include <algorithm>

#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {
namespace {

using Level = std::tuple<int, int, int>;  // A project, a node class, and a level of the class's topology.

// A block that one project's jobs have to themselves, but for preemptible work.
struct Nest {
  Level level;
  NodeId host = 0;
  int block = 0;
  std::vector<RunId> runs;
  std::int64_t fill = 0;  // How full those jobs make the block, in thousandths.
};

std::optional<Nest> nest_at(const Scheduler& scheduler, int team, const Node& host, int block) {
  const Block& own = host.kind->ladder.blocks[block];
  const Use cell = host.kind->cell_at(block);
  Nest nest{{team, host.shelf, own.level}, host.id, block};
  Load taken;
  for (const Tenant& tenant : host.tenants) {
    if ((tenant.use.gpus() & own.gpus) == 0) continue;
    const Stay& stay = scheduler.stays().at(tenant.run);
    Load with = taken;
    with += tenant.use.load();
    const bool belongs = scheduler.teams().owner(tenant.owner).team == team && tenant.phase == Phase::running &&
                         !tenant.seated && (tenant.use.gpus() & ~own.gpus) == 0 &&
                         tenant.use.load().gpus == stay.jobs[tenant.job].load.gpus && with.cpus <= cell.cpus &&
                         with.memory <= cell.memory && (stay.jobs.size() == 1 || own.level == host.kind->ladder.top());
    if (!belongs && !tenant.is_borrower()) return std::nullopt;
    if (!belongs) continue;
    taken = with;
    nest.runs.push_back(tenant.run);
  }
  nest.fill = taken.gpus.value / std::ssize(cell.devices);
  return nest.runs.empty() ? std::nullopt : std::optional(nest);
}

// Returns the blocks that the members could adopt, the fullest first, and among equals the largest.
std::vector<Nest> nests_for(const Scheduler& scheduler, const std::map<Level, std::vector<MemberId>>& members) {
  std::vector<Nest> nests;
  for (const auto& [key, unused] : members) {
    const auto [team, shelf, level] = key;
    for (const NodeId id : scheduler.books().shelves()[shelf].nodes) {
      const Node& host = scheduler.books().node(id);
      for (int block = 0; host.open() && block < std::ssize(host.kind->ladder.blocks); ++block) {
        if (host.kind->ladder.blocks[block].level != level) continue;
        if (std::optional<Nest> nest = nest_at(scheduler, team, host, block)) nests.push_back(std::move(*nest));
      }
    }
  }
  std::ranges::stable_sort(nests, {}, [](const Nest& nest) { return std::pair(-nest.fill, -std::get<2>(nest.level)); });
  return nests;
}

GpuMask unbound_gpus(const Node& host) {
  const Ladder& ladder = host.kind->ladder;
  GpuMask gpus = ladder.blocks.front().gpus;
  for (const int block : host.bound) gpus &= ~ladder.blocks[block].gpus;
  return gpus;
}

// A node class's supply and debt as they will be once opportunistic work has ended. A cell in use may stay where it is
// for ever, so it must leave the other cells a place then too.
struct Outlook {
  Stock stock;
  Debt debt;

  Outlook(const Scheduler& scheduler, int shelf) {
    for (const NodeId id : scheduler.books().shelves()[shelf].nodes) {
      const Node& host = scheduler.books().node(id);
      if (host.health != Health::gone) offer(host, unbound_gpus(host), 1);
    }
    for (const std::int64_t id : scheduler.cells().by_shelf.at(shelf)) {
      const Cell& cell = scheduler.cells().all.at(id);
      add_debt(debt, cell.record.shape, cell.level, unbound_in(cell), cell.rack, 1);
    }
  }

  static int unbound_in(const Cell& cell) {
    return static_cast<int>(std::ranges::count_if(cell.members, [](const Member& member) { return !member.host; }));
  }

  void offer(const Node& host, GpuMask gpus, int sign) {
    add_offer(stock, host.kind->ladder, host.rack, host.kind->ladder.count_free(gpus, kMostGpusOnNode), sign);
  }

  std::optional<Outlook> after_binding(const Cell& cell, const Node& host, int block) const {
    Outlook next = *this;
    next.offer(host, unbound_gpus(host), -1);
    next.offer(host, unbound_gpus(host) & ~host.kind->ladder.blocks[block].gpus, 1);
    add_debt(next.debt, cell.record.shape, cell.level, unbound_in(cell), cell.rack, -1);
    add_debt(next.debt, cell.record.shape, cell.level, unbound_in(cell) - 1, host.rack, 1);
    return covers(host.kind->ladder, next.stock, next.debt) ? std::optional(std::move(next)) : std::nullopt;
  }
};

Seat seat_of(MemberId id, const Node& host, int block, const Use& use) {
  const Ladder& ladder = host.kind->ladder;
  Seat seat{id.cell, id.member, ladder.blocks[block].first};
  for (const DeviceUse& device : use.devices) {
    const auto place = std::ranges::find(ladder.order, device.position) - ladder.order.begin();
    seat.gpus.push_back(static_cast<int>(place) - seat.first);
  }
  return seat;
}

}  // namespace

void Scheduler::adopt_running(const std::vector<std::int64_t>& new_cells, Time now) {
  constexpr std::size_t kMostMembersTried = 16;  // Members of one type differ only in their racks.
  std::map<Level, std::vector<MemberId>> members;
  for (const std::int64_t id : new_cells) {
    const Cell& cell = cells_.all.at(id);
    for (int member = 0; member < std::ssize(cell.members); ++member)
      members[{cell.team, cell.shelf, cell.level}].push_back({id, member});
  }
  std::map<int, Outlook> outlooks;
  for (const Nest& nest : nests_for(*this, members)) {
    const Node& host = books().node(nest.host);
    std::vector<MemberId>& left = members.at(nest.level);
    if (left.empty() || (host.kind->ladder.blocks[nest.block].gpus & ~unbound_gpus(host)) != 0) continue;
    Outlook& outlook = outlooks.try_emplace(host.shelf, *this, host.shelf).first->second;
    for (const RunId run : nest.runs) cluster_.set_seated(host.id, run, true, now);
    std::optional<Outlook> next;
    const std::span tried(left.data(), std::min(left.size(), kMostMembersTried));
    const auto chosen = std::ranges::find_if(tried, [&](MemberId id) {
      if (host.firm.holds(host.kind->cell_at(nest.block)) && cells_.may_bind(cluster_, id, host, nest.block))
        next = outlook.after_binding(cells_.all.at(id.cell), host, nest.block);
      return next.has_value();
    });
    if (!next) {
      for (const RunId run : nest.runs) cluster_.set_seated(host.id, run, false, now);
      continue;
    }
    outlook = std::move(*next);
    cells_.bind(cluster_, *chosen, host.id, nest.block);
    cluster_.drop_holds_on(host.id);
    for (const RunId run : nest.runs) {
      const Tenant& tenant = *host.tenant(run);
      const Seat seat = seat_of(*chosen, host, nest.block, tenant.use);
      book_in_cell(stays_.at(run), tenant, seat, now);
      decisions_.push_back({.kind = Decision::Kind::reseat, .run = run, .job = tenant.job, .seat = seat});
    }
    left.erase(left.begin() + (chosen - tried.begin()));
  }
}

}  // namespace inspan::scheduler
