// Adoption, which binds new cells around the jobs that their project already runs. Otherwise the project would have
// both the cells and those jobs' GPUs, and another project could go short until the jobs ended.
#include <algorithm>

#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {
namespace {

// What cells that can stand in for each other have in common.
struct CellType {
  ProjectId project_id;
  NodeClassId node_class;
  int level = 0;  // The level in the node class's topology.

  friend auto operator<=>(const CellType&, const CellType&) = default;
};

// A block that one project's jobs have to themselves, but for preemptible work.
struct AdoptableBlock {
  CellType type;
  NodeId host;
  int block = 0;
  std::vector<RunId> runs;
  std::int64_t fill = 0;  // How full those jobs make the block, in thousandths.
};

std::optional<AdoptableBlock> adoptable_at(const Scheduler& scheduler, ProjectId project_id, const Node& host,
                                           int block) {
  const GpuBlock& own = host.kind->topology.blocks[block];
  const Use cell = host.kind->cell_at(block);
  AdoptableBlock adoptable{{project_id, host.node_class, own.level}, host.id, block};
  Load taken;
  for (const Allocation& allocation : host.allocations) {
    if ((allocation.use.gpus() & own.gpus) == 0) continue;
    const RunEntry& run_entry = scheduler.runs().at(allocation.run);
    Load with = taken;
    with += allocation.use.load();
    const bool belongs =
        scheduler.projects().owner(allocation.owner).project_id == project_id && allocation.phase == Phase::running &&
        !allocation.in_cell && (allocation.use.gpus() & ~own.gpus) == 0 &&
        allocation.use.load().gpus == run_entry.jobs[allocation.job].load.gpus && with.cpus <= cell.cpus &&
        with.memory <= cell.memory && (run_entry.jobs.size() == 1 || own.level == host.kind->topology.top());
    if (!belongs && !allocation.is_evictable()) return std::nullopt;
    if (!belongs) continue;
    taken = with;
    adoptable.runs.push_back(allocation.run);
  }
  adoptable.fill = taken.gpus.value / std::ssize(cell.devices);
  return adoptable.runs.empty() ? std::nullopt : std::optional(adoptable);
}

// Returns the blocks that the members could adopt, the fullest first, and among equals the largest.
std::vector<AdoptableBlock> adoptables_for(const Scheduler& scheduler,
                                           const std::map<CellType, std::vector<MemberId>>& members) {
  std::vector<AdoptableBlock> adoptables;
  for (const auto& [key, unused] : members) {
    const auto [project_id, node_class, level] = key;
    for (const NodeId id : scheduler.node_index().node_classes()[node_class].nodes) {
      const Node& host = scheduler.node_index().node(id);
      for (int block = 0; host.ready() && block < std::ssize(host.kind->topology.blocks); ++block) {
        if (host.kind->topology.blocks[block].level != level) continue;
        if (std::optional<AdoptableBlock> adoptable = adoptable_at(scheduler, project_id, host, block))
          adoptables.push_back(std::move(*adoptable));
      }
    }
  }
  std::ranges::stable_sort(adoptables, {}, [](const AdoptableBlock& adoptable) {
    return std::pair(-adoptable.fill, -adoptable.type.level);
  });
  return adoptables;
}

GpuMask unbound_gpus(const Node& host) {
  const GpuTopology& topology = host.kind->topology;
  GpuMask gpus = topology.blocks.front().gpus;
  for (const int block : host.bound) gpus &= ~topology.blocks[block].gpus;
  return gpus;
}

// A node class's supply and debt as they will be once opportunistic work has ended. A cell in use may stay where it is
// for ever, so it must leave the other cells a place then too.
struct FutureSupply {
  CellSupply supply;
  CellDebt debt;

  FutureSupply(const Scheduler& scheduler, NodeClassId node_class) {
    for (const NodeId id : scheduler.node_index().node_classes()[node_class].nodes) {
      const Node& host = scheduler.node_index().node(id);
      if (host.health != Health::unschedulable) add_cells(host, unbound_gpus(host), 1);
    }
    for (const CellId id : scheduler.cells().by_node_class.at(node_class)) {
      const Cell& cell = scheduler.cells().all.at(id);
      add_debt(debt, cell.record.shape, cell.level, unbound_in(cell), cell.rack, 1);
    }
  }

  static int unbound_in(const Cell& cell) {
    return static_cast<int>(std::ranges::count_if(cell.members, [](const CellMember& member) { return !member.host; }));
  }

  void add_cells(const Node& host, GpuMask gpus, int sign) {
    add_free_cells(supply, host.kind->topology, host.rack, host.kind->topology.count_free(gpus, kMaxGpusPerNode), sign);
  }

  std::optional<FutureSupply> after_binding(const Cell& cell, const Node& host, int block) const {
    FutureSupply next = *this;
    next.add_cells(host, unbound_gpus(host), -1);
    next.add_cells(host, unbound_gpus(host) & ~host.kind->topology.blocks[block].gpus, 1);
    add_debt(next.debt, cell.record.shape, cell.level, unbound_in(cell), cell.rack, -1);
    add_debt(next.debt, cell.record.shape, cell.level, unbound_in(cell) - 1, host.rack, 1);
    return covers(host.kind->topology, next.supply, next.debt) ? std::optional(std::move(next)) : std::nullopt;
  }
};

CellBinding binding_of(MemberId id, const Node& host, int block, const Use& use) {
  const GpuTopology& topology = host.kind->topology;
  CellBinding binding{id.cell.value(), id.member, topology.blocks[block].first};
  for (const DeviceUse& device : use.devices) {
    const auto place = std::ranges::find(topology.order, device.position) - topology.order.begin();
    binding.gpus.push_back(static_cast<int>(place) - binding.first);
  }
  return binding;
}

}  // namespace

void Scheduler::adopt_running(const std::vector<CellId>& new_cells, Time now) {
  constexpr std::size_t kMaxMembersTried = 16;  // Members of one type differ only in their racks.
  std::map<CellType, std::vector<MemberId>> members;
  for (const CellId id : new_cells) {
    const Cell& cell = cells_.all.at(id);
    for (int member = 0; member < std::ssize(cell.members); ++member)
      members[{cell.project_id, cell.node_class, cell.level}].push_back({id, member});
  }
  std::map<NodeClassId, FutureSupply> future_supplies;
  for (const AdoptableBlock& adoptable : adoptables_for(*this, members)) {
    const Node& host = node_index().node(adoptable.host);
    std::vector<MemberId>& left = members.at(adoptable.type);
    if (left.empty() || (host.kind->topology.blocks[adoptable.block].gpus & ~unbound_gpus(host)) != 0) continue;
    FutureSupply& future_supply = future_supplies.try_emplace(host.node_class, *this, host.node_class).first->second;
    for (const RunId run : adoptable.runs) cluster_.set_in_cell(host.id, run, true, now);
    std::optional<FutureSupply> next;
    const std::span tried(left.data(), std::min(left.size(), kMaxMembersTried));
    const auto chosen = std::ranges::find_if(tried, [&](MemberId id) {
      if (host.bindable.can_fit(host.kind->cell_at(adoptable.block)) &&
          cells_.may_bind(cluster_, id, host, adoptable.block))
        next = future_supply.after_binding(cells_.all.at(id.cell), host, adoptable.block);
      return next.has_value();
    });
    if (!next) {
      for (const RunId run : adoptable.runs) cluster_.set_in_cell(host.id, run, false, now);
      continue;
    }
    future_supply = std::move(*next);
    cells_.bind(cluster_, *chosen, host.id, adoptable.block);
    cluster_.drop_reservations_on(host.id);
    for (const RunId run : adoptable.runs) {
      const Allocation& allocation = *host.allocation(run);
      const CellBinding binding = binding_of(*chosen, host, adoptable.block, allocation.use);
      allocate_in_cell(runs_.at(run), allocation, binding, now);
      decisions_.push_back({.kind = Decision::Kind::rebind, .run = run, .job = allocation.job, .binding = binding});
    }
    left.erase(left.begin() + (chosen - tried.begin()));
  }
}

}  // namespace inspan::scheduler
