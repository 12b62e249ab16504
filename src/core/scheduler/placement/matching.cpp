#include "core/scheduler/placement/matching.h"

#include <utility>

namespace inspan::scheduler {
namespace {

// Bipartite matching by augmenting paths.
struct Matching {
  const std::vector<Wish>& wishes;
  // How far each request has got in its list. A taken node never comes free.
  std::vector<std::size_t> tried = std::vector<std::size_t>(wishes.size());
  std::map<std::string_view, std::size_t> owners;

  // Gives the request one more node: a free one, or else one whose owner can find another.
  bool give_one_more(std::size_t wish, std::vector<bool>& asked) {
    asked[wish] = true;
    const std::vector<std::string_view>& nodes = wishes[wish].nodes;
    while (tried[wish] < nodes.size()) {
      if (owners.try_emplace(nodes[tried[wish]++], wish).second) return true;
    }
    for (const std::string_view node : nodes) {
      std::size_t& owner = owners.at(node);
      if (asked[owner] || !give_one_more(owner, asked)) continue;
      owner = wish;
      return true;
    }
    return false;
  }
};

}  // namespace

std::optional<std::map<std::string_view, std::size_t>> share_out(const std::vector<Wish>& wishes) {
  Matching matching{wishes};
  for (std::size_t wish = 0; wish < wishes.size(); ++wish) {
    for (int left = wishes[wish].count; left > 0; --left) {
      std::vector<bool> asked(wishes.size());
      if (!matching.give_one_more(wish, asked)) return std::nullopt;
    }
  }
  return std::move(matching.owners);
}

}  // namespace inspan::scheduler
