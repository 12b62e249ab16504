// The route for reading what a run has used.
#include <cmath>

#include "protocol/api/routes.h"
#include "server/http/routes/routes.h"
#include "server/http/views/live_run_views.h"
#include "server/http/views/run_view.h"
#include "server/store/samples.h"

namespace inspan::server {
namespace {

// Returns the mean, rounded to one decimal.
std::optional<double> mean_of(const std::optional<Measurement>& level, double units_in_one = 1) {
  return level ? std::optional(std::round(level->mean / units_in_one * 10) / 10) : std::nullopt;
}

void show_percent(const std::optional<Measurement>& level, double units_in_one, std::optional<double>& mean,
                  std::optional<double>& peak) {
  if (!level) return;
  mean = mean_of(level, units_in_one);
  peak = static_cast<double>(level->peak) / units_in_one;
}

void show_bytes(const std::optional<Measurement>& level, std::optional<Bytes>& mean, std::optional<Bytes>& peak) {
  if (!level) return;
  mean = Bytes{std::llround(level->mean)};
  peak = Bytes{level->peak};
}

api::SampleView sample_view(const Sample& sample) {
  api::SampleView view{.time = sample.time, .span_ms = sample.span};
  show_percent(sample.cpu, 10, view.cpu_percent, view.peak_cpu_percent);
  show_bytes(sample.memory, view.memory_bytes, view.peak_memory_bytes);
  for (const GpuSample& gpu : sample.gpus) {
    api::GpuSampleView& shown = view.gpus.emplace_back(api::GpuSampleView{.index = gpu.index});
    show_percent(gpu.utilization, 1, shown.utilization_percent, shown.peak_utilization_percent);
    show_bytes(gpu.memory, shown.memory_bytes, shown.peak_memory_bytes);
    shown.sm_percent = mean_of(gpu.sm);
    shown.tensor_percent = mean_of(gpu.tensor);
    shown.memory_bandwidth_percent = mean_of(gpu.memory_bandwidth);
    shown.power_watts = mean_of(gpu.power, 1000);
    shown.throttled_percent = mean_of(gpu.throttled);
  }
  return view;
}

// Downsamples to about `points` samples. The newest is left as it is, since it is what the job uses now.
std::vector<Sample> at_most(std::vector<Sample> samples, int points) {
  if (std::ssize(samples) <= points) return samples;
  const Sample newest = samples.back();
  samples.pop_back();
  samples = resample(samples, std::max(Duration(1), (newest.time - samples.front().time) / std::max(1, points - 2)));
  samples.push_back(newest);
  return samples;
}

Result<> add_samples(StoreReaders& store, const Attempt& attempt, std::optional<int> points, api::JobMetrics& job) {
  INSPAN_TRY(samples, store::read_samples(store.samples, attempt.key));
  std::optional<Sample> overall = attempt.live() ? std::nullopt : attempt.progress.ending->used;
  if (!overall && !samples.empty()) {
    overall.emplace();
    for (const Sample& sample : samples) merge_into(*overall, sample);
  }
  if (overall) {
    job.overall = sample_view(*overall);
    job.peak_memory_bytes = job.overall->peak_memory_bytes;
  }
  if (points) samples = at_most(std::move(samples), std::max(1, *points));
  for (const Sample& sample : samples) job.samples.push_back(sample_view(sample));
  return {};
}

Result<api::RunMetrics> metrics_of(StoreReaders& store, const Run& run, const api::RunView& view,
                                   const api::MetricsParams& params) {
  api::RunMetrics metrics{view.name, view.id, view.status, view.reason, view.finished_at, {}};
  INSPAN_TRY(jobs, count_jobs(store, run, params.attempt));
  const int last = params.job.value_or(jobs - 1);
  for (int number = params.job.value_or(0); number <= last; ++number) {
    INSPAN_TRY(attempt, find_attempt(store, run, number, params.attempt));
    const bool is_earlier = attempt && attempt->key.number != view.jobs.front().attempts;
    const api::JobView shown = is_earlier ? view_of(run, *attempt) : view.jobs.at(number);
    api::JobMetrics& job = metrics.jobs.emplace_back(
        api::JobMetrics{number, shown.status, shown.node, shown.attempts, shown.granted, shown.limit, shown.devices});
    if (attempt) INSPAN_CHECK(add_samples(store, *attempt, params.points, job));
  }
  return metrics;
}

Result<> read_metrics(Call& call, StoreReaders& store, const api::MetricsParams& params,
                      const LiveRunViews& live_views) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  if (run.state.elements) {
    return fail(ErrorKind::not_found, "{0} has no metrics of its own; `inspan ps -a --of {0}` lists its {1}",
                run.submission->name, run.state.serving ? "replicas" : "elements");
  }
  INSPAN_TRY(waits, live_views.wait_for_fresh_samples(call, store, run));
  if (waits) return {};
  INSPAN_TRY(view, view_of(store, run));
  live_views.with_live_facts(
      call, {std::move(view)}, [&call, run, params](StoreReaders& later, const std::vector<api::RunView>& views) {
        return metrics_of(later, run, views.front(), params).map([&](const api::RunMetrics& metrics) {
          call.answer(metrics);
        });
      });
  return {};
}

}  // namespace

void add_metrics_routes(Router& router, const LiveRunViews& live_views) {
  router.add(api::kRunMetrics, read_metrics, live_views);
}

}  // namespace inspan::server
