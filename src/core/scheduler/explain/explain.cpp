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

bool keeps_gpus_idle(const Scheduler& scheduler, const Member& member) {
  if (!member.host) return member.owed;
  const Node& host = scheduler.books().node(*member.host);
  return (host.whole & host.kind->ladder.blocks[member.block].gpus) != 0;
}

// Lists the projects with cells on such nodes. With `idle` it lists only those whose cells have GPUs free, if there are
// any.
std::string projects_on(const Scheduler& scheduler, KindMask kinds, bool idle = false) {
  std::set<std::string> all;
  std::set<std::string> with_idle;
  for (const auto& [id, cell] : scheduler.cells().all) {
    if (cell.shelf < 0 || (kinds & kind_bit(cell.shelf)) == 0) continue;
    const std::string& name = *all.insert(scheduler.teams().team(cell.team).terms.name).first;
    if (idle && std::ranges::any_of(cell.members, [&](const Member& each) { return keeps_gpus_idle(scheduler, each); }))
      with_idle.insert(name);
  }
  const std::set<std::string>& projects = with_idle.empty() ? all : with_idle;
  return some_of({projects.begin(), projects.end()});
}

// Adds a sentence for each limit that `needed` more would pass. With `ever`, the run alone is too large.
void add_limits(const std::string& who, const Caps& caps, const Load& held, const Load& needed, bool ever,
                std::vector<std::string>& sentences) {
  const auto check = [&]<class T>(const std::optional<T>& cap, T has, T wants, const Caps& shown) {
    if (!cap || wants == T{} || has + wants <= *cap) return;
    sentences.push_back(ever ? fmt::format("{} is limited to {}, and it needs {}", who, to_text(shown), to_text(wants))
                             : fmt::format("{} has {} of its limit of {}, and this needs {} more", who, to_text(has),
                                           to_text(shown), to_text(wants)));
  };
  check(caps.gpus, held.gpus, needed.gpus, {.gpus = caps.gpus});
  check(caps.cpus, held.cpus, needed.cpus, {.cpus = caps.cpus});
  check(caps.memory, held.memory, needed.memory, {.memory = caps.memory});
  check(caps.runs, static_cast<int>(held.runs), 1, {.runs = caps.runs});
}

void add_cost_limit(const ProjectTerms& terms, const Load& held, const Load& needed,
                    std::vector<std::string>& sentences) {
  const std::optional<Microdollars>& limit = terms.limits.hourly_cost;
  if (!limit || needed.cost.value == 0 || held.cost + needed.cost <= limit) return;
  sentences.push_back(fmt::format("project {} is limited to {} an hour, {}and this costs {}", terms.name,
                                  to_text(*limit), held.cost.value > 0 ? "spends " + to_text(held.cost) + ", " : "",
                                  to_text(needed.cost)));
}

// Returns the load that the run would be granted or, if it fits nowhere, the least that it asks for.
Load load_needed(const Scheduler& scheduler, const Request& request, const std::optional<Load>& ceiling) {
  for (const Pool* pool : {scheduler.cells_for(request), &scheduler.cluster()}) {
    if (const auto spots = pool == nullptr ? std::nullopt : pool->place_if_empty(*request.demand, ceiling))
      return load_of(*spots);
  }
  return request.demand->least();
}

// Collects the blockers of one run.
struct Explaining {
  const Scheduler& scheduler;
  const Stay& stay;
  Time now;
  const Namer& name;
  const Request& request = *stay.request;
  const Demand& demand = *request.demand;
  const Teams& teams = scheduler.teams();
  std::vector<Blocker> blockers;

  std::string named(RunId run) const { return name(*scheduler.stays().at(run).request); }

  void explain_claim() {
    std::set<RunId> leaving;
    std::vector<std::string> nodes;
    for (const Stay::Job& job : stay.jobs) {
      const Node& host = scheduler.books().node(*job.node);
      nodes.push_back(host.name);
      if (!host.open())
        blockers.push_back({Obstacle::nodes, fmt::format("has a place on {}, which is silent", host.name)});
      for (const Tenant& tenant : host.tenants) {
        if (tenant.phase == Phase::leaving) leaving.insert(tenant.run);
      }
    }
    std::vector<std::string> names;
    names.reserve(leaving.size());
    for (const RunId run : leaving) names.push_back(named(run));
    if (!names.empty())
      blockers.push_back({Obstacle::eviction, fmt::format("starts on {} once {} {} left", some_of(nodes),
                                                          some_of(names), names.size() == 1 ? "has" : "have")});
  }

  void explain_limits(const Pool& pool, const Line& line) {
    if (!teams.team_of(stay.owner).limited) return;
    const Owner& owner = teams.owner(stay.owner);
    const Team& team = teams.team(owner.team);
    const auto passed_by = [&](const Load& needed) {
      std::vector<std::string> sentences;
      add_limits("project " + request.project, team.terms.limits.project, team.held, needed, false, sentences);
      add_limits("user " + request.user, owner.caps, owner.held, needed, false, sentences);
      add_cost_limit(team.terms, team.held, needed, sentences);
      return sentences;
    };
    std::vector<std::string> sentences = passed_by(line.least);
    if (sentences.empty() && (line.capped || line.pinched))
      sentences = passed_by(load_needed(scheduler, request, teams.ceiling(request.project, request.user)));
    for (std::string& sentence : sentences) blockers.push_back({Obstacle::limit, std::move(sentence)});
    const Ranking ranking(pool.queue, teams, now);
    if (const Line* first = sentences.empty() ? LimitHolds(pool, ranking).holder_against(line) : nullptr) {
      blockers.push_back(
          {Obstacle::queue,
           fmt::format("what the limits of {} leave is kept for {}", request.project, named(first->head.run)),
           fmt::format(", which is ahead of it and needs {}", to_text(Caps{.gpus = first->least.gpus}))});
    }
  }

  void explain_fence(KindMask kinds, bool decides) {
    const Books& books = scheduler.books();
    int free = 0;
    int kept = 0;
    for (int index = 0; index < std::ssize(books.shelves()); ++index) {
      const Shelf& shelf = books.shelves()[index];
      if ((kinds & kind_bit(index)) == 0) continue;
      for (int level = 0; level <= shelf.kind->ladder.top(); ++level)
        kept += shelf.debt.cells[level] * shelf.kind->ladder.sizes[level];
      for (const NodeId id : shelf.nodes) {
        const Node& node = books.node(id);
        free += node.open() ? std::popcount(node.whole) : 0;
        for (const int block : node.bound) kept += std::popcount(node.whole & node.kind->ladder.blocks[block].gpus);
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

  void explain_holds(const Pool& pool, const Access& access, KindMask kinds) {
    for (const Hold* hold : access.holds) {
      if ((hold->kinds & kinds) == 0) continue;
      std::vector<std::string> nodes;
      nodes.reserve(hold->places.size());
      for (const auto& [node, use] : hold->places) nodes.push_back(pool.books.node(node).name);
      const Line& holder = pool.queue.lines()[hold->line];
      std::string detail =
          fmt::format(", which needs {} and waits for {}",
                      holder.least.gpus.value > 0 ? to_text(Caps{.gpus = holder.least.gpus}) : "the room",
                      counted(std::ssize(hold->awaited), "run"));
      if (hold->by > now)
        detail += fmt::format("; a run that ends within {} may go ahead",
                              to_text(std::chrono::floor<std::chrono::seconds>(*hold->by - now)));
      blockers.push_back(
          {Obstacle::queue,
           fmt::format("{} {} held for {}", some_of(nodes), nodes.size() == 1 ? "is" : "are", named(holder.head.run)),
           detail});
    }
  }

  // Adds the withheld GPUs. Those that alone keep the run off their node go before the blockers from `first` on.
  void explain_withheld(std::ptrdiff_t first) {
    constexpr int kMostNamed = 4;
    const Part& part = demand.parts.front();
    int count = 0;
    for (const auto& [unused, id] : scheduler.books().by_name()) {
      const Node& node = scheduler.books().node(id);
      for (int at = 0; part.share() != nullptr && at < std::ssize(node.hardware->gpus); ++at) {
        const Gpu& gpu = node.hardware->gpus[at];
        if (gpu.whole_only.empty() || (node.whole & bit(at)) == 0 || ++count > kMostNamed) continue;
        blockers.push_back({Obstacle::withheld, fmt::format("GPU {} of {} is free, but is granted only whole, since {}",
                                                            gpu.index, node.name, printable(gpu.whole_only))});
      }
      if (node.withheld.empty()) continue;
      const GpuMask suited = suited_gpus(demand, part, *node.kind).value_or(0);
      Room room = node.free;
      const bool decides = fit({demand, part}, node, room += node.withheld_use(), suited).has_value();
      for (const Withheld& each : node.withheld) {
        const bool matters = !each.slight || (part.share() != nullptr && part.share()->memory);
        if ((suited & bit(each.position)) == 0 || !matters || ++count > kMostNamed) continue;
        blockers.insert(decides ? blockers.begin() + first++ : blockers.end(), {Obstacle::withheld, each.cause});
      }
    }
  }

  void explain_pool(const Pool& pool, const Line& line) {
    const KindMask kinds = kinds_for(pool.books, demand);
    const bool has_room = place(pool.books, pool.mix, demand, {}).has_value();
    std::ptrdiff_t first = std::ssize(blockers);
    if (!has_room) blockers.push_back(why_no_room(pool, demand));
    if (&pool != &scheduler.cluster()) {
      const Shortfall shortfall = shortfall_of(scheduler.cells(), scheduler.cluster(), teams.owner(stay.owner).team);
      if (!has_room && blockers.back().kind == Obstacle::nodes && !shortfall.causes.empty()) {
        blockers.pop_back();
      } else if (!has_room) {
        blockers.back() = {Obstacle::guarantee,
                           fmt::format("the cells of {} are in use: {}", request.project, blockers.back().message),
                           blockers.back().detail};
      }
      for (const std::string& cause : shortfall.causes) {
        blockers.insert(
            blockers.begin() + first++,
            {Obstacle::guarantee, fmt::format("the guarantee of {} is short by {}", request.project, cause)});
      }
    } else if (!demand.preemptible) {
      const bool decides = has_room && !place(pool.books, pool.mix, demand, {.fence = Fence(pool.books)});
      if (decides || !has_room) explain_fence(kinds, decides);
    }
    if (&pool == &scheduler.cluster() && !has_room) explain_withheld(first);
    const Ranking ranking(pool.queue, teams, now);
    explain_holds(pool, access_for(pool, ranking, line, line.need), kinds);
  }

  void explain_wait() {
    std::vector<std::pair<const Pool*, const Line*>> places;
    const std::optional<Load> ceiling = teams.ceiling(request.project, request.user);
    for (const Pool* pool : {stay.in_cells ? &scheduler.cells().estates.at(teams.owner(stay.owner).team).pool : nullptr,
                             &scheduler.cluster()}) {
      if (pool != nullptr && pool->place_if_empty(demand, ceiling))
        places.emplace_back(pool, &pool->queue.lines()[*pool->queue.line_of(request, stay.owner)]);
    }
    if (places.empty())
      return blockers.push_back({Obstacle::never, why_never(scheduler, request).value_or("no node can hold it")});
    explain_limits(*places.front().first, *places.front().second);
    for (const auto& [pool, line] : places) explain_pool(*pool, *line);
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
  const std::optional<Load> ceiling = scheduler.teams().ceiling(request.project, request.user);
  if (fits(ceiling)) return std::nullopt;
  if (ceiling && fits(std::nullopt)) {
    const Limits& limits = scheduler.terms_of(request.project)->limits;
    std::vector<std::string> sentences;
    for (const Load& needed : {demand.least(), load_needed(scheduler, request, std::nullopt)}) {
      add_limits("project " + request.project, limits.project, {}, needed, true, sentences);
      add_limits("user " + request.user, caps_of(limits, request.user), {}, needed, true, sentences);
      add_cost_limit(*scheduler.terms_of(request.project), {}, needed, sentences);
      if (!sentences.empty()) break;
    }
    if (sentences.empty())
      return fmt::format("an even part of the limits of {} is too little for one of its jobs", request.project);
    return joined(sentences, "; ");
  }
  if (!place(cluster.empty, cluster.mix, demand, {})) return why_unfit(cluster.empty, demand, "the cluster");
  const std::string own = cells == nullptr ? ""
                                           : fmt::format("it does not fit the cells of {} ({}), and ", request.project,
                                                         why_unfit(cells->empty, demand, "the guarantee"));
  return fmt::format(
      "{}the hardware that would hold it is guaranteed to {}; with `preemptible: true` it may borrow that while it is "
      "idle",
      own, projects_on(scheduler, kinds_for(cluster.empty, demand)));
}

std::vector<Blocker> blockers_of(const Scheduler& scheduler, RunId run, Time now, const Namer& name) {
  Explaining explaining{scheduler, scheduler.stays().at(run), now, name};
  explaining.stay.phase == Phase::waiting ? explaining.explain_wait() : explaining.explain_claim();
  if (explaining.blockers.empty()) explaining.blockers.push_back({Obstacle::queue, "waits its turn"});
  return std::move(explaining.blockers);
}

}  // namespace inspan::scheduler
