#include "core/scheduler/placement/matching.h"

#include <utility>

namespace inspan::scheduler {
namespace {

// Bipartite matching by augmenting paths.
struct Matching {
  const std::vector<MatchRequest>& requests;
  // How far each request has got in its list. A taken node never comes free.
  std::vector<std::size_t> tried = std::vector<std::size_t>(requests.size());
  std::map<std::string_view, std::size_t> owners;

  // Gives the request one more node: a free one, or else one whose owner can find another.
  bool augment(std::size_t request, std::vector<bool>& asked) {
    asked[request] = true;
    const std::vector<std::string_view>& nodes = requests[request].nodes;
    while (tried[request] < nodes.size()) {
      if (owners.try_emplace(nodes[tried[request]++], request).second) return true;
    }
    for (const std::string_view node : nodes) {
      std::size_t& owner = owners.at(node);
      if (asked[owner] || !augment(owner, asked)) continue;
      owner = request;
      return true;
    }
    return false;
  }
};

}  // namespace

std::optional<std::map<std::string_view, std::size_t>> match_nodes(const std::vector<MatchRequest>& requests) {
  Matching matching{requests};
  for (std::size_t request = 0; request < requests.size(); ++request) {
    for (int left = requests[request].count; left > 0; --left) {
      std::vector<bool> asked(requests.size());
      if (!matching.augment(request, asked)) return std::nullopt;
    }
  }
  return std::move(matching.owners);
}

}  // namespace inspan::scheduler
