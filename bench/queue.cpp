// Times the scheduling that follows one job's end, on a full cluster with a long queue. Prints microseconds: the mean,
// and the 99th percentile.
//
//   inspan-bench-queue WAITING SHAPES none|guarantees|limits
#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "core/scheduler/scheduler.h"

namespace inspan::bench {
namespace {

using namespace std::chrono_literals;
using scheduler::Decision;

constexpr int kNodes = 1000;
constexpr int kProjects = 20;
constexpr int kUsers = 10;  // of each project
constexpr int kEnds = 5000;

Hardware eight_gpus() {
  Hardware hardware{.cpus = kCore * 128, .memory = kGigabyte * 1024};
  for (int index = 0; index < 8; ++index) {
    hardware.gpus.push_back({.uuid = std::to_string(index), .index = index, .name = "H100", .memory = kGigabyte * 80});
  }
  return hardware;
}

// Shares, whole GPUs and gangs; with and without time limits; some preemptible. No two shapes are equal.
RunSpec spec_of(int shape) {
  constexpr std::array kGpus{1, 1, 0, 2, 1, 4, 0, 8, 1, 16, 2};  // 0 is a quarter
  const int gpus = kGpus.at(shape % kGpus.size());
  const int each = std::clamp(gpus, 1, 8);
  RunSpec spec{.nodes = std::max(gpus / 8, 1), .preemptible = shape % 5 == 0};
  spec.resources.gpu = GpuRequest{.count = {each, each}};
  if (gpus == 0) spec.resources.gpu->share = Share{.compute = MilliGpus{250}};
  spec.resources.memory = Range<Bytes>{kGigabyte * 8 + kMegabyte * shape / 8, std::nullopt};
  if (shape % 3 == 0) spec.max_duration = 24h;
  return spec;
}

struct Cluster {
  int shapes = 1;
  scheduler::Scheduler scheduler;
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): every run does the same work
  Time now{1000h};
  RunId last;
  std::map<RunId, int> running;  // and their numbers of jobs
  std::vector<RunId> leaving;

  void submit() {
    last = last.next();
    scheduler.enqueue(scheduler::Request::of({.id = last,
                                              .project = fmt::format("p{}", random() % kProjects),
                                              .user = fmt::format("u{}", random() % kUsers),
                                              .spec = spec_of(static_cast<int>(random() % shapes))}));
  }

  void settle() {
    while (const std::optional<Decision> decision = scheduler.next(now)) {
      if (decision->kind == Decision::Kind::start)
        running[decision->run] = static_cast<int>(decision->placements.size());
      if (decision->kind == Decision::Kind::evict) leaving.push_back(decision->run);
    }
  }

  // A victim if there is one, and else any.
  std::pair<RunId, int> take_one() {
    auto run = std::next(running.begin(), static_cast<std::ptrdiff_t>(random() % running.size()));
    if (!leaving.empty()) run = running.find(leaving.back());
    std::erase(leaving, run->first);
    const std::pair<RunId, int> taken = *run;
    running.erase(run);
    return taken;
  }
};

int measure(std::size_t waiting, int shapes, std::string_view terms) {
  Cluster cluster{shapes};
  for (int node = 0; node < kNodes; ++node) {
    cluster.scheduler.set_node(fmt::format("n{}", node), eight_gpus(), "lab", cluster.now);
    cluster.scheduler.set_health(fmt::format("n{}", node), scheduler::Health::ready, cluster.now);
  }
  std::vector<ProjectPolicy> projects;
  for (int project = 0; project < kProjects; ++project) {
    ProjectPolicy& own = projects.emplace_back(ProjectPolicy{fmt::format("p{}", project)});
    if (terms == "guarantees") own.guarantees = {{{.count = {8, 8}}, kNodes * 6 / 10 / kProjects}};
    if (terms == "limits") own.limits.project.gpus = kWholeGpu * 8 * kNodes / kProjects;
  }
  if (!cluster.scheduler.set_projects(projects, cluster.now)) return 1;
  const auto fill_queue = [&] {
    while (cluster.scheduler.cluster().queue.size() < waiting) {
      cluster.submit();
      cluster.settle();
    }
  };
  std::vector<double> times;
  for (int end = 0; end < kEnds; ++end) {
    fill_queue();
    cluster.now += 1s;
    const auto [run, jobs] = cluster.take_one();
    const auto began = std::chrono::steady_clock::now();
    for (int job = 0; job < jobs; ++job) cluster.scheduler.release(run, job, cluster.now);
    cluster.settle();
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count());
  }
  std::ranges::sort(times);
  fmt::print("{:.0f} {:.0f}\n", std::reduce(times.begin(), times.end()) / kEnds, times[kEnds * 99 / 100]);
  return 0;
}

}  // namespace
}  // namespace inspan::bench

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  return inspan::bench::measure(std::stoul(argv[1]), std::stoi(argv[2]), argv[3]);
}
