// The properties of guarantees, judged from the placements that the scheduler has given out.
#include <algorithm>

#include "unit/ids.h"
#include "unit/scheduler/world.h"

namespace inspan::testing {
namespace {

using scheduler::GpuMask;

GpuMask stretch(int first, int size) {
  return ((GpuMask{1} << size) - 1) << first;
}

GpuMask gpus_of(const Grant& grant) {
  GpuMask gpus = 0;
  for (const DeviceGrant& device : grant.devices) gpus |= stretch(device.index, 1);
  return gpus;
}

const Guarantee& shape_of(const World& world, std::int64_t cell) {
  return world.scheduler.cells().all.at(scheduler::CellId(cell)).record.shape;
}

// Tries every way to bind the cells that are not bound.
struct Binding {
  struct Left {
    GpuMask taken = 0;
    Millicores cpus;
    Bytes memory;
  };

  const World& world;
  std::map<std::string, Left> nodes;
  std::map<std::int64_t, std::string> racks;  // of rack cells that have a node
  std::vector<std::int64_t> unbound;          // a cell for each of its nodes that is

  static Left cell_at(int first, int size) { return {stretch(first, size), kCore * 8 * size, gigabytes(32 * size)}; }

  void take(const std::string& node, const Left& part, int sign) {
    Left& left = nodes.at(node);
    left = {sign > 0 ? left.taken | part.taken : left.taken & ~part.taken, left.cpus - part.cpus * sign,
            left.memory - part.memory * sign};
  }

  bool from(std::size_t next) {
    if (next == unbound.size()) return true;
    const std::int64_t cell = unbound[next];
    const Guarantee& shape = shape_of(world, cell);
    const std::string rack = racks[cell];
    for (const auto& [name, host] : world.hosts) {
      if (host.model->name != shape.gpu.names.front() || (!rack.empty() && rack != host.rack)) continue;
      for (const auto& [first, size] : host.model->cells) {
        const Left part = cell_at(first, size);
        const Left& left = nodes.at(name);
        if (size != shape.gpu.count.min || (left.taken & part.taken) != 0 || left.cpus < part.cpus ||
            left.memory < part.memory)
          continue;
        take(name, part, 1);
        if (shape.within == Locality::rack) racks[cell] = host.rack;
        if (from(next + 1)) return true;
        racks[cell] = rack;
        take(name, part, -1);
      }
    }
    return false;
  }
};

struct Sums {
  Millicores cpus;
  Bytes memory;
  std::map<int, std::pair<Bytes, MilliGpus>> gpus;

  void add(const Grant& grant) {
    cpus += grant.cpus;
    memory += grant.memory;
    for (const DeviceGrant& device : grant.devices) {
      gpus[device.index].first += device.memory;
      gpus[device.index].second += device.compute;
    }
  }

  bool within(const Model& model) const {
    return cpus <= kCore * 8 * model.gpus && memory <= gigabytes(32 * model.gpus) &&
           std::ranges::all_of(gpus, [](const auto& gpu) {
             return gpu.second.first <= gigabytes(40) && gpu.second.second <= kWholeGpu;
           });
  }
};

void expect_whole_and_close(const World& world, const Site::Known& run) {
  const scheduler::Demand& demand = *run.request.demand;
  std::set<std::string> nodes;
  std::set<std::string> racks;
  for (const Placement& placement : run.placements) {
    const World::Host& host = world.hosts.at(placement.node);
    nodes.insert(placement.node);
    racks.insert(host.rack);
    std::set<int> groups;
    for (const DeviceGrant& device : placement.grant.devices) groups.insert(device.index / host.model->linked);
    EXPECT_TRUE(demand.within != Locality::link || groups.size() <= 1) << run.request.name;
    EXPECT_GE(std::ssize(placement.grant.devices), demand.parts.front().least_gpus());
  }
  EXPECT_EQ(std::ssize(nodes), demand.nodes());
  EXPECT_TRUE(demand.within != Locality::rack || racks.size() == 1) << run.request.name;
}

}  // namespace

void expect_every_cell_bindable(const World& world) {
  Binding binding{world};
  for (const auto& [name, host] : world.hosts)
    binding.nodes[name] = {0, kCore * 8 * host.model->gpus, gigabytes(32 * host.model->gpus)};
  std::set<std::pair<std::int64_t, int>> bound;
  for (const auto& [id, run] : world.known) {
    for (const Placement& placement : run.placements) {
      const std::optional<CellBinding>& cell_binding = placement.seat;
      if (cell_binding && bound.emplace(cell_binding->cell, cell_binding->member).second) {
        binding.take(placement.node,
                     Binding::cell_at(cell_binding->first, *shape_of(world, cell_binding->cell).gpu.count.min), 1);
        if (shape_of(world, cell_binding->cell).within == Locality::rack)
          binding.racks[cell_binding->cell] = world.hosts.at(placement.node).rack;
      } else if (!cell_binding && !run.request.demand->preemptible) {
        binding.take(placement.node, {gpus_of(placement.grant), placement.grant.cpus, placement.grant.memory}, 1);
      }
    }
  }
  for (const auto& [name, left] : binding.nodes) EXPECT_TRUE(left.cpus.value >= 0 && left.memory.value >= 0) << name;
  for (const auto& [id, cell] : world.scheduler.cells().all) {
    for (int member = 0; member < cell.record.shape.nodes; ++member) {
      if (!bound.contains({id.value(), member})) binding.unbound.push_back(id.value());
    }
  }
  std::ranges::stable_sort(binding.unbound, {}, [&](std::int64_t cell) { return -shape_of(world, cell).gpus(); });
  EXPECT_TRUE(binding.from(0));
}

void expect_every_project_can_fill_its_cells(World& world) {
  Site copy{world.scheduler, world.now, world.known, world.last_run, false};
  std::map<std::string, std::set<std::pair<std::string, int>>> in_use;
  for (const auto& [id, run] : world.known) {
    if (run.phase == Phase::waiting) copy.scheduler.withdraw(id, copy.now);
    for (const Placement& placement : run.placements) {
      for (const DeviceGrant& device : placement.seat ? placement.grant.devices : std::vector<DeviceGrant>()) {
        in_use[run.request.project].emplace(placement.node, device.index);
      }
    }
  }
  std::vector<std::string> turns;
  for (const std::string& project : kGuaranteed) {
    const ProjectPolicy* policy = world.scheduler.policy_of(project);
    if (policy != nullptr) turns.insert(turns.end(), policy->guaranteed_gpus() - in_use[project].size(), project);
  }
  RunSpec one = gpus(1);
  one.resources.cpu = CpuRequest{.count = {Millicores{}, {}}};
  one.resources.memory = Range<Bytes>{Bytes{}, {}};
  // A nominated run that is displaced is back in the queue, and could take the GPU that the next turn counts on.
  copy.on_decision = [&](const Decision& decision) {
    if (decision.kind == Decision::Kind::cancel_nomination) copy.scheduler.withdraw(decision.run, copy.now);
  };
  while (!turns.empty()) {
    const auto turn = turns.begin() + world.random.below(static_cast<int>(turns.size()));
    ASSERT_TRUE(copy.is_guaranteed(copy.submit(*turn, one))) << *turn;
    turns.erase(turn);
  }
}

void expect_victim_agreed_and_was_outranked(const World& world, const Decision& eviction, bool cells_may_have_changed) {
  const Site::Known& victim = world.known.at(eviction.run);
  const scheduler::Request& theirs = victim.request;
  const scheduler::Request& preemptor = world.known.at(eviction.preemptor).request;
  EXPECT_TRUE(theirs.demand->preemptible);
  const auto rank = [&](const scheduler::Request& run) {
    return std::min(run.priority, world.scheduler.policy_of(run.project)->limits.max_priority);
  };
  const bool same_user = std::tie(theirs.project, theirs.user) == std::tie(preemptor.project, preemptor.user);
  const bool outranks = same_user ? preemptor.priority > theirs.priority : rank(preemptor) > rank(theirs);
  const bool is_owner = world.scheduler.runs().at(eviction.preemptor).jobs.front().member.has_value();
  EXPECT_TRUE(outranks || is_owner);
  if (victim.admitted_to_cells && !cells_may_have_changed) {
    EXPECT_TRUE(outranks && theirs.project == preemptor.project);
  }
}

void expect_nothing_given_twice(const World& world, bool cells_may_be_obstructed) {
  std::map<std::string, Sums> now;
  std::map<std::string, Sums> soon;
  std::map<std::tuple<std::int64_t, int, int>, std::pair<std::string, int>> places;  // by cell, member and its GPU
  std::map<std::pair<std::string, int>, std::pair<std::int64_t, int>> owners;        // by node and GPU
  std::map<std::int64_t, std::string> racks;
  std::map<std::string, GpuMask> non_preemptible;
  for (const auto& [id, run] : world.known) {
    if (run.phase != Phase::waiting) expect_whole_and_close(world, run);
    for (const Placement& placement : run.placements) {
      if (run.phase != Phase::nominated) now[placement.node].add(placement.grant);
      if (run.phase != Phase::leaving) soon[placement.node].add(placement.grant);
      if (!placement.seat && !run.request.demand->preemptible)
        non_preemptible[placement.node] |= gpus_of(placement.grant);
      if (!placement.seat) continue;
      const CellBinding& cell_binding = *placement.seat;
      const Guarantee& shape = shape_of(world, cell_binding.cell);
      const int size = *shape.gpu.count.min;
      EXPECT_EQ(world.scheduler.projects()
                    .project(world.scheduler.cells().all.at(scheduler::CellId(cell_binding.cell)).project_id)
                    .policy.name,
                run.request.project);
      EXPECT_EQ(std::ranges::count(world.hosts.at(placement.node).model->cells, std::pair(cell_binding.first, size)),
                1);
      EXPECT_EQ(gpus_of(placement.grant) & ~stretch(cell_binding.first, size), 0);
      const auto expect_one = [](auto& map, const auto& key, const auto& value) {
        EXPECT_EQ(map.try_emplace(key, value).first->second, value);
      };
      expect_one(places, std::tuple(cell_binding.cell, cell_binding.member, -1),
                 std::pair(placement.node, cell_binding.first));
      for (std::size_t at = 0; at < cell_binding.gpus.size(); ++at) {
        expect_one(places, std::tuple(cell_binding.cell, cell_binding.member, cell_binding.gpus[at]),
                   std::pair(placement.node, placement.grant.devices[at].index));
      }
      for (int gpu = cell_binding.first; gpu < cell_binding.first + size; ++gpu)
        expect_one(owners, std::pair(placement.node, gpu), std::pair(cell_binding.cell, cell_binding.member));
      if (shape.within == Locality::rack) expect_one(racks, cell_binding.cell, world.hosts.at(placement.node).rack);
    }
  }
  for (const auto& [name, host] : world.hosts)
    EXPECT_TRUE(now[name].within(*host.model) && soon[name].within(*host.model)) << name;
  for (const auto& [gpu, owner] : owners)
    EXPECT_TRUE(cells_may_be_obstructed || (non_preemptible[gpu.first] & stretch(gpu.second, 1)) == 0);
}

// After a review, judging every run anew must find no more, unless a reservation has come to bind fewer runs as recent
// use has shifted.
void expect_nothing_missed(const World& world, int& found_by_review) {
  const Time then = std::max(world.scheduler.review_at().value_or(world.now), world.now);
  const auto may_lapse = [&](const scheduler::Pool& pool) {
    return std::ranges::any_of(pool.reservations, [&](const auto& reservation) {
      return !reservation.second.accumulating || reservation.second.review_at <= then;
    });
  };
  const auto& virtual_clusters = world.scheduler.cells().virtual_clusters;
  if (may_lapse(world.scheduler.cluster()) ||
      std::ranges::any_of(virtual_clusters, [&](const auto& each) { return may_lapse(each.second.pool); }))
    return;
  scheduler::Scheduler copy = world.scheduler;
  if (copy.next(then)) {
    ++found_by_review;
    return;
  }
  if (may_lapse(copy.cluster())) return;
  std::vector<ProjectPolicy> same;
  for (const auto& [name, project_id] : copy.projects().by_name())
    same.push_back(copy.projects().project(project_id).policy);
  ASSERT_TRUE(copy.set_projects(same, then));
  const std::optional<Decision> decision = copy.next(then);
  if (!decision) return;
  const RunId missed = decision->kind == Decision::Kind::evict ? decision->preemptor : decision->run;
  // The server refuses such a run. It can fit by luck, while cells are bound where other work is in their way.
  if (scheduler::why_never(world.scheduler, world.known.at(missed).request)) return;
  ADD_FAILURE() << "run " << missed << " could start; it is told: " << ::testing::PrintToString(world.why(missed));
}

void expect_all_given_back(World& world) {
  while (const std::optional<RunId> run = world.some_run()) world.end(*run);
  const scheduler::NodeIndex& node_index = world.scheduler.node_index();
  const scheduler::NodeIndex& untouched = world.scheduler.cluster().empty_index;
  for (const auto& [name, id] : node_index.by_name()) {
    const scheduler::Node& node = node_index.node(id);
    EXPECT_TRUE(node.allocations.empty() && node.bound.empty()) << name;
    EXPECT_EQ(std::tuple(node.free.cpus, node.free.memory, node.whole),
              std::tuple(node.hardware->cpus, node.hardware->memory, untouched.node(id).whole));
  }
  for (const scheduler::NodeClassId node_class : node_index.node_classes().ids()) {
    EXPECT_EQ(node_index.node_classes()[node_class].supply.cells, untouched.node_classes()[node_class].supply.cells);
    EXPECT_EQ(node_index.node_classes()[node_class].debt.cells, untouched.node_classes()[node_class].debt.cells);
  }
  for (const auto& [name, project_id] : world.scheduler.projects().by_name()) {
    EXPECT_EQ(world.scheduler.projects().project(project_id).held.runs, 0);
    EXPECT_THAT(world.shortfall(name), IsEmpty());
  }
}

}  // namespace inspan::testing
