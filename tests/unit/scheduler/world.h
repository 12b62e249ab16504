// Random clusters, guarantees and work, for the property tests.
#pragma once

#include "simulation/random.h"
#include "unit/scheduler/site.h"

namespace inspan::testing {

// A kind of node, with its cells written out, so that the checks need nothing of the scheduler's own tree.
struct Model {
  std::string name;
  int gpus = 0;
  int linked = 1;
  int near = 64;
  std::vector<std::pair<int, int>> cells;  // first GPU and size

  Hardware hardware() const;
};

struct World : Site {
  struct Host {
    const Model* model = nullptr;
    std::string rack;
  };

  explicit World(std::uint64_t seed);

  ProjectPolicy some_policy(const std::string& project);
  void submit_some();
  std::optional<RunId> some_run();

  simulation::Random random;
  std::map<std::string, Host> hosts;
};

inline const std::vector<std::string> kGuaranteed{"a", "b", "c"};

// Each adds a failure to the running test if its property does not hold.
void expect_every_cell_bindable(const World& world);
void expect_every_project_can_fill_its_cells(World& world);
void expect_victim_agreed_and_was_outranked(const World& world, const Decision& eviction, bool cells_may_have_changed);
void expect_nothing_given_twice(const World& world, bool cells_may_be_obstructed);
void expect_nothing_missed(const World& world, int& found_by_review);
void expect_all_given_back(World& world);

}  // namespace inspan::testing
