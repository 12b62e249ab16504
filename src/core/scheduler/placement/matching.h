// Shares nodes out among the groups of one run, so that none takes a node that another cannot do without.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace inspan::scheduler {

struct Wish {
  int count = 0;
  std::vector<std::string_view> nodes;  // any of these, the earlier the better
};

// For each node that is taken, the index of the wish that has it. Absent only if there is no way to meet them all.
std::optional<std::map<std::string_view, std::size_t>> share_out(const std::vector<Wish>& wishes);

}  // namespace inspan::scheduler
