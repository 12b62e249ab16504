#include "core/scheduler/explain/forecast.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/scheduler/explain/fit_diagnosis.h"
#include "core/scheduler/placement/grants.h"
#include "core/scheduler/queue/backfill.h"

namespace inspan::scheduler {
namespace {

// An estimate that must simulate more ends than this is not worth waiting for.
constexpr int kMaxEndsSimulated = 20'000;

std::vector<RunId> projected_order(const Scheduler& scheduler, const Pool& pool, std::size_t most,
                                   std::optional<RunId> last, Time now) {
  std::vector<EqClassId> first;
  for (const auto& [eq_class, reservation] : pool.reservations) {
    if (reservation.accumulating) first.push_back(eq_class);
  }
  return Ranking(pool.queue, scheduler.projects(), now).projected_order(first, most, last);
}

// Returns the first pool that could ever hold the run: its project's cells, or else the cluster.
const Pool* pool_for(const Scheduler& scheduler, const Request& request) {
  const std::optional<Load> ceiling = scheduler.projects().ceiling(request.project, request.user);
  for (const Pool* pool : {scheduler.cells_for(request), &scheduler.cluster()}) {
    if (pool != nullptr && pool->place_if_empty(*request.demand, ceiling)) return pool;
  }
  return nullptr;
}

// Returns where the run would go in an empty pool. A cell is not bound yet, so the cell's name stands for the node's.
std::vector<Placement> placements_if_empty(const Scheduler& scheduler, const Request& request) {
  const Pool* pool = pool_for(scheduler, request);
  if (pool == nullptr) return {};
  const Demand& demand = *request.demand;
  const NodeFits node_fits = *pool->place_if_empty(demand, scheduler.projects().ceiling(request.project, request.user));
  std::vector<Placement> placements;
  for (int job = 0; job < std::ssize(node_fits); ++job) {
    const Node& node = pool->empty_index.node(node_fits[job].node);
    placements.push_back({node.name, grant_of(demand, demand.part_of(job), node_fits[job].use, node, node)});
    if (pool != &scheduler.cluster()) placements.back().seat.emplace();
  }
  return placements;
}

// Tries changed demands in the run's place, each on a copy of the scheduler.
class WhatIfTrials {
 public:
  WhatIfTrials(const Scheduler& scheduler, RunId run, Time now)
      : scheduler_(scheduler), request_(*scheduler.runs().at(run).request), now_(now) {}

  const Demand& demand() const { return *request_.demand; }

  // Returns whether the run would start with the change, and if so adds `text` to `found`.
  template <class Change>
  bool with(const std::string& text, Change change) {
    Demand changed = demand();
    change(changed);
    Request request = request_;
    request.demand = std::make_shared<const Demand>(std::move(changed));
    // A trial in which nothing happened has left the sandbox as it was.
    if (!sandbox_) sandbox_ = scheduler_;
    sandbox_->withdraw(request.run, now_);
    sandbox_->enqueue(std::move(request));
    bool starts = false;
    bool disturbed = false;
    while (const auto decision = starts ? std::nullopt : sandbox_->next(now_)) {
      starts = decision->run == request_.run;
      disturbed = true;
    }
    if (disturbed) sandbox_.reset();
    if (starts) found.push_back(text);
    return starts;
  }

  // Bisects for the largest amount below `asked` that starts the run, given that less never hurts.
  template <class Text, class Change>
  void with_fewer(std::int64_t asked, Text text, Change change) {
    std::int64_t works = 0;
    for (std::int64_t fails = asked, amount = 1; works + 1 < fails; amount = (works + fails) / 2) {
      const bool starts = with(text(amount), [&](Demand& changed) { change(changed, amount); });
      if (starts && works > 0) found.erase(found.end() - 2);
      if (!starts && works == 0) return;
      (starts ? works : fails) = amount;
    }
  }

  std::vector<std::string> found;

 private:
  const Scheduler& scheduler_;
  Request request_;
  Time now_;
  std::optional<Scheduler> sandbox_;
};

void try_less(WhatIfTrials& trials, const Pool& pool) {
  const DemandPart& part = trials.demand().parts.front();
  const auto resources = [](Demand& demand) -> Resources& { return demand.parts.front().resources; };
  const int gpus = part.least_gpus();
  trials.with_fewer(
      gpus, [&](std::int64_t count) { return fmt::format("{} instead of {}", counted(count, "GPU"), gpus); },
      [&](Demand& demand, std::int64_t count) {
        resources(demand).gpu->count = {static_cast<int>(count), static_cast<int>(count)};
      });
  trials.with_fewer(
      part.nodes,
      [&](std::int64_t count) { return fmt::format("{} instead of {}", counted(count, "node"), part.nodes); },
      [](Demand& demand, std::int64_t count) {
        demand.parts.front().nodes = static_cast<int>(count);
        demand.max_nodes = 0;
        if (count == 1 && demand.within == Locality::rack) demand.within.reset();
      });
  if (gpus == 1 && trials.found.empty()) {
    const std::int64_t twentieths =
        part.share() == nullptr ? 20 : (part.share()->compute.value_or(MilliGpus{}).value + 49) / 50;
    trials.with_fewer(
        twentieths,
        [&](std::int64_t count) {
          return fmt::format("{} of a GPU instead of {}", to_text(MilliGpus{count * 50}), to_text(part.least().gpus));
        },
        [&](Demand& demand, std::int64_t count) {
          auto& share = resources(demand).gpu->share;
          share = Share{share ? share->memory : std::nullopt, MilliGpus{count * 50}};
        });
  }
  const std::optional<Shortage> shortage = nearest_shortage(pool.node_index, trials.demand());
  if (!shortage || shortage->free <= 0) return;
  const Millicores cores{shortage->free};
  const Bytes bytes = shortage->free > kGigabyte.value ? kGigabyte * (shortage->free / kGigabyte.value)
                                                       : kMegabyte * (shortage->free / kMegabyte.value);
  if (shortage->reason == UnfitReason::cpus && part.least().cpus.value > 0) {
    trials.with(fmt::format("{} instead of {}", to_text(Quota{.cpus = cores}), to_text(part.least().cpus)),
                [&](Demand& demand) { resources(demand).cpu->count = {cores, cores}; });
  } else if (shortage->reason == UnfitReason::memory && part.least().memory.value > 0 && bytes.value > 0) {
    trials.with(fmt::format("{} of memory instead of {}", to_text(bytes), to_text(part.least().memory)),
                [&](Demand& demand) { resources(demand).memory = {bytes, bytes}; });
  } else if (shortage->reason == UnfitReason::share_memory && part.share()->memory && bytes.value > 0) {
    trials.with(fmt::format("{} of GPU memory instead of {}", to_text(bytes), to_text(*part.share()->memory)),
                [&](Demand& demand) { resources(demand).gpu->share->memory = bytes; });
  }
}

void try_shorter(WhatIfTrials& trials, const Pool& pool, Time now) {
  const Duration grace = trials.demand().stop_duration.value_or(*RunSpec().stop_duration);
  for (const auto& [eq_class, reservation] : pool.reservations) {
    const auto left = std::chrono::floor<std::chrono::minutes>(reservation.start_by.value_or(now) - now - grace -
                                                               std::chrono::seconds(30));
    const auto shorten = [&](Demand& demand) {
      demand.max_duration = left;
      demand.stop_duration = grace;
    };
    if (left.count() > 0 && trials.with(fmt::format("max_duration: {}m", left.count()), shorten)) return;
  }
}

}  // namespace

Preview preview(Scheduler& sandbox, Request request, Time now) {
  const RunId run = request.run;
  sandbox.enqueue(std::move(request));
  Preview preview;
  while (std::optional<Decision> decision = sandbox.next(now)) {
    if (decision->kind == Decision::Kind::evict && decision->preemptor == run) preview.victims.push_back(decision->run);
    if (decision->run != run || decision->placements.empty()) continue;
    preview.admitted = true;
    preview.placements = std::move(decision->placements);
  }
  if (!preview.admitted) preview.placements = placements_if_empty(sandbox, *sandbox.runs().at(run).request);
  return preview;
}

std::optional<Time> estimate_start(Scheduler sandbox, RunId run, Time now, Duration grace) {
  std::set<std::pair<Time, RunId>> ends;
  const auto expect = [&](RunId id) {
    const RunEntry& run_entry = sandbox.runs().at(id);
    const Time end = run_entry.phase == Phase::leaving ? std::min(run_entry.ends, now + grace) : run_entry.ends;
    if (run_entry.phase >= Phase::running && end != Time::max()) ends.emplace(end, id);
  };
  for (const auto& [id, run_entry] : sandbox.runs()) expect(id);
  for (int foreseen = 0; foreseen < kMaxEndsSimulated; ++foreseen) {
    while (const std::optional<Decision> decision = sandbox.next(now)) {
      if (decision->kind == Decision::Kind::start && decision->run == run) return now;
      if (decision->kind == Decision::Kind::start) sandbox.on_started(decision->run, now);
      expect(decision->run);
    }
    if (ends.empty()) break;
    const auto [time, id] = ends.extract(ends.begin()).value();
    const auto run_entry = sandbox.runs().find(id);
    if (run_entry == sandbox.runs().end() || run_entry->second.phase < Phase::running) continue;
    now = std::max(now, time);
    const RunEntry ended = run_entry->second;
    ends.erase({ended.ends, id});
    for (int job = 0; job < std::ssize(ended.jobs); ++job) {
      if (ended.jobs[job].node) sandbox.release(id, job, now);
    }
    if (ended.phase == Phase::leaving) sandbox.enqueue(*ended.request);
  }
  return std::nullopt;
}

std::vector<std::string> changes_that_start(const Scheduler& scheduler, RunId run, Time now) {
  if (scheduler.runs().at(run).phase != Phase::waiting) return {};
  WhatIfTrials trials(scheduler, run, now);
  const Demand& demand = trials.demand();
  const Pool* own = pool_for(scheduler, *scheduler.runs().at(run).request);
  const Pool& pool = own != nullptr ? *own : scheduler.cluster();
  if (demand.parts.size() == 1) try_less(trials, pool);
  try_shorter(trials, pool, now);
  if (demand.within)
    trials.with(fmt::format("without `within: {}`", name_of(*demand.within)),
                [](Demand& changed) { changed.within.reset(); });
  if (const auto& gpu = demand.parts.front().resources.gpu; demand.parts.size() == 1 && gpu && !gpu->names.empty()) {
    trials.with("any GPU instead of " + listed(gpu->names, "or"),
                [](Demand& changed) { changed.parts.front().resources.gpu->names.clear(); });
  }
  if (!demand.fleets.empty()) trials.with("any fleet", [](Demand& changed) { changed.fleets.clear(); });
  if (!demand.preemptible) trials.with("preemptible: true", [](Demand& changed) { changed.preemptible = true; });
  return std::move(trials.found);
}

std::optional<Position> position_of(const Scheduler& scheduler, RunId run, Time now) {
  const RunEntry& run_entry = scheduler.runs().at(run);
  const Pool* pool = run_entry.phase == Phase::waiting ? pool_for(scheduler, *run_entry.request) : nullptr;
  if (pool == nullptr) return std::nullopt;
  if (!run_entry.waits_for_cells) pool = &scheduler.cluster();
  Position position{projected_order(scheduler, *pool, SIZE_MAX, run, now).size(), 0, pool != &scheduler.cluster()};
  for (const EquivalenceClass& eq_class : pool->queue.eq_classes())
    position.of += eq_class.infeasible ? 0 : eq_class.entries.size();
  position.of = std::max(position.of, position.place);
  return position;
}

std::vector<RunId> first_waiting(const Scheduler& scheduler, std::size_t most, Time now) {
  return projected_order(scheduler, scheduler.cluster(), most, std::nullopt, now);
}

std::vector<Holder> holders_against(const Scheduler& scheduler, RunId run) {
  const Request& request = *scheduler.runs().at(run).request;
  const std::optional<Load> ceiling = scheduler.projects().ceiling(request.project, request.user);
  // A run that only its project's cells can hold waits for nobody else.
  const Pool* own = pool_for(scheduler, request);
  const Pool& pool =
      own == nullptr || scheduler.cluster().place_if_empty(*request.demand, ceiling) ? scheduler.cluster() : *own;
  const KindMask kinds = kinds_for(pool.node_index, *request.demand);
  std::map<OwnerId, std::pair<Load, std::set<std::pair<Time, RunId>>>> owners;
  for (const auto& [name, id] : pool.node_index.by_name()) {
    const Node& node = pool.node_index.node(id);
    for (const Allocation& allocation : node.allocations) {
      if ((kinds & kind_bit(node.node_class)) == 0 || allocation.run == run) continue;
      owners[allocation.owner].first += allocation.use.load();
      owners[allocation.owner].second.emplace(scheduler.runs().at(allocation.run).ends, allocation.run);
    }
  }
  std::vector<Holder> holders;
  for (const auto& [owner, held] : owners) {
    Holder& holder = holders.emplace_back(Holder{owner, held.first});
    for (const auto& [end, id] : held.second) holder.runs.push_back(id);
    if (const Time end = held.second.begin()->first; end != Time::max()) holder.first_end = end;
  }
  std::ranges::stable_sort(holders, {}, [](const Holder& holder) { return -holder.load.weight(); });
  return holders;
}

}  // namespace inspan::scheduler
