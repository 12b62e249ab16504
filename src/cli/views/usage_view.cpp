#include "cli/views/usage_view.h"

#include <algorithm>
#include <map>

#include "base/csv/writer.h"
#include "base/json/time.h"
#include "base/text/text.h"
#include "cli/views/formatting.h"

namespace inspan::cli {
namespace {

using api::UsageBy;
using api::UsageReport;
using api::UsageRow;

// Formats an amount with up to three decimals, fewer as it gets larger, and no trailing zeros.
std::string amount_text(std::optional<double> amount) {
  if (!amount) return kUnknown;
  if (*amount > 0 && *amount < 0.0005) return "<0.001";
  std::string text = fmt::format("{:.{}f}", *amount, *amount >= 100 ? 0 : *amount >= 10 ? 1 : *amount >= 1 ? 2 : 3);
  if (text.find('.') != std::string::npos) text.erase(text.find_last_not_of('0') + 1);
  return text.ends_with('.') ? text.substr(0, text.size() - 1) : text;
}

std::string money_text(double dollars) {
  return dollars == 0 ? "" : dollars < 0.005 ? "<$0.01" : fmt::format("${:.2f}", dollars);
}

// Formats the energy. It is marked as a lower bound if over 5% of the granted time has no measured power.
std::string energy_text(const UsageRow& row) {
  if (!row.energy_kwh) return "";
  const bool is_partial = row.energy_measured_gpu_hours < row.gpu_hours.granted * 0.95;
  const double kwh = *row.energy_kwh;
  std::string text = kwh >= 1 ? amount_text(kwh) + "kWh" : amount_text(kwh * 1000) + "Wh";
  if (!is_partial) return text;
  return text.starts_with('<') ? ">0Wh" : ">" + text;
}

std::string csv_number(std::optional<double> amount) {
  return amount ? fmt::format("{:.6f}", std::max(*amount, 0.0)) : "";
}

std::string heading(const UsageReport& report) {
  return fmt::format("From {} to {}\n\n", local_time(report.since), local_time(report.until));
}

std::string usage_label_of(const UsageReport& report, const UsageRow& row) {
  const std::optional<Time> time = report.by >= UsageBy::hour ? json::parse_time(row.name) : std::nullopt;
  if (!time) return row.name;
  return report.by == UsageBy::day ? row.name.substr(0, row.name.find('T')) : local_time(*time);
}

std::vector<const UsageRow*> rows_of(const UsageReport& report) {
  std::vector<const UsageRow*> rows;
  rows.reserve(report.rows.size() + 1);
  for (const UsageRow& row : report.rows) rows.push_back(&row);
  if (report.others) rows.push_back(&*report.others);
  return rows;
}

std::string capacity_text(const api::CapacityHours& capacity) {
  Table table({{"THE WHOLE CLUSTER"}, {"TOTAL", Fit::right}, {"OF WHICH", Fit::wrap}});
  for (const auto& [label, parts] : {std::pair("GPU-hours", capacity.gpu_hours),
                                     {"core-hours", capacity.cpu_hours},
                                     {"GB-hours", capacity.memory_gb_hours}}) {
    if (parts.total + parts.granted > 0) table.add({label, amount_text(parts.total), parts_text(parts)});
  }
  if (capacity.bill > 0) {
    table.add({"cost", money_text(capacity.bill),
               fmt::format("${:.2f} for jobs, ${:.2f} for what was not granted", capacity.granted_cost,
                           std::max(capacity.bill - capacity.granted_cost, 0.0))});
  }
  return table.empty() ? "" : "\n" + table.render();
}

// A run's GPUs on one node that are alike: idle, with low SM activity, or neither.
struct GpuGroup {
  std::vector<std::string> indices;
  double granted = 0;
  double unused = 0;
  double low_sm = 0;
  double cost = 0;
  double busy = 0;  // This field and the next are percentages multiplied by hours.
  double sm = 0;
  double sm_hours = 0;
};

std::vector<std::pair<std::string, GpuGroup>> groups_of(const UsageRow& row) {
  std::map<std::tuple<std::string, bool, bool>, GpuGroup> groups;
  for (const api::GpuUsage& gpu : row.gpus) {
    const double low_sm = gpu.low_sm_hours.value_or(0);
    if (gpu.unused_hours + low_sm <= 0 || !gpu.busy_percent) continue;
    GpuGroup& group = groups[{gpu.node, *gpu.busy_percent < kIdlePercent, low_sm > 0}];
    group.indices.push_back(std::to_string(gpu.index));
    group.granted += gpu.granted_hours;
    group.unused += gpu.unused_hours;
    group.low_sm += low_sm;
    group.cost += gpu.unused_cost + gpu.low_sm_cost;
    group.busy += *gpu.busy_percent * gpu.granted_hours;
    if (!gpu.sm_percent) continue;
    group.sm += *gpu.sm_percent * gpu.granted_hours;
    group.sm_hours += gpu.granted_hours;
  }
  std::vector<std::pair<std::string, GpuGroup>> sorted;
  sorted.reserve(groups.size());
  for (const auto& [key, group] : groups) sorted.emplace_back(std::get<0>(key), group);
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& each) { return each.second.unused + each.second.low_sm; });
  return sorted;
}

}  // namespace

std::string parts_text(const Capacity& capacity) {
  const auto list = [](std::initializer_list<std::pair<double, const char*>> parts) {
    std::vector<std::string> texts;
    for (const auto& [amount, name] : parts) {
      if (amount > 0) texts.push_back(amount_text(amount) + " " + name);
    }
    return joined(texts, ", ");
  };
  const std::string use =
      list({{capacity.used, "used"}, {capacity.unused, "unused"}, {capacity.unmeasured, "not measured"}});
  const std::string granted = fmt::format("granted ({})", use);
  return list({{capacity.granted, granted.c_str()},
               {capacity.held, "held for guarantees"},
               {capacity.stranded, "stranded"},
               {capacity.unhealthy, "unhealthy"},
               {capacity.free, "free"}}) +
         (capacity.overlap >= 0.0005 ? fmt::format("; less {} in which grants overlap", amount_text(capacity.overlap))
                                     : "");
}

std::string period_text(const UsageReport& report) {
  if (report.rows.empty()) return heading(report) + "No job ran.\n" + capacity_text(report.capacity);
  std::string title(name_of(report.by));
  std::ranges::transform(title, title.begin(), [](char letter) { return static_cast<char>(letter - 'a' + 'A'); });
  Table table({{title, Fit::shrink},
               {"PROJECT", Fit::hideable},
               {"USER", Fit::hideable},
               {""},
               {"REQUESTED", Fit::right},
               {"GRANTED", Fit::right},
               {"USED", Fit::right},
               {"BURST", Fit::right},
               {"UNUSED", Fit::right},
               {"NOT MEASURED", Fit::right},
               {"GPU ENERGY", Fit::right},
               {"COST", Fit::right}});
  std::vector<const UsageRow*> rows = rows_of(report);
  if (rows.size() > 1) rows.push_back(&report.total);
  for (const UsageRow* row : rows) {
    std::vector<Cell> first{{usage_label_of(report, *row), row == &report.total ? Colour::bold : Colour::none},
                            row->project.value_or(""),
                            row->user.value_or("")};
    std::string energy = energy_text(*row);
    std::string cost = money_text(row->cost);
    for (const auto& [label, hours] :
         {std::pair("GPU-hours", row->gpu_hours), {"core-hours", row->cpu_hours}, {"GB-hours", row->memory_gb_hours}}) {
      if (hours.granted == 0 && label == std::string_view("GPU-hours")) continue;
      std::vector<Cell> cells = std::exchange(first, std::vector<Cell>(3));
      cells.insert(cells.end(),
                   {label, amount_text(hours.requested), amount_text(hours.granted), amount_text(hours.used),
                    hours.burst > hours.granted / 20 ? amount_text(hours.burst) : "",
                    hours.used ? amount_text(hours.unused) : kUnknown,
                    hours.unmeasured > hours.granted / 20 ? amount_text(hours.unmeasured) : "",
                    std::exchange(energy, ""), std::exchange(cost, "")});
      table.add(std::move(cells));
    }
  }
  return heading(report) + table.render() + capacity_text(report.capacity);
}

std::string period_csv(const UsageReport& report) {
  const bool of_runs = report.by == UsageBy::run;
  std::vector<std::string> header{std::string(name_of(report.by))};
  if (of_runs) header.insert(header.end(), {"run_id", "project", "user"});
  for (const char* unit : {"gpu_hours", "cpu_hours", "memory_gb_hours"}) {
    for (const char* figure : {"requested", "granted", "used", "unused", "unmeasured"})
      header.push_back(fmt::format("{}_{}", figure, unit));
  }
  header.insert(header.end(), {"job_hours", "cost", "unused_cost", "energy_kwh", "energy_measured_gpu_hours",
                               "low_sm_gpu_hours", "low_sm_cost"});
  std::string text = csv::format_row(header);
  for (const UsageRow* row : rows_of(report)) {
    std::vector<std::string> cells{row->name};
    if (of_runs)
      cells.insert(cells.end(),
                   {row->run_id ? to_text(*row->run_id) : "", row->project.value_or(""), row->user.value_or("")});
    for (const api::HoursView& hours : {row->gpu_hours, row->cpu_hours, row->memory_gb_hours})
      cells.insert(cells.end(), {csv_number(hours.requested), csv_number(hours.granted), csv_number(hours.used),
                                 csv_number(hours.unused), csv_number(hours.unmeasured)});
    cells.insert(cells.end(), {csv_number(row->job_hours), csv_number(row->cost), csv_number(row->unused_cost),
                               csv_number(row->energy_kwh), csv_number(row->energy_measured_gpu_hours),
                               csv_number(row->low_sm_gpu_hours), csv_number(row->low_sm_cost)});
    text += csv::format_row(cells);
  }
  return text;
}

std::string waste_text(const UsageReport& report) {
  const UsageRow& total = report.total;
  Table table({{"RUN", Fit::shrink},
               {"PROJECT", Fit::hideable},
               {"USER"},
               {"NODE", Fit::shrink},
               {"GPU NO.", Fit::shrink},
               {"BUSY", Fit::right},
               {"SM", Fit::right},
               {"GRANTED", Fit::right},
               {"UNUSED", Fit::right},
               {"LOW SM", Fit::right},
               {"WASTE COST", Fit::right}});
  for (const UsageRow& row : report.rows) {
    for (const auto& [node, group] : groups_of(row)) {
      table.add({row.name, *row.project, *row.user, node, joined(group.indices, ","),
                 fmt::format("{:.0f}%", group.granted > 0 ? group.busy / group.granted : 0),
                 group.sm_hours > 0 ? fmt::format("{:.0f}%", group.sm / group.sm_hours) : "",
                 amount_text(group.granted), amount_text(group.unused),
                 group.low_sm > 0 ? amount_text(group.low_sm) : "", money_text(group.cost)});
    }
  }
  std::string sum = fmt::format("In all, {} of the {} GPU-hours that were granted went unused",
                                amount_text(total.gpu_hours.unused), amount_text(total.gpu_hours.granted));
  sum += total.unused_cost > 0 ? ", and cost " + money_text(total.unused_cost) + "." : ".";
  std::string key = "GRANTED and UNUSED are GPU-hours. BUSY is the part of the granted GPU time that was used.";
  if (total.low_sm_gpu_hours) key += " SM is the mean part of the GPU's streaming multiprocessors that was active.";
  if (total.low_sm_gpu_hours > 0) {
    key += " LOW SM is the GPU-hours that were busy with nearly all SMs idle.";
    sum += fmt::format(" Another {} were busy with nearly all SMs idle{}.", amount_text(total.low_sm_gpu_hours),
                       total.low_sm_cost > 0 ? ", and cost " + money_text(total.low_sm_cost) : "");
  }
  if (total.unused_cost + total.low_sm_cost > 0)
    key += " WASTE COST is the part of the run's whole cost that fell on the wasted hours.";
  if (total.gpu_hours.unmeasured >= 0.0005)
    sum += fmt::format(" {} more were not measured.", amount_text(total.gpu_hours.unmeasured));
  if (report.capacity.bill == 0) sum += " No node has a price; `inspan node price` sets one.";
  if (table.empty()) return heading(report) + paragraph(sum);
  return heading(report) + table.render() + (report.others ? "...\n" : "") + "\n" + paragraph(key, Colour::dim) +
         paragraph(sum);
}

std::string waste_csv(const UsageReport& report) {
  std::string text =
      csv::format_row({"run", "run_id", "project", "user", "node", "gpu", "busy_percent", "granted_gpu_hours",
                       "unused_gpu_hours", "unused_cost", "sm_percent", "low_sm_gpu_hours", "low_sm_cost"});
  for (const UsageRow& row : report.rows) {
    for (const api::GpuUsage& gpu : row.gpus) {
      text += csv::format_row({row.name, to_text(*row.run_id), *row.project, *row.user, gpu.node,
                               std::to_string(gpu.index), csv_number(gpu.busy_percent), csv_number(gpu.granted_hours),
                               csv_number(gpu.unused_hours), csv_number(gpu.unused_cost), csv_number(gpu.sm_percent),
                               csv_number(gpu.low_sm_hours), csv_number(gpu.low_sm_cost)});
    }
  }
  return text;
}

}  // namespace inspan::cli
