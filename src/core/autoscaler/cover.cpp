#include "core/autoscaler/cover.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace inspan::autoscaler {
namespace {

// With at most this many jobs left, each choice is played out to the end.
constexpr int kFewJobs = 48;
constexpr int kMaxMisses = 32;  // After this many job types that do not fit, a machine counts as full.

// Where a fleet's maximum leaves jobs waiting, machines a third dearer for each job are worth it to start more.
constexpr double kWaitingCosts = 1.34;

struct Remaining {
  std::vector<int> counts;  // The number of jobs of each type.
  Allowance allowance;

  int jobs() const { return std::accumulate(counts.begin(), counts.end(), 0); }
};

struct FilledMachine {
  Purchase purchase;
  double value = 0;

  double price() const { return static_cast<double>(purchase.choice->offer.price.value) + 1; }
};

struct GreedyCover {
  const std::vector<JobType>& job_types;
  std::vector<std::size_t> by_value;

  double value_of(std::size_t job_type) const { return static_cast<double>(job_types[job_type].alone().value) + 1; }

  std::optional<FilledMachine> fill(const ChoicePtr& choice, std::size_t anchor, const Remaining& left) const {
    FilledMachine filled{{choice, anchor}};
    scheduler::Room room = choice->node.free;
    std::set<int> ports;
    const bool single_job = choice->node.hardware->lease->single_job;
    const auto take = [&](std::size_t index) {
      const scheduler::Demand& demand = job_types[index].demand;
      const scheduler::DemandPart& part = demand.parts.front();
      const std::string& project = job_types[index].project;
      const auto limit = left.allowance.cost.find(project);
      const bool pays_part = limit != left.allowance.cost.end() && project != job_types[anchor].project;
      int taken = 0;
      for (; taken < (single_job ? 1 : left.counts[index]); ++taken) {
        const auto use = choice->fit(demand, part, room);
        if (!use || std::ranges::any_of(part.ports, [&](int port) { return ports.contains(port); })) break;
        if (pays_part && filled.purchase.parts[project] + use->cost > limit->second) break;
        if (pays_part) filled.purchase.parts[project] += use->cost;
        room -= *use;
        ports.insert(part.ports.begin(), part.ports.end());
      }
      if (taken > 0) filled.purchase.jobs.emplace_back(index, taken);
      filled.value += taken * value_of(index);
      return taken > 0;
    };
    if (!take(anchor)) return std::nullopt;
    int misses = single_job ? kMaxMisses : 0;
    for (auto job_type = by_value.begin(); job_type != by_value.end() && misses < kMaxMisses; ++job_type) {
      if (*job_type != anchor && left.counts[*job_type] > 0 && !take(*job_type)) ++misses;
    }
    return filled;
  }

  bool can_be_had(std::size_t job_type, const Remaining& left) const {
    return left.counts[job_type] > 0 && std::ranges::any_of(job_types[job_type].choices, [&](const ChoicePtr& choice) {
             return left.allowance.covers(*choice, job_types[job_type].project);
           });
  }

  // Returns whether the jobs may need more machines than can be had.
  static bool is_tight(const Remaining& left) {
    std::int64_t nodes = 0;
    for (const auto& [fleet, room] : left.allowance.nodes) nodes += std::max(room, 0);
    return nodes < left.jobs();
  }

  std::vector<FilledMachine> options(const Remaining& left) const {
    const auto dearest =
        std::ranges::find_if(by_value, [&](std::size_t job_type) { return can_be_had(job_type, left); });
    if (dearest == by_value.end()) return {};
    std::size_t anchor = 0;
    while (!can_be_had(anchor, left)) ++anchor;
    if (!is_tight(left)) anchor = *dearest;
    std::vector<FilledMachine> all;
    for (const std::size_t job_type : std::set{anchor, *dearest}) {
      for (const ChoicePtr& choice : job_types[job_type].choices) {
        if (!left.allowance.covers(*choice, job_types[job_type].project)) continue;
        std::optional<FilledMachine> filled = fill(choice, anchor, left);
        // Another job type's choice is open to the first in the queue only if a job of that type is on it too.
        if (!filled || std::ranges::count(filled->purchase.jobs, job_type, &std::pair<std::size_t, int>::first) == 0)
          continue;
        filled->purchase.anchor = job_type;
        all.push_back(std::move(*filled));
      }
    }
    return all;
  }

  Remaining after(Remaining left, const Purchase& purchase) const {
    for (const auto& [job_type, count] : purchase.jobs) left.counts[job_type] -= count;
    left.allowance.spend(*purchase.choice, job_types[purchase.anchor].project);
    for (const auto& [project, part] : purchase.parts)
      if (project != job_types[purchase.anchor].project) left.allowance.cost.at(project) -= part;
    return left;
  }

  double value_of(const Remaining& left) const {
    double sum = 0;
    for (std::size_t job_type = 0; job_type < job_types.size(); ++job_type)
      sum += left.counts[job_type] * value_of(job_type);
    return sum;
  }

  // Returns the best value for the price or, where the fleet has too few places for that, the best gain. Among equals
  // it takes the first, which is the smallest and so the soonest to be given back.
  const FilledMachine& best_buy(const std::vector<FilledMachine>& all, const Remaining& left) const {
    const FilledMachine& best_value =
        *std::ranges::max_element(all, {}, [](const FilledMachine& each) { return each.value / each.price(); });
    if (left.allowance.nodes.at(best_value.purchase.choice->fleet) * best_value.value >= value_of(left))
      return best_value;
    return *std::ranges::max_element(
        all, {}, [](const FilledMachine& each) { return kWaitingCosts * each.value - each.price(); });
  }

  double cost_to_the_end(Remaining left) const {
    double cost = 0;
    for (std::vector<FilledMachine> all = options(left); !all.empty(); all = options(left)) {
      const FilledMachine& best = best_buy(all, left);
      cost += best.price();
      left = after(std::move(left), best.purchase);
    }
    return cost + kWaitingCosts * value_of(left);
  }

  std::optional<Purchase> next(const Remaining& left) const {
    const std::vector<FilledMachine> all = options(left);
    if (all.empty()) return std::nullopt;
    if (all.size() == 1 || left.jobs() > kFewJobs) return best_buy(all, left).purchase;
    std::vector<double> costs;
    costs.reserve(all.size());
    for (const FilledMachine& each : all) costs.push_back(each.price() + cost_to_the_end(after(left, each.purchase)));
    // Costs within a thousandth count as equal, and the smaller machine is taken.
    const double least = std::ranges::min(costs);
    return all[std::ranges::find_if(costs, [least](double cost) { return cost <= least * 1.001; }) - costs.begin()]
        .purchase;
  }
};

}  // namespace

bool Allowance::covers(const Choice& choice, const std::string& project, int count) const {
  const auto limit = cost.find(project);
  return nodes.at(choice.fleet) >= count && (limit == cost.end() || limit->second >= choice.offer.price * count);
}

void Allowance::spend(const Choice& choice, const std::string& project, int count) {
  nodes.at(choice.fleet) -= count;
  if (const auto limit = cost.find(project); limit != cost.end()) limit->second -= choice.offer.price * count;
}

std::vector<Purchase> cover(const std::vector<JobType>& job_types, Allowance allowance, std::size_t most) {
  GreedyCover greedy{job_types, std::vector<std::size_t>(job_types.size())};
  std::iota(greedy.by_value.begin(), greedy.by_value.end(), 0);
  // At one price the larger job goes first, as in first-fit decreasing.
  std::ranges::stable_sort(greedy.by_value, std::greater(), [&](std::size_t job_type) {
    return std::pair(job_types[job_type].alone(), job_types[job_type].demand.least().weight());
  });
  Remaining left{.allowance = std::move(allowance)};
  for (const JobType& job_type : job_types) left.counts.push_back(job_type.count);
  std::vector<Purchase> purchases;
  while (purchases.size() < most) {
    std::optional<Purchase> purchase = greedy.next(left);
    if (!purchase) break;
    left = greedy.after(std::move(left), *purchase);
    purchases.push_back(std::move(*purchase));
  }
  return purchases;
}

}  // namespace inspan::autoscaler
