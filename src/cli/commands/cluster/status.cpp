// `inspan status` shows the nodes, what is free on them, and what is waiting.
#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "cli/views/agent_version.h"
#include "cli/views/disk_view.h"
#include "cli/views/formatting.h"
#include "cli/views/offer_view.h"
#include "cli/views/renting_view.h"

namespace inspan::cli {
namespace {

constexpr std::size_t kWaitingShown = 10;

struct StatusArgs : CommonArgs {
  bool verbose = false;
};

Cell status_of(const api::NodeView& node) {
  const std::string name(name_of(node.status));
  if (node.status == NodeStatus::idle) {
    return {fmt::format("idle {}", to_text(std::chrono::floor<std::chrono::seconds>(*node.idle_duration_ms))),
            Colour::green};
  }
  return {name, node.status == NodeStatus::running ? Colour::cyan : Colour::red};
}

std::string nodes_text(const std::vector<api::NodeView>& nodes) {
  Table table({{"NODE", Fit::shrink},
               {"FLEET", Fit::hideable},
               {"STATUS"},
               {"FREE CPUS"},
               {"FREE MEMORY"},
               {"FREE GPUS"},
               {"FREE DISK", Fit::hideable},
               {"PRICE", Fit::hideable},
               {"AGENT", Fit::hideable},
               {"ACTIVITY", Fit::shrink}});
  for (const api::NodeView& node : nodes) {
    const auto part = [](const std::string& free, const std::string& total) {
      return fmt::format("{}/{}", free, total);
    };
    const std::string gpus = part(number_text(node.available.gpus), number_text(node.total.gpus));
    const NodeDisk* disk = work_disk_of(node);
    table.add({node.name, node.fleet, status_of(node),
               part(number_text(node.available.cpus), number_text(node.total.cpus)),
               part(size_text(node.available.memory_bytes), size_text(node.total.memory_bytes)),
               node.gpus.empty() ? kUnknown : gpus + " " + node.gpus.front().name,
               disk != nullptr ? size_text(disk->free_bytes) : "", node.price ? price_text(*node.price) : "",
               agent_version_text(node),
               node.activity.size() > 3 ? counted(std::ssize(node.activity), "run") : joined(node.activity, ", ")});
  }
  return nodes.empty() ? "The cluster has no nodes.\n" : table.render();
}

std::string gpus_text(const std::vector<api::NodeView>& nodes) {
  Table table({{"NODE", Fit::shrink},
               {"GPU"},
               {"NAME"},
               {"MEMORY"},
               {"NUMA"},
               {"NVLINK TO"},
               {"RUN", Fit::shrink},
               {"UUID", Fit::shrink}});
  std::string notes;
  for (const api::NodeView& node : nodes) {
    for (const api::GpuView& gpu : node.gpus) {
      std::vector<std::string> peers;
      for (const GpuLink& link : gpu.links) {
        if (link.kind == LinkKind::nvlink) peers.push_back(std::to_string(link.peer));
      }
      for (const ForeignProcess& outsider : gpu.outsiders)
        notes += paragraph(fmt::format("{}, GPU {}, outside inspan: {}", node.name, gpu.index, to_text(outsider)));
      if (gpu.unified_memory) {
        notes +=
            paragraph(fmt::format("{}, GPU {}: it shares the machine's memory. {} is for the GPU, and the agent's "
                                  "--memory sets how much is for the CPUs",
                                  node.name, gpu.index, to_text(gpu.memory_bytes - gpu.reserved_bytes)));
      }
      const std::string name = gpu.mig ? fmt::format("{} on card {}", gpu.name, gpu.mig->card_index) : gpu.name;
      const Cell idle = gpu.set_aside ? Cell{"(set aside)", Colour::red}
                                      : Cell{gpu.waiting_for ? "(waits for " + *gpu.waiting_for + ")" : kUnknown};
      table.add({node.name, std::to_string(gpu.index), name, to_text(gpu.memory_bytes),
                 gpu.numa_node ? std::to_string(*gpu.numa_node) : kUnknown,
                 peers.empty() ? kUnknown : joined(peers, ","), gpu.runs.empty() ? idle : Cell{joined(gpu.runs, ",")},
                 gpu.uuid});
    }
  }
  return table.empty() ? "" : "\n" + table.render() + (notes.empty() ? "" : "\n" + notes);
}

std::string queue_text(const api::ClusterState& state) {
  Table table({{"WAITING"}, {"USER", Fit::hideable}, {"RESOURCES", Fit::shrink}, {"REASON", Fit::shrink}});
  const std::size_t shown = std::min(kWaitingShown, state.pending.size());
  for (const api::PendingView& run : std::span(state.pending).first(shown))
    table.add({run.name, run.user, run.resources, run.reason});
  const std::int64_t more = state.pending_count - static_cast<std::int64_t>(shown);
  return table.empty() ? "" : "\n" + table.render() + (more > 0 ? fmt::format("and {} more\n", more) : "");
}

Result<int> status(const StatusArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(state, client->call(api::kClusterState));
  if (args.json) {
    print_json(state);
    return 0;
  }
  std::string warnings;
  const auto warn = [&](const std::string& text) { warnings += paragraph("warning: " + text, Colour::yellow); };
  for (const std::string& warning : state.warnings) warn(warning);
  for (const api::NodeView& node : state.nodes) {
    for (const std::string& warning : node.warnings) warn(node.name + ": " + warning);
  }
  print(nodes_text(state.nodes) + (args.verbose ? gpus_text(state.nodes) + disks_text(state.nodes) : "") +
        fleets_text(state) + launches_text(state) + queue_text(state) + (warnings.empty() ? "" : "\n" + warnings));
  return 0;
}

}  // namespace

flags::Command status_command() {
  const auto args = std::make_shared<StatusArgs>();
  return with_common_flags({.name = "status",
                            .summary = "Show the nodes, what is free on them, and what is waiting",
                            .examples = "Example:\n  inspan status -v",
                            .options = {{"-v,--verbose", &args->verbose, "",
                                         "Also list every GPU, with its links and runs, and every disk"}}},
                           args, status);
}

}  // namespace inspan::cli
