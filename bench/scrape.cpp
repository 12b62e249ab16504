// Times a scrape of 10,000 GPUs, each with two jobs in shares. Prints milliseconds: in all, the longest that the engine
// is held at a time, and then the size in MB.
#include "server/http/views/scrape.h"

#include <algorithm>
#include <chrono>

#include "core/control/control.h"

namespace inspan::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr int kNodes = 1250;
constexpr int kGpus = 8;
constexpr int kProjects = 20;
constexpr Time kNow{std::chrono::hours(1000)};

control::State full_cluster() {
  control::State state;
  for (int node = 0; node < kNodes; ++node) {
    Hello hello{.hardware = {.cpus = kCore * 128, .memory = kGigabyte * 1024}};
    for (int index = 0; index < kGpus; ++index) {
      hello.hardware.gpus.push_back({.uuid = fmt::format("GPU-{:08}-0000-0000-0000-{:012}", node, index),
                                     .index = index,
                                     .name = "H100",
                                     .product = "NVIDIA H100 80GB HBM3",
                                     .memory = kGigabyte * 80});
    }
    control::on_hello(state, {fmt::format("node-{}", node), "lab", LinkId(node + 1)}, hello, kNow);
  }
  Submission submission{.user = "ann"};
  submission.spec.resources.gpu = GpuRequest{.count = {1, 1}, .share = Share{.compute = MilliGpus{500}}};
  for (int run = 0; run < kNodes * kGpus * 2; ++run) {
    submission.project = fmt::format("project-{}", run % kProjects);
    invariant(control::on_submit(state, submission, kNow).has_value(), "the benchmark's runs are accepted");
  }
  control::finish_step(state, kNow);
  invariant(state.scheduler.cluster().queue.size() == 0, "the benchmark's runs all fit");
  return state;
}

std::vector<GpuGauges> gauges_of(const control::State& state, const control::NodeState& node) {
  const Bytes some{12'345'678'901};
  std::vector<GpuGauges> all;
  all.reserve(kGpus);
  for (const Gpu& gpu : node.record.hardware.gpus)
    all.push_back({gpu.uuid, some, 97, 41, {}, {78, 45, 39, 612'345, Throttle::power}, 67, 123'456'789'012});
  for (const AttemptKey& key : node.attempts) {
    const int index = state.runs.at(key.run).jobs.front().grant.devices.front().index;
    all.at(index).tenants.push_back({key, some, 48, some, some, Duration(12), {.power_milliwatts = 306'172}});
  }
  return all;
}

void measure() {
  const control::State state = full_cluster();
  server::GaugeCache gauges;
  for (const auto& [name, node] : state.nodes) gauges.put(name, gauges_of(state, node));
  std::vector<std::string> projects;
  for (const auto& [name, project_id] : state.scheduler.projects().by_name()) projects.push_back(name);

  const auto began = Clock::now();
  server::MetricsScrape scrape;
  Milliseconds longest{};
  for (bool more = true; more;) {
    const auto before = Clock::now();
    more = scrape.copy_some(state, kNow);
    longest = std::max<Milliseconds>(longest, Clock::now() - before);
  }
  metrics::Page page;
  scrape.write(page, gauges, projects);
  const std::size_t size = page.text().size();
  fmt::print("{:.1f} {:.2f} {}\n", Milliseconds(Clock::now() - began).count(), longest.count(), size >> 20U);
}

}  // namespace
}  // namespace inspan::bench

int main() {
  inspan::bench::measure();
}
