#include "cli/views/metrics_view.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/os/system.h"
#include "cli/views/formatting.h"
#include "term/sparkline.h"

namespace inspan::cli {
namespace {

constexpr int kMaxSparklineWidth = 40;
constexpr int kMinSparklineWidth = 6;
constexpr int kWidthWithoutTerminal = 120;
constexpr Duration kStaleAfter = std::chrono::seconds(15);

struct MeanAndPeak {
  std::optional<double> mean;
  std::optional<double> peak;
};

// A time series of one job, such as a GPU's memory, and how to format it.
struct Series {
  std::function<MeanAndPeak(const api::SampleView&)> figures;
  std::function<std::string(double)> text;
  std::string against;  // The text that follows the figure, such as "/8GB".
  double full = 0;      // The top of the sparkline, unless the job went higher.
};

MeanAndPeak bytes_figures(std::optional<Bytes> mean, std::optional<Bytes> peak) {
  if (!mean || !peak) return {};
  return {static_cast<double>(mean->value), static_cast<double>(peak->value)};
}

Series memory_series(std::function<MeanAndPeak(const api::SampleView&)> figures, Bytes granted) {
  return {std::move(figures), [](double bytes) { return to_text(Bytes{static_cast<std::int64_t>(bytes)}); },
          "/" + to_text(granted), static_cast<double>(granted.value)};
}

api::GpuSampleView gpu_in(const api::SampleView& sample, int index) {
  const auto gpu = std::ranges::find(sample.gpus, index, &api::GpuSampleView::index);
  return gpu == sample.gpus.end() ? api::GpuSampleView() : *gpu;
}

// Returns the job's latest sample, or null if it has sent none lately.
const api::SampleView* current_sample(const api::JobMetrics& job) {
  return !job.samples.empty() && os::now() - job.samples.back().time < kStaleAfter ? &job.samples.back() : nullptr;
}

std::string label_of(const api::DeviceView& device) {
  return fmt::format("gpu {} {}", device.index, device.name);
}

// Adds the sparkline, and beside it the current figure or, for a job that is over, the average and the peak.
void add_cells(const api::JobMetrics& job, const Series& series, int width, std::vector<Cell>& row) {
  const MeanAndPeak overall = job.overall ? series.figures(*job.overall) : MeanAndPeak();
  std::vector<term::Point> points;
  points.reserve(job.samples.size());
  for (const api::SampleView& sample : job.samples)
    points.push_back({sample.time, sample.span_ms, series.figures(sample).peak});
  const double full = std::max(series.full, overall.peak.value_or(0));
  row.emplace_back(points.empty() ? ""
                                  : term::sparkline(points, points.front().end - points.front().span, points.back().end,
                                                    full, width),
                   Colour::cyan);

  const api::SampleView* current = current_sample(job);
  const std::optional<double> now = current != nullptr ? series.figures(*current).mean : std::nullopt;
  const bool over = is_final(job.status);
  const std::optional<double> shown = over ? overall.peak : now;
  row.emplace_back(over && overall.mean ? series.text(*overall.mean) : "");
  row.push_back(shown ? Cell(series.text(*shown) + series.against) : Cell("no data", Colour::dim));
}

Table table_of(const api::JobMetrics& job, int width) {
  const char* last = is_final(job.status) ? "PEAK" : "NOW";
  Table table({{""},
               {width < 11 ? "BUSY" : "UTILISATION", Fit::hideable},
               {"AVG", Fit::right},
               {last, Fit::right},
               {"MEMORY", Fit::hideable},
               {"AVG", Fit::right},
               {last, Fit::right}});
  const auto add_row = [&](const std::string& label, const Series& busy, const Series& memory) {
    std::vector<Cell> row{label};
    add_cells(job, busy, width, row);
    add_cells(job, memory, width, row);
    table.add(std::move(row));
  };
  const double cores = job.granted.cpus.value_or(0);
  add_row(
      "cpu",
      {[](const api::SampleView& sample) { return MeanAndPeak{sample.cpu_percent, sample.peak_cpu_percent}; },
       [](double percent) { return fmt::format("{:.2f}", percent / 100); },
       fmt::format("/{} {}", number_text(cores), cores == 1 ? "core" : "cores"), cores * 100},
      memory_series(
          [](const api::SampleView& sample) { return bytes_figures(sample.memory_bytes, sample.peak_memory_bytes); },
          job.granted.memory_bytes.value_or(Bytes{})));
  for (const api::DeviceView& device : job.devices) {
    const auto busy = [&](const api::SampleView& sample) {
      const api::GpuSampleView gpu = gpu_in(sample, device.index);
      return MeanAndPeak{gpu.utilization_percent, gpu.peak_utilization_percent};
    };
    const auto memory = [&](const api::SampleView& sample) {
      const api::GpuSampleView gpu = gpu_in(sample, device.index);
      return bytes_figures(gpu.memory_bytes, gpu.peak_memory_bytes);
    };
    add_row(label_of(device), {busy, [](double percent) { return fmt::format("{:.0f}%", percent); }, "", 100},
            memory_series(memory, device.memory_bytes));
  }
  return table;
}

struct ActivityColumn {
  const char* title;
  std::optional<double> api::GpuSampleView::* figure;
  const char* unit;
};
constexpr auto kActivityColumns = std::to_array<ActivityColumn>({
    {"SM", &api::GpuSampleView::sm_percent, "%"},
    {"TENSOR", &api::GpuSampleView::tensor_percent, "%"},
    {"BANDWIDTH", &api::GpuSampleView::memory_bandwidth_percent, "%"},
    {"POWER", &api::GpuSampleView::power_watts, "W"},
    {"THROTTLED", &api::GpuSampleView::throttled_percent, "%"},
});

// Returns a table of how hard each GPU works now or, for a job that is over, on average. A figure that no GPU ever
// reported has no column.
std::string activity_text(const api::JobMetrics& job) {
  if (!job.overall) return "";
  const bool over = is_final(job.status);
  std::vector<ActivityColumn> measured;
  std::vector<Column> columns{{over ? "AVERAGE" : "NOW"}};
  for (const ActivityColumn& column : kActivityColumns) {
    if (std::ranges::none_of(job.overall->gpus, [&](const auto& gpu) { return (gpu.*column.figure).has_value(); }))
      continue;
    measured.push_back(column);
    columns.push_back({column.title, Fit::right});
  }
  if (measured.empty()) return "";
  Table table(std::move(columns));
  const api::SampleView* sample = over ? &*job.overall : current_sample(job);
  for (const api::DeviceView& device : job.devices) {
    const api::GpuSampleView gpu = sample != nullptr ? gpu_in(*sample, device.index) : api::GpuSampleView();
    std::vector<Cell> row{label_of(device)};
    for (const ActivityColumn& column : measured) {
      const std::optional<double>& value = gpu.*column.figure;
      row.push_back(value ? Cell(fmt::format("{:.0f}{}", *value, column.unit)) : Cell(kUnknown, Colour::dim));
    }
    table.add(std::move(row));
  }
  return "\n" + table.render();
}

std::string job_text(const api::JobMetrics& job) {
  const Cell status = status_cell(job.status);
  std::string heading = fmt::format("\nJob {}: {}", job.job, coloured(status.text, status.colour));
  if (!job.node) return heading + "\n";
  heading += " on " + *job.node;
  if (job.attempt > 1) heading += fmt::format(", attempt {}", job.attempt);
  if (!job.overall && is_final(job.status)) return heading + "; nothing was measured\n";
  if (job.overall) heading += fmt::format(", over {}", to_text(job.overall->span_ms));
  if (job.limit.memory_bytes != job.granted.memory_bytes) {
    heading += "; memory may burst" + (job.limit.memory_bytes ? " to " + to_text(*job.limit.memory_bytes) : "");
  }
  const int room = term::terminal_width().value_or(kWidthWithoutTerminal);
  const int spare = room - table_of(job, kMaxSparklineWidth).width();
  return heading + "\n" +
         table_of(job, std::clamp(kMaxSparklineWidth + (spare - 1) / 2, kMinSparklineWidth, kMaxSparklineWidth))
             .render() +
         activity_text(job);
}

}  // namespace

std::string metrics_text(const api::RunMetrics& run) {
  const Cell status = status_cell(run.status);
  std::string text = fmt::format("{}: {}", coloured(run.run, Colour::bold), coloured(status.text, status.colour));
  if (run.finished_at) text += fmt::format(", finished {}", local_time(*run.finished_at));
  text += "\n";
  if (run.reason) text += paragraph("  " + *run.reason);
  for (const api::JobMetrics& job : run.jobs) text += job_text(job);
  return text;
}

}  // namespace inspan::cli
