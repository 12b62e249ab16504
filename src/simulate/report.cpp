#include "simulate/report.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/json/codec_impl.h"
#include "base/text/text.h"

INSPAN_JSON(inspan::simulate::Report);
INSPAN_JSON(std::vector<inspan::simulate::Report>);
INSPAN_JSON(inspan::simulate::FillReport);

namespace inspan::simulate {
namespace {

constexpr int kPeriods = 12;

double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

int gpus_in(const Trace& trace) {
  int gpus = 0;
  for (const TraceNode& node : trace.nodes) gpus += static_cast<int>(node.hardware.gpus.size());
  return gpus;
}

double percent_of(double thousandths, int gpus) {
  return gpus == 0 ? 0 : rounded(thousandths / 10 / gpus);
}

// Returns the sort key and the name of a job's size: no GPU, a share, and then up to each power of two.
std::pair<int, std::string> size_of(const scheduler::Demand& demand) {
  const std::int64_t thousandths = demand.least().gpus.value;
  if (thousandths == 0) return {-1, "no GPU"};
  if (thousandths < kWholeGpu.value) return {0, "a share"};
  const auto most = static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>((thousandths + 999) / 1000)));
  return {most, most <= 2 ? counted(most, "GPU") : fmt::format("{}..{} GPUs", most / 2 + 1, most)};
}

void add_allocation(const std::vector<TimelinePoint>& timeline, Report& report) {
  const Time first = timeline.front().at;
  report.span_seconds = in_seconds(timeline.back().at - first);
  if (report.span_seconds == 0) return;
  const double length = report.span_seconds / kPeriods;
  std::vector<std::pair<double, double>> sums(kPeriods);
  for (std::size_t at = 0; at + 1 < timeline.size(); ++at) {
    const double from = in_seconds(timeline[at].at - first) / length;
    const double to = in_seconds(timeline[at + 1].at - first) / length;
    for (int period = static_cast<int>(from); period < kPeriods && period < to; ++period) {
      const double part = std::min<double>(to, period + 1) - std::max<double>(from, period);
      sums[period].first += part * static_cast<double>(timeline[at].allocated.value);
      sums[period].second += part * timeline[at].waiting;
    }
  }
  double all = 0;
  for (int period = 0; period < kPeriods; ++period) {
    report.allocation.push_back(
        {rounded(period * length), percent_of(sums[period].first, report.gpus), rounded(sums[period].second)});
    all += sums[period].first;
  }
  report.allocated_percent = percent_of(all / kPeriods, report.gpus);
}

}  // namespace

double rounded(double number) {
  return std::round(number * 100) / 100;
}

Waits waits_of(const std::string& name, const std::vector<const JobResult*>& job_results) {
  Waits waits{printable(name), static_cast<int>(job_results.size())};
  std::vector<double> seconds;
  for (const JobResult* job_result : job_results) {
    waits.evictions += job_result->evictions;
    waits.refused += job_result->ran ? 0 : 1;
    if (job_result->ran) waits.mean_seconds += seconds.emplace_back(in_seconds(job_result->delay));
  }
  if (seconds.empty()) return waits;
  std::ranges::sort(seconds);
  waits.mean_seconds = rounded(waits.mean_seconds / static_cast<double>(seconds.size()));
  waits.median_seconds = seconds[(seconds.size() - 1) / 2];
  waits.p95_seconds = seconds[(seconds.size() * 95 + 99) / 100 - 1];
  waits.max_seconds = seconds.back();
  return waits;
}

Report report_of(const Trace& trace, const Replay& replay, std::string sharing, const Replay* alone) {
  Report report{.sharing = std::move(sharing),
                .nodes = static_cast<int>(trace.nodes.size()),
                .gpus = gpus_in(trace),
                .lost_gpu_hours = rounded(replay.lost_gpu_hours),
                .first_refusal = replay.first_refusal};
  std::vector<const JobResult*> all;
  std::map<std::string, std::vector<const JobResult*>> projects;
  std::map<std::pair<int, std::string>, std::vector<const JobResult*>> sizes;
  for (std::size_t job = 0; job < trace.jobs.size(); ++job) {
    const JobResult* job_result = all.emplace_back(&replay.job_results[job]);
    projects[trace.jobs[job].project].push_back(job_result);
    sizes[size_of(*trace.jobs[job].demand)].push_back(job_result);
    if (alone == nullptr) continue;
    const JobResult& own = alone->job_results[job];
    const double longer = own.ran && job_result->ran ? in_seconds(job_result->delay - own.delay) : 0;
    report.jobs_waiting_longer =
        report.jobs_waiting_longer.value_or(0) + (longer > 0 || (own.ran && !job_result->ran) ? 1 : 0);
    report.most_longer_seconds = std::max(report.most_longer_seconds.value_or(0), longer);
  }
  report.waits = waits_of("all", all);
  for (const auto& [name, job_results] : projects) report.by_project.push_back(waits_of(name, job_results));
  for (const auto& [size, job_results] : sizes) report.by_size.push_back(waits_of(size.second, job_results));
  add_allocation(replay.timeline, report);
  return report;
}

FillReport report_of(const Trace& trace, const FillResult& filled) {
  const int gpus = gpus_in(trace);
  return {static_cast<int>(trace.nodes.size()),
          gpus,
          static_cast<int>(trace.jobs.size()),
          static_cast<int>(std::ranges::count_if(filled.placements, [](const auto& each) { return each.empty(); })),
          percent_of(static_cast<double>(filled.asked.value), gpus),
          percent_of(static_cast<double>(filled.allocated.value), gpus)};
}

}  // namespace inspan::simulate
