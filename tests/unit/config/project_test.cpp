// A project's file, and the fields of a task that the scheduler reads.
#include "config/cluster/project.h"

#include "unit/config/files.h"

namespace inspan::config {
namespace {

// A project with `lines` from its third line on.
std::string project_with(std::string_view lines) {
  return fmt::format("type: project\nname: vision\n{}\n", lines);
}

GpuRequest gpu_of(std::string_view value) {
  return accepted(read_text(task_with(fmt::format("resources:\n  gpu: {}", value))))
      .resources.gpu.value_or(GpuRequest());
}

TEST(Project, ReadsEveryFieldAndItsOwnLongForm) {
  const Projects projects = accepted(read_text<Projects>(project_with(R"(guarantees:
- A100:4
- {gpu: H100:8, count: 2, nodes: 3, within: rack}
limits:
  gpus: 60.5
  cpus: 100
  per_user: {runs: 3, memory: 1TB}
  users: {ann: {gpus: 16}}
  default_duration: 2h
  max_duration: 1d
  default_priority: 10
  max_priority: 20
preemptible: true
---
{type: project, name: speech})")));
  ASSERT_EQ(projects.size(), 2);
  const ProjectPolicy& vision = projects.front();
  EXPECT_EQ(vision.guarantees, (std::vector<Guarantee>{{{.names = {"A100"}, .count = {4, 4}}},
                                                       {{.names = {"H100"}, .count = {8, 8}}, 2, 3, Locality::rack}}));
  EXPECT_EQ(vision.limits.project, (Quota{.gpus = MilliGpus{60'500}, .cpus = kCore * 100}));
  EXPECT_EQ(vision.limits.per_user, (Quota{.memory = kGigabyte * 1024, .runs = 3}));
  EXPECT_EQ(vision.limits.users.at("ann"), Quota{.gpus = kWholeGpu * 16});
  EXPECT_EQ(vision.limits.default_duration, std::chrono::hours(2));
  EXPECT_EQ(std::pair(vision.limits.default_priority, vision.limits.max_priority), std::pair(10, 20));
  EXPECT_TRUE(vision.preemptible);
  EXPECT_EQ(projects.back(), ProjectPolicy{"speech"});
  EXPECT_EQ(accepted(read_text<Projects>(long_form_yaml(projects))), projects);
}

TEST(Project, MistakesGetTheirLines) {
  expect_refused({
      {"type: project", 1, "'name' is missing"},
      {"type: project\nname: Big Team", 2, "cannot name a project"},
      {project_with("guarantee: [8]"), 3, "guarantees"},
      {project_with("guarantees: [0.5]"), 3, "the smallest cell is one GPU"},
      {project_with("guarantees: [H100:2..4]"), 3, "an exact number of GPUs"},
      {project_with("guarantees: [H100:128]"), 3, "from 1 to 64"},
      {project_with("guarantees:\n- {gpu: 8, count: 0}"), 4, "count"},
      {project_with("guarantees:\n- {gpu: 8, nodes: 2, within: node}"), 4, "write 'within: rack'"},
      {project_with("guarantees: [8]\nlimits: {gpus: 4}"), 4, "less than the 8 GPUs guaranteed"},
      {project_with("limits:\n  max_duration: 1h\n  default_duration: 2h"), 5, "longer than max_duration"},
      {project_with("limits: {max_priority: 101}"), 3, "max_priority"},
      {project_with("---\ntype: project\nname: vision"), 5, "given twice"},
      {project_with("---\ntype: task\ncommands: [ls]"), 4, "a file of projects has nothing else"},
  });
}

TEST(Shares, AreAFractionOrAMemoryAndAPercentage) {
  EXPECT_EQ(gpu_of("0.25"), (GpuRequest{.count = {1, 1}, .share = Share{.compute = MilliGpus{250}}}));
  EXPECT_EQ(gpu_of("H100:0.5"),
            (GpuRequest{.names = {"H100"}, .count = {1, 1}, .share = Share{.compute = MilliGpus{500}}}));
  EXPECT_EQ(gpu_of("{share: {memory: 10GB}}").share, Share{kGigabyte * 10});
  EXPECT_EQ(gpu_of("{count: 2, share: {memory: 512MB, compute: 30%}}"),
            (GpuRequest{.count = {2, 2}, .share = Share{kMegabyte * 512, MilliGpus{300}}}));
}

TEST(Shares, MistakesGetTheirLines) {
  const auto gpu = [](std::string_view value) { return task_with(fmt::format("resources:\n  gpu: {}", value)); };
  expect_refused({
      {gpu("1.5"), 4, "not a whole number of GPUs"},
      {gpu("0.001"), 4, "from 0.01 to 1"},
      {gpu("{share: {}}"), 4, "needs 'memory', 'compute' or both"},
      {gpu("{share: {compute: 0.3}}"), 4, "a percentage"},
      {gpu("{share: {compute: 101}}"), 4, "a percentage"},
      {gpu("{count: 1..2, share: 0.5}"), 4, "an exact count"},
      {task_with("nodes: 2\nwithin: node"), 4, "within"},
      {task_with("within: room"), 3, "rack"},
  });
}

}  // namespace
}  // namespace inspan::config
