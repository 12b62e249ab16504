#include "unit/scheduler/world.h"

namespace inspan::testing {
namespace {

const std::vector<Model> kModels{
    {"pairs", 4, 2, 64, {{0, 4}, {0, 2}, {2, 2}, {0, 1}, {1, 1}, {2, 1}, {3, 1}}},
    {"deep",
     8,
     2,
     4,
     {{0, 8},
      {0, 4},
      {4, 4},
      {0, 2},
      {2, 2},
      {4, 2},
      {6, 2},
      {0, 1},
      {1, 1},
      {2, 1},
      {3, 1},
      {4, 1},
      {5, 1},
      {6, 1},
      {7, 1}}},
    {"odd", 3, 3, 64, {{0, 3}, {0, 2}, {0, 1}, {1, 1}, {2, 1}}},
    {"triples", 6, 3, 64, {{0, 6}, {0, 3}, {3, 3}, {0, 2}, {3, 2}, {0, 1}, {1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, 1}}},
};

}  // namespace

Hardware Model::hardware() const {
  return with_links(with_gpus(machine(8 * gpus, gigabytes(32 * gpus)), gpus, name, gigabytes(40)), linked, near);
}

World::World(std::uint64_t seed) : random(seed) {
  const std::array models{random.pick(kModels), random.pick(kModels)};
  for (int rack = random.between(1, 3); rack > 0; --rack) {
    const Model* model = models.at(random.one_of({0, 0, 1}));
    for (int node = random.between(1, 3); node > 0; --node) {
      const std::string name = fmt::format("r{}n{}", rack, node);
      hosts[name] = {model, fmt::format("r{}", rack)};
      add_node(name, in_rack(hosts[name].rack, model->hardware()));
    }
  }
  std::vector<ProjectPolicy> accepted{{"a"}, {"b"}, {"c"}};
  for (int tries = 0; tries < 6; ++tries) {
    std::vector<ProjectPolicy> wanted = accepted;
    wanted.at(tries % 3) = some_policy(kGuaranteed.at(tries % 3));
    if (scheduler.check_projects(wanted)) accepted = wanted;
  }
  apply(accepted);
}

ProjectPolicy World::some_policy(const std::string& project) {
  ProjectPolicy policy{project, {}, {.max_priority = random.one_of({0, 2})}};
  for (int left = random.between(1, 2); left > 0; --left) {
    const Model& model = *random.pick(hosts)->second.model;
    policy.guarantees.push_back(random.one_in(4)
                                    ? rack_cell(2, model.gpus, model.name)
                                    : cells(random.between(1, 2), random.pick(model.cells)->second, model.name));
  }
  return policy;
}

void World::submit_some() {
  RunSpec spec =
      random.one_of({gpus(1), gpus(1), gpus(2), gpus(random.between(1, 8)), share(random.between(1, 19) * 50),
                     share(250), cores(random.between(1, 20)), on_nodes(2, gpus(random.between(1, 4), 8))});
  if (spec.resources.gpu) {
    if (random.one_in(3)) spec.resources.cpu = cores(random.between(1, 16)).resources.cpu;
    if (random.one_in(6)) spec.resources.gpu->names = {random.pick(hosts)->second.model->name};
    if (spec.resources.gpu->share && random.one_in(3))
      spec.resources.gpu->share = Share{gigabytes(random.between(1, 30))};
  }
  if (random.one_in(4)) spec.resources.memory = Range<Bytes>{gigabytes(random.between(1, 64)), {}};
  if (random.one_in(6)) spec.within = spec.nodes > 1 ? Locality::rack : Locality::link;
  if (random.one_in(3)) spec.max_duration = 10min * random.between(1, 12);
  spec.preemptible = random.one_in(2);
  spec.priority = random.one_of({0, 0, 1, 3});
  submit(fmt::format("{}/{}", random.one_of({"a", "b", "c", "unguaranteed"}), random.one_of({"ann", "bob"})), spec);
}

std::optional<RunId> World::some_run() {
  const auto* run = random.pick(known);
  return run == nullptr ? std::nullopt : std::optional(run->first);
}

}  // namespace inspan::testing
