// Gang placement, which finds nodes for several jobs together: each on its own node, in as few racks as can be.
#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "core/scheduler/placement/matching.h"
#include "core/scheduler/placement/node_prober.h"

namespace inspan::scheduler {
namespace {

struct Candidate {
  const Node* node = nullptr;
  GpuMask suited = 0;
  double score = 0;
  double cost = 0;
};

// The candidate nodes for the jobs of one group, with the same number of GPUs on each.
struct GroupOption {
  std::optional<int> gpu_count;
  std::vector<Candidate> places;
};

struct GangSearch {
  const NodeProber& prober;
  const Demand& demand;
  const NodeAccess& access;

  // Returns the ready nodes that have at least so many GPUs free or, for a share or when displacing, so many at all.
  std::vector<Candidate> nodes_for(const DemandPart& part, int gpus) const {
    const NodeIndex& node_index = prober.node_index;
    std::vector<Candidate> nodes;
    for (const NodeClassId class_id : node_index.node_classes().ids()) {
      const NodeClass& node_class = node_index.node_classes()[class_id];
      const auto suited = suited_gpus(demand, part, *node_class.kind);
      if (!access.allows(node_index, class_id) || !suited || std::popcount(*suited) < gpus) continue;
      const bool any = prober.displacing != nullptr || part.share() != nullptr;
      for (int whole = any ? 0 : gpus; whole < std::ssize(node_class.by_whole_gpus); ++whole) {
        for (const auto& [cpus, id] : node_class.by_whole_gpus[whole]) nodes.push_back({&node_index.node(id), *suited});
      }
    }
    return nodes;
  }

  // Returns the numbers of GPUs to try for each job, best first. A gang takes as many as its range allows and are free,
  // or the fewest when displacing.
  std::vector<std::optional<int>> gpu_counts(const DemandPart& part) const {
    if (!demand.is_gang() || !part.resources.gpu) return {std::nullopt};
    std::vector<std::optional<int>> counts;
    int most = 0;
    for (const NodeClass& node_class : prober.node_index.node_classes())
      most = std::max(most, static_cast<int>(node_class.kind->hardware().gpus.size()));
    for (int count = part.least_gpus(); count <= std::min(most, part.resources.gpu->count.max.value_or(most));
         ++count) {
      counts.emplace_back(count);
    }
    if (prober.displacing == nullptr) std::ranges::reverse(counts);
    return counts;
  }

  std::vector<GroupOption> options_with(const DemandPart& part, std::optional<int> count) const {
    const std::vector<Candidate> nodes = nodes_for(part, count.value_or(part.least_gpus()));
    if (std::ssize(nodes) < part.nodes) return {};
    std::map<std::size_t, GroupOption>
        by_gpus;  // A fleet's `blocks` round the same count up differently on different nodes.
    for (const Candidate& each : nodes) {
      const WorkloadMix* choosy = each.node->kind->distances.empty() && part.share() == nullptr ? nullptr : &prober.mix;
      const auto node_fit = prober.probe({demand, part, count, choosy}, *each.node, each.suited, access);
      if (!node_fit || (demand.within == Locality::rack && each.node->rack.empty())) continue;
      GroupOption& option = by_gpus[demand.is_gang() ? node_fit->use.devices.size() : 0];
      option.gpu_count = count;
      option.places.push_back({each.node, each.suited, node_fit->score, node_fit->cost});
    }
    std::vector<GroupOption> options;
    for (auto& [gpus, option] : by_gpus) {
      std::ranges::sort(option.places, {},
                        [](const Candidate& each) { return std::tuple(each.cost, each.score, each.node->id); });
      if (std::ssize(option.places) >= part.nodes) options.push_back(std::move(option));
    }
    return options;
  }

  // Takes the first candidates that fit. Each job can change what the guarantees leave for the next, so it is probed
  // again as it is taken.
  bool take(const DemandPart& part, const GroupOption& option, NodeAccess& left, NodeFits& node_fits) const {
    const DisplacementRules* rules = prober.displacing;
    const int most = rules != nullptr && rules->by_waiting ? part.nodes : std::max(part.nodes, demand.max_nodes);
    const auto is_expendable = [&](RunId run) { return rules->expendable.contains(run); };
    int taken = 0;
    for (const Candidate& each : option.places) {
      auto node_fit =
          prober.probe({demand, part, option.gpu_count, &prober.mix}, *each.node, each.suited, left, node_fits);
      if (!node_fit || (taken >= part.nodes && !std::ranges::all_of(node_fit->displaced, is_expendable))) continue;
      if (left.fence) left.fence->take(*each.node, node_fit->use);
      node_fits.push_back(std::move(*node_fit));
      if (++taken == most) break;
    }
    return taken >= part.nodes;
  }

  std::optional<NodeFits> take(const GroupOption& option) const {
    NodeAccess left = access;
    NodeFits node_fits;
    return take(demand.parts.front(), option, left, node_fits) ? std::optional(std::move(node_fits)) : std::nullopt;
  }

  // Returns how many of the candidates the run would take.
  std::ptrdiff_t wanted_of(const GroupOption& option) const {
    return std::clamp<std::ptrdiff_t>(std::ssize(option.places), demand.nodes(), demand.most_nodes());
  }

  // Splits the candidates by rack. The racks that can hold the run alone come first: the cheapest, then the one that it
  // was in, and then the smallest. The others follow, the largest first.
  std::vector<GroupOption> by_rack(const GroupOption& option) const {
    std::map<std::string_view, GroupOption> racks;
    for (const Candidate& each : option.places)
      racks.try_emplace(each.node->rack, GroupOption{option.gpu_count}).first->second.places.push_back(each);
    std::vector<GroupOption> options;
    options.reserve(racks.size());
    for (auto& [rack, own] : racks) options.push_back(std::move(own));
    const std::ptrdiff_t wanted = wanted_of(option);
    std::ranges::stable_sort(options, {}, [&](const GroupOption& own) {
      const std::ptrdiff_t size = std::ssize(own.places);
      double cost = 0;
      for (const Candidate& each : std::span(own.places).first(size < wanted ? 0 : demand.nodes())) cost += each.cost;
      const Node& best = *own.places.front().node;
      return std::tuple(size < wanted, cost, !demand.prefers(best.name), best.rack.empty(),
                        size < wanted ? -size : size);
    });
    return options;
  }

  static GroupOption joined(const std::vector<GroupOption>& racks, bool round_robin) {
    GroupOption all{racks.front().gpu_count};
    std::vector<std::pair<std::size_t, Candidate>> ordered;
    for (const GroupOption& rack : racks) {
      for (std::size_t rank = 0; rank < rack.places.size(); ++rank)
        ordered.emplace_back(round_robin ? rank : 0, rack.places[rank]);
    }
    std::ranges::stable_sort(ordered, {}, [](const auto& each) { return std::pair(each.second.cost, each.first); });
    for (const auto& [rank, place] : ordered) all.places.push_back(place);
    return all;
  }

  std::optional<NodeFits> in_racks(const GroupOption& option) const {
    const bool must = demand.within == Locality::rack;
    // A run does not leave the nodes that have its files in order to be in fewer racks.
    if (!demand.is_gang() || (!must && demand.prefers(option.places.front().node->name))) return take(option);
    const std::vector<GroupOption> racks = by_rack(option);
    const std::ptrdiff_t least = must ? demand.nodes() : wanted_of(option);
    for (const GroupOption& rack : racks) {
      // Fitting in one rack is no reason to evict more or to wait longer, unless the run insists on it.
      if (std::ssize(rack.places) < least || (!must && (demand.spread || prober.displacing != nullptr))) break;
      if (auto node_fits = take(rack)) return node_fits;
    }
    return must ? std::nullopt : take(joined(racks, demand.spread));
  }

  std::optional<NodeFits> search_one_group() const {
    const DemandPart& part = demand.parts.front();
    for (const std::optional<int> count : gpu_counts(part)) {
      for (const GroupOption& option : options_with(part, count)) {
        if (auto node_fits = in_racks(option)) return node_fits;
      }
    }
    return std::nullopt;
  }
};

MatchRequest match_request_for(const DemandPart& part, std::span<const GroupOption> options) {
  MatchRequest request{.count = part.nodes};
  for (const GroupOption& option : options) {
    for (const Candidate& place : option.places) request.nodes.emplace_back(place.node->name);
  }
  return request;
}

// Picks one option for each group by backtracking: the best that leaves nodes for the groups after it.
struct GroupBacktracking {
  const GangSearch& gang_search;
  std::vector<std::vector<GroupOption>> options;  // The options of each group.
  std::vector<MatchRequest>
      requests;  // For each group, the nodes of its chosen option or, until it has one, of any option.
  std::vector<const GroupOption*> chosen;
  // A choice turns out wrong only where blocks, total_memory or guarantees set nodes apart. This bound keeps the search
  // short.
  int backtracks_left = 64;

  std::optional<NodeFits> take() const {
    const auto owners = match_nodes(requests);
    NodeAccess left = gang_search.access;
    NodeFits node_fits;
    for (std::size_t group = 0; group < chosen.size(); ++group) {
      GroupOption own = *chosen[group];
      std::erase_if(own.places, [&](const Candidate& place) {
        const auto owner = owners->find(place.node->name);
        return owner == owners->end() || owner->second != group;
      });
      if (!gang_search.take(gang_search.demand.parts[group], own, left, node_fits)) return std::nullopt;
    }
    return node_fits;
  }

  std::optional<NodeFits> from(std::size_t group) {
    if (group == options.size()) return take();
    const DemandPart& part = gang_search.demand.parts[group];
    for (const GroupOption& option : options[group]) {
      requests[group] = match_request_for(part, {&option, 1});
      chosen[group] = &option;
      if (!match_nodes(requests)) continue;
      if (auto node_fits = from(group + 1)) return node_fits;
      if (--backtracks_left < 0) break;
    }
    requests[group] = match_request_for(part, options[group]);
    return std::nullopt;
  }
};

std::optional<NodeFits> choose(const GangSearch& gang_search, std::vector<std::vector<GroupOption>> options,
                               const std::string* rack) {
  GroupBacktracking choice{gang_search, std::move(options)};
  choice.chosen.resize(choice.options.size());
  for (std::size_t group = 0; group < choice.options.size(); ++group) {
    for (GroupOption& option : choice.options[group]) {
      std::erase_if(option.places,
                    [&](const Candidate& place) { return rack != nullptr && place.node->rack != *rack; });
    }
    choice.requests.push_back(match_request_for(gang_search.demand.parts[group], choice.options[group]));
  }
  return choice.from(0);
}

std::optional<NodeFits> search_several_groups(const GangSearch& gang_search) {
  const Demand& demand = gang_search.demand;
  std::vector<std::vector<GroupOption>> options;
  std::map<std::string, std::set<NodeId>> racks;
  for (const DemandPart& part : demand.parts) {
    std::vector<GroupOption>& own = options.emplace_back();
    for (const std::optional<int> count : gang_search.gpu_counts(part)) {
      std::ranges::move(gang_search.options_with(part, count), std::back_inserter(own));
    }
    if (own.empty()) return std::nullopt;
    for (const GroupOption& option : own) {
      for (const Candidate& place : option.places) racks[place.node->rack].insert(place.node->id);
    }
  }
  const bool must = demand.within == Locality::rack;
  std::optional<NodeFits> anywhere = must ? std::nullopt : choose(gang_search, options, nullptr);
  if (!must && (!anywhere || racks.size() == 1 || demand.spread || !demand.preferred.empty() ||
                gang_search.prober.displacing != nullptr))
    return anywhere;
  for (const auto& [rack, nodes] : racks) {
    if (std::ssize(nodes) < demand.nodes()) continue;
    auto node_fits = choose(gang_search, options, &rack);
    if (node_fits && (must || load_of(*node_fits).gpus >= load_of(*anywhere).gpus)) return node_fits;
  }
  return anywhere;
}

}  // namespace

std::optional<NodeFits> search_gang(const NodeProber& prober, const Demand& demand, const NodeAccess& access) {
  const GangSearch gang_search{prober, demand, access};
  return demand.parts.size() == 1 ? gang_search.search_one_group() : search_several_groups(gang_search);
}

}  // namespace inspan::scheduler
