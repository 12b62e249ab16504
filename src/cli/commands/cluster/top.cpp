// `inspan top` is a live view of every GPU and the jobs on it.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"
#include "cli/views/offer_view.h"
#include "cli/views/usage_view.h"
#include "protocol/api/overview.h"

namespace inspan::cli {
namespace {

struct TopArgs : CommonArgs {
  std::optional<std::string> node;
  std::optional<std::string> fleet;
  bool once = false;
};

// Draws a GPU's bar: solid for what is used, shaded for what is granted but not used, and dotted for the rest.
std::string bar_of(const api::GpuOverview& gpu) {
  constexpr int kCells = 10;
  double granted = 0;
  for (const api::TenantOverview& tenant : gpu.tenants) granted += tenant.part;
  std::string bar;
  for (int cell = 0; cell < kCells; ++cell) {
    const double middle = (cell + 0.5) / kCells;
    bar += middle < gpu.busy_percent.value_or(0) / 100.0 ? "█" : middle < granted ? "░" : "·";
  }
  return bar;
}

std::string percent_text(std::optional<int> percent) {
  return percent ? fmt::format("{}%", *percent) : kUnknown;
}

// Labels a GPU that has no job. A guaranteed cell is not bound to GPUs until it is used, so nobody can say which of a
// node's GPUs are the held ones.
const char* unused_gpu_text(const api::NodeOverview& node) {
  if (node.status == NodeStatus::draining) return "draining";
  if (node.status == NodeStatus::unhealthy) return "unhealthy";
  if (node.capacity.held > 0) return node.capacity.free > 0 ? "free or held" : "held";
  return node.capacity.free > 0 ? "free" : "stranded";
}

// How many of a GPU's own figures the terminal has room for.
enum class Detail : std::uint8_t { sm_only, with_power, all };

// Returns a GPU's own figures. A figure that the GPU does not report is blank, so a column that no GPU fills is left
// out.
std::vector<Cell> activity_cells(const api::GpuOverview& gpu, Detail detail) {
  const auto text = [&](std::optional<double> value, const char* unit, Detail least) {
    return value && detail >= least ? fmt::format("{:.0f}{}", *value, unit) : "";
  };
  const bool is_low = std::ranges::any_of(gpu.tenants, &api::TenantOverview::low_sm);
  // A GPU at its power limit is simply working hard, which is not worth a column of a narrow terminal.
  const Throttle throttle = gpu.throttle.value_or(Throttle::none);
  const bool is_degraded = throttle == Throttle::thermal || throttle == Throttle::hardware;
  const bool shows_throttle = is_degraded || (throttle == Throttle::power && detail == Detail::all);
  return {{text(gpu.sm_percent, "%", Detail::sm_only), is_low ? Colour::yellow : Colour::none},
          text(gpu.tensor_percent, "%", Detail::all),
          text(gpu.memory_bandwidth_percent, "%", Detail::all),
          text(gpu.power_watts, "W", Detail::with_power),
          text(gpu.temperature_celsius, "C", Detail::all),
          {shows_throttle ? std::string(name_of(throttle)) : "", is_degraded ? Colour::red : Colour::none}};
}

void add_gpu(const api::NodeOverview& node, const api::GpuOverview& gpu, Detail detail, Table& table) {
  const bool is_silent = node.status == NodeStatus::unknown || node.status == NodeStatus::lost;
  std::vector<Cell> first{&gpu == node.gpus.data() ? node.name : "", std::to_string(gpu.index), gpu.name, bar_of(gpu)};
  std::ranges::move(activity_cells(gpu, detail), std::back_inserter(first));
  bool says_no_shares = gpu.whole_only.has_value();
  const auto add = [&](std::vector<Cell> rest, bool low_sm) {
    std::vector<Cell> cells = std::exchange(first, std::vector<Cell>(first.size()));
    std::ranges::move(rest, std::back_inserter(cells));
    std::vector<std::string> notes;
    if (low_sm) notes.emplace_back("low SM");
    if (std::exchange(says_no_shares, false)) notes.emplace_back("no shares");
    cells.emplace_back(joined(notes, ", "), low_sm ? Colour::yellow : Colour::dim);
    table.add(std::move(cells));
  };
  for (const api::TenantOverview& tenant : gpu.tenants) {
    add({fmt::format("{:.0f}%", tenant.part * 100),
         {percent_text(tenant.busy_percent),
          tenant.busy_percent.value_or(100) < kIdlePercent ? Colour::yellow : Colour::none},
         size_text(tenant.used_bytes) + "/" + to_text(tenant.memory_bytes),
         tenant.user,
         tenant.run.value_or("(of " + tenant.project + ")")},
        tenant.low_sm);
  }
  const auto note = is_silent ? std::optional<std::string>("its node is silent") : gpu.out_of_service;
  if (note || gpu.tenants.empty()) {
    add({"", "", "", "", note ? Cell(*note, Colour::red) : Cell(unused_gpu_text(node), Colour::dim)}, false);
  }
}

Table table_of(const api::Overview& view, Detail detail) {
  Table table({{"NODE", Fit::shrink},
               {"GPU", Fit::right},
               {"MODEL", Fit::hideable},
               {""},
               {"SM", Fit::right},
               {"TENSOR", Fit::right},
               {"BANDWIDTH", Fit::right},
               {"POWER", Fit::right},
               {"TEMP", Fit::right},
               {"THROTTLE"},
               {"GRANTED", Fit::right},
               {"BUSY", Fit::right},
               {"MEMORY", Fit::right},
               {"USER", Fit::hideable},
               {"RUN", Fit::shrink},
               {"NOTE"}});
  for (const api::NodeOverview& node : view.nodes) {
    for (const api::GpuOverview& gpu : node.gpus) add_gpu(node, gpu, detail, table);
  }
  return table;
}

// Explains the table's NOTE column. The text goes above the table, since a terminal may have no room for the table's
// end.
std::string notes_text(const api::Overview& view) {
  int low_sm = 0;
  std::map<std::string, int> whole_only;
  for (const api::NodeOverview& node : view.nodes) {
    for (const api::GpuOverview& gpu : node.gpus) {
      if (std::ranges::any_of(gpu.tenants, &api::TenantOverview::low_sm)) ++low_sm;
      if (gpu.whole_only) ++whole_only[*gpu.whole_only];
    }
  }
  std::string text;
  if (low_sm > 0) {
    text += paragraph(fmt::format("Low SM: {} {} busy but hardly working, with nearly all SMs idle.",
                                  counted(low_sm, "GPU"), low_sm == 1 ? "is" : "are"),
                      Colour::yellow);
  }
  for (const auto& [cause, count] : whole_only) {
    text += paragraph(fmt::format("No shares: {} granted only whole, since {}.",
                                  count == 1 ? "1 GPU is" : fmt::format("each of {} GPUs is", count), cause));
  }
  return text;
}

std::string top_text(const api::Overview& view) {
  Table table = table_of(view, Detail::all);
  for (const Detail less : {Detail::with_power, Detail::sm_only}) {
    if (const auto room = term::terminal_width(); room && table.width() > *room) table = table_of(view, less);
  }
  Capacity capacity;
  for (const api::NodeOverview& node : view.nodes) add_to(capacity, node.capacity);
  if (table.empty()) return "There is no GPU to show. `inspan status` shows the nodes.\n";
  return paragraph(fmt::format("{}: {}", counted(std::llround(capacity.total), "GPU"), parts_text(capacity)),
                   Colour::bold) +
         fmt::format("{} waiting{}\n", counted(view.pending_count, "run"),
                     view.hourly_cost > 0 ? "; the cluster costs " + price_text(view.hourly_cost) + " an hour" : "") +
         notes_text(view) +
         paragraph(
             "GRANTED and BUSY are percentages of one GPU's time, and MEMORY is used/granted. The columns before "
             "GRANTED describe the whole GPU.",
             Colour::dim) +
         "\n" + table.render();
}

Result<> top(Client& client, const TopArgs& args) {
  const bool is_live = !args.once && !args.json && term::is_terminal(STDOUT_FILENO);
  term::LiveView live;
  while (true) {
    INSPAN_TRY(view, client.call(api::kOverview, {}, {}, is_live ? kLongPoll : RequestOptions()));
    std::erase_if(view.nodes, [&](const api::NodeOverview& node) {
      return node.name != args.node.value_or(node.name) || node.fleet != args.fleet.value_or(node.fleet);
    });
    if (view.nodes.empty() && (args.node || args.fleet))
      return fail(ErrorKind::not_found, "there is no such node; `inspan fleet` lists them");
    if (!is_live) {
      args.json ? print_json(view) : print(top_text(view));
      return {};
    }
    live.show(top_text(view));
    client.sleep(std::chrono::seconds(2));
  }
}

}  // namespace

flags::Command top_command() {
  const auto args = std::make_shared<TopArgs>();
  return with_client({.name = "top",
                      .summary = "Watch every GPU and the jobs on it",
                      .examples = "On a terminal, the view updates until Ctrl-C.\n\nExample:\n  inspan top --fleet lab",
                      .options = {{"--node", &args->node, "NAME", "Only this node"},
                                  {"--fleet", &args->fleet, "NAME", "Only this fleet's nodes"},
                                  {"--once", &args->once, "", "Print the view once and exit"},
                                  json_option(*args)}},
                     args, top);
}

}  // namespace inspan::cli
