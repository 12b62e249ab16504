// Divides nodes among the groups of one run by bipartite matching, so that no group takes a node that another cannot do
// without.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace inspan::scheduler {

// One group's request for `count` nodes.
struct MatchRequest {
  int count = 0;
  std::vector<std::string_view> nodes;  // The nodes that would do, the best first.
};

// Returns, for each node that is taken, the index of the request that has it. It fails only if there is no way to meet
// all the requests.
std::optional<std::map<std::string_view, std::size_t>> match_nodes(const std::vector<MatchRequest>& requests);

}  // namespace inspan::scheduler
