// Gang placement, which finds nodes for several jobs together: each on its own node, in as few racks as can be.
#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "core/scheduler/placement/matching.h"
#include "core/scheduler/placement/probe.h"

namespace inspan::scheduler {
namespace {

struct Candidate {
  const Node* node = nullptr;
  GpuMask suited = 0;
  double score = 0;
  double cost = 0;
};

// The candidate nodes for the jobs of one group, with the same number of GPUs on each.
struct Way {
  std::optional<int> gpu_count;
  std::vector<Candidate> places;
};

struct Gathering {
  const Prober& prober;
  const Demand& demand;
  const Access& access;

  // Returns the ready nodes that have at least so many GPUs free or, for a share or when displacing, so many at all.
  std::vector<Candidate> nodes_for(const Part& part, int gpus) const {
    const Books& books = prober.books;
    std::vector<Candidate> nodes;
    for (int index = 0; index < std::ssize(books.shelves()); ++index) {
      const Shelf& shelf = books.shelves()[index];
      const auto suited = suited_gpus(demand, part, *shelf.kind);
      if (!access.allows(books, index) || !suited || std::popcount(*suited) < gpus) continue;
      const bool any = prober.displacing != nullptr || part.share() != nullptr;
      for (int whole = any ? 0 : gpus; whole < std::ssize(shelf.by_whole_gpus); ++whole) {
        for (const auto& [cpus, id] : shelf.by_whole_gpus[whole]) nodes.push_back({&books.node(id), *suited});
      }
    }
    return nodes;
  }

  // Returns the numbers of GPUs to try for each job, best first. A gang takes as many as its range allows and are free,
  // or the fewest when displacing.
  std::vector<std::optional<int>> gpu_counts(const Part& part) const {
    if (demand.nodes() == 1 || !part.resources.gpu) return {std::nullopt};
    std::vector<std::optional<int>> counts;
    int most = 0;
    for (const Shelf& shelf : prober.books.shelves())
      most = std::max(most, static_cast<int>(shelf.kind->hardware().gpus.size()));
    for (int count = part.least_gpus(); count <= std::min(most, part.resources.gpu->count.max.value_or(most));
         ++count) {
      counts.emplace_back(count);
    }
    if (prober.displacing == nullptr) std::ranges::reverse(counts);
    return counts;
  }

  std::vector<Way> ways_with(const Part& part, std::optional<int> count) const {
    const std::vector<Candidate> nodes = nodes_for(part, count.value_or(part.least_gpus()));
    if (std::ssize(nodes) < part.nodes) return {};
    std::map<std::size_t, Way> by_gpus;  // A fleet's `blocks` round the same count up differently on different nodes.
    for (const Candidate& each : nodes) {
      const Mix* choosy = each.node->kind->distances.empty() && part.share() == nullptr ? nullptr : &prober.mix;
      const auto spot = prober.probe({demand, part, count, choosy}, *each.node, each.suited, access);
      if (!spot || (demand.within == Within::rack && each.node->rack.empty())) continue;
      Way& way = by_gpus[demand.nodes() == 1 ? 0 : spot->use.devices.size()];
      way.gpu_count = count;
      way.places.push_back({each.node, each.suited, spot->score, spot->cost});
    }
    std::vector<Way> ways;
    for (auto& [gpus, way] : by_gpus) {
      std::ranges::sort(way.places, {},
                        [](const Candidate& each) { return std::tuple(each.cost, each.score, each.node->id); });
      if (std::ssize(way.places) >= part.nodes) ways.push_back(std::move(way));
    }
    return ways;
  }

  // Takes the first candidates that fit. Each job can change what the guarantees leave for the next, so it is probed
  // again as it is taken.
  bool take(const Part& part, const Way& way, Access& left, Spots& spots) const {
    int wanted = part.nodes;
    for (const Candidate& each : way.places) {
      auto spot = prober.probe({demand, part, way.gpu_count, &prober.mix}, *each.node, each.suited, left, spots);
      if (!spot) continue;
      if (left.fence) left.fence->take(*each.node, spot->use);
      spots.push_back(std::move(*spot));
      if (--wanted == 0) return true;
    }
    return false;
  }

  std::optional<Spots> take(const Way& way) const {
    Access left = access;
    Spots spots;
    return take(demand.parts.front(), way, left, spots) ? std::optional(std::move(spots)) : std::nullopt;
  }

  // Splits the candidates by rack. The racks that can hold the run alone come first, the cheapest and then the smallest
  // of them. The others follow, the largest first.
  std::vector<Way> by_rack(const Way& way) const {
    std::map<std::string_view, Way> racks;
    for (const Candidate& each : way.places)
      racks.try_emplace(each.node->rack, Way{way.gpu_count}).first->second.places.push_back(each);
    std::vector<Way> ways;
    ways.reserve(racks.size());
    for (auto& [rack, own] : racks) ways.push_back(std::move(own));
    std::ranges::stable_sort(ways, {}, [&](const Way& own) {
      const std::ptrdiff_t size = std::ssize(own.places);
      double cost = 0;
      for (const Candidate& each : std::span(own.places).first(size < demand.nodes() ? 0 : demand.nodes()))
        cost += each.cost;
      return std::tuple(size < demand.nodes(), cost, own.places.front().node->rack.empty(),
                        size < demand.nodes() ? -size : size);
    });
    return ways;
  }

  static Way joined(const std::vector<Way>& racks, bool in_turns) {
    Way all{racks.front().gpu_count};
    std::vector<std::pair<std::size_t, Candidate>> turns;
    for (const Way& rack : racks) {
      for (std::size_t turn = 0; turn < rack.places.size(); ++turn)
        turns.emplace_back(in_turns ? turn : 0, rack.places[turn]);
    }
    std::ranges::stable_sort(turns, {}, [](const auto& each) { return std::pair(each.second.cost, each.first); });
    for (const auto& [turn, place] : turns) all.places.push_back(place);
    return all;
  }

  std::optional<Spots> in_racks(const Way& way) const {
    if (demand.nodes() == 1) return take(way);
    const std::vector<Way> racks = by_rack(way);
    const bool must = demand.within == Within::rack;
    for (const Way& rack : racks) {
      // Fitting in one rack is no reason to evict more or to wait longer, unless the run insists on it.
      if (std::ssize(rack.places) < demand.nodes() || (!must && (demand.spread || prober.displacing != nullptr))) break;
      if (auto spots = take(rack)) return spots;
    }
    return must ? std::nullopt : take(joined(racks, demand.spread));
  }

  std::optional<Spots> alike() const {
    const Part& part = demand.parts.front();
    for (const std::optional<int> count : gpu_counts(part)) {
      for (const Way& way : ways_with(part, count)) {
        if (auto spots = in_racks(way)) return spots;
      }
    }
    return std::nullopt;
  }
};

Wish wish_for(const Part& part, std::span<const Way> ways) {
  Wish wish{.count = part.nodes};
  for (const Way& way : ways) {
    for (const Candidate& place : way.places) wish.nodes.emplace_back(place.node->name);
  }
  return wish;
}

// Picks one option for each group by backtracking: the best that leaves nodes for the groups after it.
struct Choice {
  const Gathering& gathering;
  std::vector<std::vector<Way>> ways;  // The options of each group.
  std::vector<Wish> wishes;  // For each group, the nodes of its chosen option or, until it has one, of any option.
  std::vector<const Way*> chosen;
  // A choice turns out wrong only where blocks, total_memory or guarantees set nodes apart. This bound keeps the search
  // short.
  int second_thoughts = 64;

  std::optional<Spots> take() const {
    const auto owners = share_out(wishes);
    Access left = gathering.access;
    Spots spots;
    for (std::size_t group = 0; group < chosen.size(); ++group) {
      Way own = *chosen[group];
      std::erase_if(own.places, [&](const Candidate& place) {
        const auto owner = owners->find(place.node->name);
        return owner == owners->end() || owner->second != group;
      });
      if (!gathering.take(gathering.demand.parts[group], own, left, spots)) return std::nullopt;
    }
    return spots;
  }

  std::optional<Spots> from(std::size_t group) {
    if (group == ways.size()) return take();
    const Part& part = gathering.demand.parts[group];
    for (const Way& way : ways[group]) {
      wishes[group] = wish_for(part, {&way, 1});
      chosen[group] = &way;
      if (!share_out(wishes)) continue;
      if (auto spots = from(group + 1)) return spots;
      if (--second_thoughts < 0) break;
    }
    wishes[group] = wish_for(part, ways[group]);
    return std::nullopt;
  }
};

std::optional<Spots> choose(const Gathering& gathering, std::vector<std::vector<Way>> ways, const std::string* rack) {
  Choice choice{gathering, std::move(ways)};
  choice.chosen.resize(choice.ways.size());
  for (std::size_t group = 0; group < choice.ways.size(); ++group) {
    for (Way& way : choice.ways[group]) {
      std::erase_if(way.places, [&](const Candidate& place) { return rack != nullptr && place.node->rack != *rack; });
    }
    choice.wishes.push_back(wish_for(gathering.demand.parts[group], choice.ways[group]));
  }
  return choice.from(0);
}

std::optional<Spots> in_groups(const Gathering& gathering) {
  const Demand& demand = gathering.demand;
  std::vector<std::vector<Way>> ways;
  std::map<std::string, std::set<NodeId>> racks;
  for (const Part& part : demand.parts) {
    std::vector<Way>& own = ways.emplace_back();
    for (const std::optional<int> count : gathering.gpu_counts(part)) {
      std::ranges::move(gathering.ways_with(part, count), std::back_inserter(own));
    }
    if (own.empty()) return std::nullopt;
    for (const Way& way : own) {
      for (const Candidate& place : way.places) racks[place.node->rack].insert(place.node->id);
    }
  }
  const bool must = demand.within == Within::rack;
  std::optional<Spots> anywhere = must ? std::nullopt : choose(gathering, ways, nullptr);
  if (!must && (!anywhere || racks.size() == 1 || demand.spread || gathering.prober.displacing != nullptr))
    return anywhere;
  for (const auto& [rack, nodes] : racks) {
    if (std::ssize(nodes) < demand.nodes()) continue;
    auto spots = choose(gathering, ways, &rack);
    if (spots && (must || load_of(*spots).gpus >= load_of(*anywhere).gpus)) return spots;
  }
  return anywhere;
}

}  // namespace

std::optional<Spots> gather(const Prober& prober, const Demand& demand, const Access& access) {
  const Gathering gathering{prober, demand, access};
  return demand.parts.size() == 1 ? gathering.alike() : in_groups(gathering);
}

}  // namespace inspan::scheduler
