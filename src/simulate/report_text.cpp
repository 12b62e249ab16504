// Renders the reports as tables.
#include <cmath>

#include "base/text/text.h"
#include "simulate/renting.h"
#include "simulate/report.h"
#include "term/table.h"

namespace inspan::simulate {
namespace {

using term::Fit;

std::string span(double seconds) {
  return inspan::to_text(Duration(std::llround(seconds * 1000)));
}

std::vector<term::Column> wait_columns(const char* subject) {
  return {{subject, Fit::shrink}, {"JOBS", Fit::right}, {"REFUSED", Fit::right}, {"MEAN WAIT", Fit::right},
          {"MEDIAN", Fit::right}, {"P95", Fit::right},  {"MAX", Fit::right},     {"EVICTIONS", Fit::right}};
}

std::vector<term::Cell> row_of_waits(const std::string& name, const Waits& waits) {
  const auto time = [&](double seconds) { return waits.refused == waits.jobs ? "-" : span(seconds); };
  return {name,
          std::to_string(waits.jobs),
          std::to_string(waits.refused),
          time(waits.mean_seconds),
          time(waits.median_seconds),
          time(waits.p95_seconds),
          time(waits.max_seconds),
          std::to_string(waits.evictions)};
}

std::string waits_text(const char* subject, const std::vector<Waits>& rows, const Waits* total) {
  term::Table table(wait_columns(subject));
  for (const Waits& waits : rows) table.add(row_of_waits(waits.name, waits));
  if (total != nullptr && rows.size() > 1) table.add(row_of_waits("(all)", *total));
  return "\n" + table.render();
}

std::string allocation_text(const Report& report) {
  constexpr double kBarWidth = 40;
  term::Table table(
      {{"FROM", Fit::right}, {"WAITING", Fit::right}, {"GPUS ALLOCATED", Fit::right}, {"", Fit::hideable}});
  for (const Period& period : report.allocation) {
    table.add({span(period.from_seconds), fmt::format("{:.1f}", period.waiting_jobs),
               fmt::format("{:.1f}%", period.allocated_percent),
               std::string(std::lround(period.allocated_percent / 100 * kBarWidth), '#')});
  }
  return table.empty() ? "" : "\n" + table.render();
}

std::string heading(const Report& report) {
  return fmt::format("{} on {} with {}", counted(report.waits.jobs, "job"), counted(report.nodes, "node"),
                     counted(report.gpus, "GPU"));
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text = term::paragraph(fmt::format("{}, over {}: {:.1f}% of the GPUs were allocated.", heading(report),
                                                 span(report.span_seconds), report.allocated_percent));
  text += term::paragraph(report.waits.evictions == 0
                              ? "No job was evicted."
                              : fmt::format("{} lost {:.1f} GPU-hours.", counted(report.waits.evictions, "eviction"),
                                            report.lost_gpu_hours));
  if (report.first_refusal) {
    text += term::paragraph(
        fmt::format("{} could never run, such as {}", counted(report.waits.refused, "job"), *report.first_refusal),
        term::Colour::yellow);
  }
  return text + waits_text("PROJECT", report.by_project, &report.waits) + waits_text("SIZE", report.by_size, nullptr) +
         allocation_text(report);
}

std::string to_text(const std::vector<Report>& compared) {
  std::vector<term::Column> columns = wait_columns("SHARING");
  columns.erase(columns.begin() + 1);
  columns.insert(columns.end(), {{"WORSE OFF", Fit::right}, {"BY UP TO", Fit::right}});
  term::Table table(columns);
  for (const Report& report : compared) {
    std::vector<term::Cell> row = row_of_waits(report.sharing, report.waits);
    row.erase(row.begin() + 1);
    row.insert(row.end(), {std::to_string(*report.jobs_waiting_longer), span(*report.most_longer_seconds)});
    table.add(std::move(row));
  }
  return heading(compared.front()) + "\n\n" + table.render() + "\n" +
         term::paragraph("Worse off are the jobs that waited longer than on their project's private cluster.",
                         term::Colour::dim);
}

std::string to_text(const FillReport& report) {
  return term::paragraph(fmt::format("{} asked for {:.2f}% of the {} on {}. {:.2f}% were allocated, and {} dropped.",
                                     counted(report.jobs, "job"), report.asked_percent, counted(report.gpus, "GPU"),
                                     counted(report.nodes, "node"), report.allocated_percent,
                                     counted(report.dropped, "job") + (report.dropped == 1 ? " was" : " were")));
}

std::string to_text(const std::vector<RentingReport>& reports) {
  term::Table table({{"CATALOG"},
                     {"RENTING"},
                     {"BILL", Fit::right},
                     {"IDLE", Fit::right},
                     {"SAVED", Fit::right},
                     {"MACHINES", Fit::right},
                     {"JOBS", Fit::right},
                     {"REFUSED", Fit::right},
                     {"MEAN WAIT", Fit::right},
                     {"P95", Fit::right},
                     {"MAX", Fit::right}});
  std::string refusals;
  for (const RentingReport& report : reports) {
    for (const Bill* bill : {&report.one_each, &report.autoscaled}) {
      const Waits& waits = bill->waits;
      table.add({report.catalog, bill->way, fmt::format("${:.2f}", bill->dollars),
                 fmt::format("${:.2f}", bill->idle_dollars),
                 bill == &report.autoscaled ? fmt::format("{:.1f}%", report.saved_percent) : "",
                 std::to_string(bill->machines), std::to_string(waits.jobs), std::to_string(waits.refused),
                 span(waits.mean_seconds), span(waits.p95_seconds), span(waits.max_seconds)});
    }
    if (report.first_refusal)
      refusals += term::paragraph(fmt::format("\nFirst refused on {}: {}", report.catalog, *report.first_refusal));
  }
  return table.render() + refusals;
}

}  // namespace inspan::simulate
