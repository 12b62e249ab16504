#include "core/scheduler/explain/explain.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/scheduler/explain/fit_diagnosis.h"
#include "core/scheduler/explain/node_faults.h"
#include "core/scheduler/guarantees/shortfall.h"
#include "core/scheduler/placement/fit.h"
#include "core/scheduler/queue/backfill.h"

namespace inspan::scheduler {
namespace {

// Lists up to three names, or else two and how many more there are.
std::string some_of(std::vector<std::string> names) {
  if (names.size() > 3) {
    names[2] = fmt::format("{} more", names.size() - 2);
    names.resize(3);
  }
  return listed(names);
}

bool keeps_gpus_idle(const Scheduler& scheduler, const CellMember& member) {
  if (!member.host) return member.owed;
  const Node& host = scheduler.node_index().node(*member.host);
  return (host.whole & host.kind->topology.blocks[member.block].gpus) != 0;
}

// Lists the projects with cells on such nodes. With `idle` it lists only those whose cells have GPUs free, if there are
// any.
std::string projects_on(const Scheduler& scheduler, KindMask kinds, bool idle = false) {
  std::set<std::string> all;
  std::set<std::string> with_idle;
  for (const auto& [id, cell] : scheduler.cells().all) {
    if (!cell.node_class.is_set() || (kinds & kind_bit(cell.node_class)) == 0) continue;
    const std::string& name = *all.insert(scheduler.projects().project(cell.project_id).policy.name).first;
    if (idle &&
        std::ranges::any_of(cell.members, [&](const CellMember& each) { return keeps_gpus_idle(scheduler, each); }))
      with_idle.insert(name);
  }
  const std::set<std::string>& projects = with_idle.empty() ? all : with_idle;
  return some_of({projects.begin(), projects.end()});
}

// Adds a sentence for each limit that `needed` more would pass. With `ever`, the run alone is too large.
void add_limits(const std::string& who, const Quota& quota, const Load& held, const Load& needed, bool ever,
                std::vector<std::string>& sentences) {
  const auto check = [&]<class T>(const std::optional<T>& cap, T has, T wants, const Quota& shown) {
    if (!cap || wants == T{} || has + wants <= *cap) return;
    sentences.push_back(ever ? fmt::format("{} is limited to {}, and it needs {}", who, to_text(shown), to_text(wants))
                             : fmt::format("{} has {} of its limit of {}, and this needs {} more", who, to_text(has),
                                           to_text(shown), to_text(wants)));
  };
  check(quota.gpus, held.gpus, needed.gpus, {.gpus = quota.gpus});
  check(quota.cpus, held.cpus, needed.cpus, {.cpus = quota.cpus});
  check(quota.memory, held.memory, needed.memory, {.memory = quota.memory});
  check(quota.runs, static_cast<int>(held.runs), 1, {.runs = quota.runs});
}

void add_cost_limit(const ProjectPolicy& policy, const Load& held, const Load& needed,
                    std::vector<std::string>& sentences) {
  const std::optional<Microdollars>& limit = policy.limits.hourly_cost;
  if (!limit || needed.cost.value == 0 || held.cost + needed.cost <= limit) return;
  sentences.push_back(fmt::format("project {} is limited to {} an hour, {}and this costs {}", policy.name,
                                  to_text(*limit), held.cost.value > 0 ? "spends " + to_text(held.cost) + ", " : "",
                                  to_text(needed.cost)));
}

// Returns the load that the run would be granted or, if it fits nowhere, the least that it asks for.
Load load_needed(const Scheduler& scheduler, const Request& request, const std::optional<Load>& ceiling) {
  for (const Pool* pool : {scheduler.cells_for(request), &scheduler.cluster()}) {
    if (const auto node_fits = pool == nullptr ? std::nullopt : pool->place_if_empty(*request.demand, ceiling))
      return load_of(*node_fits);
  }
  return request.demand->least();
}

// Collects the blockers of one run.
struct Explainer {
  const Scheduler& scheduler;
  const RunEntry& run_entry;
  Time now;
  const Namer& name;
  const Request& request = *run_entry.request;
  const Demand& demand = *request.demand;
  const ProjectTable& projects = scheduler.projects();
  std::vector<Blocker> blockers;

  std::string named(RunId run) const { return name(*scheduler.runs().at(run).request); }

  void explain_nomination() {
    std::set<RunId> leaving;
    std::vector<std::string> nodes;
    for (const RunEntry::Job& job : run_entry.jobs) {
      const Node& host = scheduler.node_index().node(*job.node);
      nodes.push_back(host.name);
      if (!host.ready())
        blockers.push_back({Obstacle::nodes, fmt::format("has a place on {}, which is silent", host.name)});
      for (const Allocation& allocation : host.allocations) {
        if (allocation.phase == Phase::leaving) leaving.insert(allocation.run);
      }
    }
    std::vector<std::string> names;
    names.reserve(leaving.size());
    for (const RunId run : leaving) names.push_back(named(run));
    if (!names.empty())
      blockers.push_back({Obstacle::eviction, fmt::format("starts on {} once {} {} left", some_of(nodes),
                                                          some_of(names), names.size() == 1 ? "has" : "have")});
  }

  // Returns whether a limit holds the run back in that pool.
  bool explain_limits(const Pool& pool, const EquivalenceClass& eq_class) {
    if (!projects.project_of(run_entry.owner).has_quota) return false;
    const Owner& owner = projects.owner(run_entry.owner);
    const ProjectState& project = projects.project(owner.project_id);
    const auto passed_by = [&](const Load& needed) {
      std::vector<std::string> sentences;
      add_limits("project " + request.project, project.policy.limits.project, project.held, needed, false, sentences);
      add_limits("user " + request.user, owner.quota, owner.held, needed, false, sentences);
      add_cost_limit(project.policy, project.held, needed, sentences);
      return sentences;
    };
    std::vector<std::string> sentences = passed_by(eq_class.least);
    if (sentences.empty() && (eq_class.over_quota || eq_class.near_quota))
      sentences = passed_by(load_needed(scheduler, request, projects.ceiling(request.project, request.user)));
    for (std::string& sentence : sentences) blockers.push_back({Obstacle::limit, std::move(sentence)});
    if (!sentences.empty()) return true;
    const Ranking ranking(pool.queue, projects, now);
    const EquivalenceClass* first = QuotaReservations(pool, ranking).class_delayed_by(eq_class);
    if (first != nullptr) {
      blockers.push_back(
          {Obstacle::queue,
           fmt::format("what the limits of {} leave is kept for {}", request.project, named(first->head.run)),
           fmt::format(", which is ahead of it and needs {}", to_text(Quota{.gpus = first->least.gpus}))});
    }
    return first != nullptr;
  }

  void explain_fence(KindMask kinds, bool decides) {
    const NodeIndex& node_index = scheduler.node_index();
    int free = 0;
    int kept = 0;
    for (const NodeClassId class_id : node_index.node_classes().ids()) {
      const NodeClass& node_class = node_index.node_classes()[class_id];
      if ((kinds & kind_bit(class_id)) == 0) continue;
      for (int level = 0; level <= node_class.kind->topology.top(); ++level)
        kept += node_class.debt.cells[level] * node_class.kind->topology.sizes[level];
      for (const NodeId id : node_class.nodes) {
        const Node& node = node_index.node(id);
        free += node.ready() ? std::popcount(node.whole) : 0;
        for (const int block : node.bound) kept += std::popcount(node.whole & node.kind->topology.blocks[block].gpus);
      }
    }
    kept = std::min(kept, free);
    if (kept == 0 && !decides) return;
    const std::string what = kept > 0 && demand.least().gpus.value > 0
                                 ? fmt::format("{}the {} {}", kept < free ? fmt::format("{} of ", kept) : "",
                                               counted(free, "free GPU"), kept == 1 ? "is" : "are")
                                 : "the free room is";
    blockers.push_back({Obstacle::guarantee,
                        fmt::format("{} guaranteed to {}", what, projects_on(scheduler, kinds, true)),
                        ", and only a preemptible run may borrow that"});
  }

  void explain_hold(const Pool& pool, const Reservation& hold) {
    std::vector<std::string> nodes;
    for (const auto& [id, use] : hold.places) {
      if (const Node& node = pool.node_index.node(id); node.ready()) nodes.push_back(node.name);
    }
    if (nodes.empty()) return;
    // A run that waits out its backoff has a hold, but no entry.
    const std::string holder = scheduler.runs().contains(hold.holder) ? named(hold.holder) : "another run";
    blockers.push_back(
        {Obstacle::queue,
         fmt::format("{} {} held for {}{}", some_of(nodes), nodes.size() == 1 ? "is" : "are", holder,
                     hold.is_spare ? " as a spare" : ""),
         hold.is_spare ? ", and only a preemptible run may use that" : ", which is starting again after a fault"});
  }

  void explain_reservations(const Pool& pool, const NodeAccess& access, KindMask kinds) {
    for (const Reservation* reservation : access.reservations) {
      if ((reservation->kinds & kinds) == 0) continue;
      if (reservation->holder.is_set()) {
        explain_hold(pool, *reservation);
        continue;
      }
      std::vector<std::string> nodes;
      nodes.reserve(reservation->places.size());
      for (const auto& [node, use] : reservation->places) nodes.push_back(pool.node_index.node(node).name);
      const EquivalenceClass& reserved_for = pool.queue.eq_classes()[reservation->eq_class];
      std::string detail =
          fmt::format(", which needs {} and waits for {}",
                      reserved_for.least.gpus.value > 0 ? to_text(Quota{.gpus = reserved_for.least.gpus}) : "the room",
                      counted(std::ssize(reservation->awaited), "run"));
      if (reservation->start_by > now)
        detail += fmt::format("; a run that ends within {} may go ahead",
                              to_text(std::chrono::floor<std::chrono::seconds>(*reservation->start_by - now)));
      blockers.push_back({Obstacle::queue,
                          fmt::format("{} {} held for {}", some_of(nodes), nodes.size() == 1 ? "is" : "are",
                                      named(reserved_for.head.run)),
                          detail});
    }
  }

  // Adds the withheld GPUs. Those that alone keep the run off their node go before the blockers from `first` on.
  void explain_withheld(std::ptrdiff_t first) {
    constexpr int kMaxNamed = 4;
    const DemandPart& part = demand.parts.front();
    int count = 0;
    for (const auto& [unused, id] : scheduler.node_index().by_name()) {
      const Node& node = scheduler.node_index().node(id);
      for (int at = 0; part.share() != nullptr && at < std::ssize(node.hardware->gpus); ++at) {
        const Gpu& gpu = node.hardware->gpus[at];
        if (gpu.whole_only.empty() || (node.whole & bit(at)) == 0 || ++count > kMaxNamed) continue;
        blockers.push_back({Obstacle::withheld, fmt::format("GPU {} of {} is free, but is granted only whole, since {}",
                                                            gpu.index, node.name, printable(gpu.whole_only))});
      }
      if (node.withheld.empty()) continue;
      const GpuMask suited = suited_gpus(demand, part, *node.kind).value_or(0);
      Room room = node.free;
      const bool decides = fit({demand, part}, node, room += node.withheld_use(), suited).has_value();
      for (const Withheld& each : node.withheld) {
        const bool matters = !each.slight || (part.share() != nullptr && part.share()->memory);
        if ((suited & bit(each.position)) == 0 || !matters || ++count > kMaxNamed) continue;
        blockers.insert(decides ? blockers.begin() + first++ : blockers.end(), {Obstacle::withheld, each.cause});
      }
    }
  }

  void explain_pool(const Pool& pool, const EquivalenceClass& eq_class) {
    const KindMask kinds = kinds_for(pool.node_index, demand);
    const bool has_room = place(pool.node_index, pool.mix, demand, {}).has_value();
    std::ptrdiff_t first = std::ssize(blockers);
    if (!has_room) blockers.push_back(why_no_room(pool, demand));
    if (&pool != &scheduler.cluster()) {
      const Shortfall shortfall =
          shortfall_of(scheduler.cells(), scheduler.cluster(), projects.owner(run_entry.owner).project_id);
      if (!has_room && blockers.back().kind == Obstacle::nodes && !shortfall.causes.empty()) {
        blockers.pop_back();
      } else if (!has_room) {
        blockers.back() = {Obstacle::guarantee,
                           fmt::format("the cells of {} ({} guaranteed) are in use: {}", request.project,
                                       counted(projects.project_of(run_entry.owner).policy.guaranteed_gpus(), "GPU"),
                                       blockers.back().message),
                           blockers.back().detail};
      }
      for (const std::string& cause : shortfall.causes) {
        blockers.insert(
            blockers.begin() + first++,
            {Obstacle::guarantee, fmt::format("the guarantee of {} is short by {}", request.project, cause)});
      }
    } else if (!demand.preemptible) {
      const bool decides = has_room && !place(pool.node_index, pool.mix, demand, {.fence = Fence(pool.node_index)});
      if (decides || !has_room) explain_fence(kinds, decides);
    }
    if (&pool == &scheduler.cluster() && !has_room) explain_withheld(first);
    const Ranking ranking(pool.queue, projects, now);
    explain_reservations(pool, access_for(pool, ranking, eq_class, eq_class.need), kinds);
  }

  void explain_wait() {
    std::vector<std::pair<const Pool*, const EquivalenceClass*>> places;
    const std::optional<Load> ceiling = projects.ceiling(request.project, request.user);
    for (const Pool* pool :
         {run_entry.waits_for_cells
              ? &scheduler.cells().virtual_clusters.at(projects.owner(run_entry.owner).project_id).pool
              : nullptr,
          &scheduler.cluster()}) {
      if (pool != nullptr && pool->place_if_empty(demand, ceiling))
        places.emplace_back(pool, &pool->queue.eq_classes()[*pool->queue.class_of(request, run_entry.owner)]);
    }
    if (places.empty())
      return blockers.push_back({Obstacle::never, why_never(scheduler, request).value_or("no node can hold it")});
    // Each pool has its own queue, and the limit may be kept for a run that waits in only one of them.
    for (const auto& [pool, eq_class] : places) {
      if (explain_limits(*pool, *eq_class)) break;
    }
    for (const auto& [pool, eq_class] : places) explain_pool(*pool, *eq_class);
    add_node_faults(scheduler.cluster(), demand, blockers);
    if (blockers.empty() && !demand.parts.front().ports.empty())
      blockers.push_back({Obstacle::capacity, "another job has one of its ports where its cell is bound"});
  }
};

}  // namespace

std::optional<std::string> why_never(const Scheduler& scheduler, const Request& request) {
  const Demand& demand = *request.demand;
  const Pool& cluster = scheduler.cluster();
  const Pool* cells = scheduler.cells_for(request);
  const auto fits = [&](const std::optional<Load>& ceiling) {
    return (cells != nullptr && cells->place_if_empty(demand, ceiling)) || cluster.place_if_empty(demand, ceiling);
  };
  const std::optional<Load> ceiling = scheduler.projects().ceiling(request.project, request.user);
  if (fits(ceiling)) return std::nullopt;
  if (ceiling && fits(std::nullopt)) {
    const Limits& limits = scheduler.policy_of(request.project)->limits;
    std::vector<std::string> sentences;
    for (const Load& needed : {demand.least(), load_needed(scheduler, request, std::nullopt)}) {
      add_limits("project " + request.project, limits.project, {}, needed, true, sentences);
      add_limits("user " + request.user, user_quota(limits, request.user), {}, needed, true, sentences);
      add_cost_limit(*scheduler.policy_of(request.project), {}, needed, sentences);
      if (!sentences.empty()) break;
    }
    if (sentences.empty())
      return fmt::format("an even part of the limits of {} is too little for one of its jobs", request.project);
    return joined(sentences, "; ");
  }
  if (!place(cluster.empty_index, cluster.mix, demand, {}))
    return why_unfit(cluster.empty_index, demand, "the cluster");
  const std::string own = cells == nullptr ? ""
                                           : fmt::format("it does not fit the cells of {} ({}), and ", request.project,
                                                         why_unfit(cells->empty_index, demand, "the guarantee"));
  return fmt::format(
      "{}the hardware that would hold it is guaranteed to {}; with `preemptible: true` it may borrow that while it is "
      "idle",
      own, projects_on(scheduler, kinds_for(cluster.empty_index, demand)));
}

std::vector<Blocker> blockers_of(const Scheduler& scheduler, RunId run, Time now, const Namer& name) {
  Explainer explainer{scheduler, scheduler.runs().at(run), now, name};
  explainer.run_entry.phase == Phase::waiting ? explainer.explain_wait() : explainer.explain_nomination();
  if (explainer.blockers.empty()) explainer.blockers.push_back({Obstacle::queue, "waits its turn"});
  return std::move(explainer.blockers);
}

}  // namespace inspan::scheduler
