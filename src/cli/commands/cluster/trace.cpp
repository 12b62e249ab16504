#include "cli/commands/cluster/trace.h"

#include <algorithm>
#include <cmath>

#include "base/csv/writer.h"
#include "base/text/text.h"
#include "cli/imports.h"
#include "protocol/api/usage.h"

namespace inspan::cli {
namespace {

std::string seconds(Duration duration) {
  return fmt::format("{}.{:03}", duration.count() / 1000, duration.count() % 1000);
}

std::string mebibytes(std::optional<Bytes> size) {
  return size ? std::to_string((*size + kMegabyte - Bytes{1}).value / kMegabyte.value) : "";
}

std::vector<std::string> fields_of(const api::TraceRow& run) {
  const MilliGpus each =
      run.share ? std::max(run.share->compute, run.share->memory_part).value_or(MilliGpus{}) : kWholeGpu;
  return {run.name,
          run.project,
          run.user,
          seconds(run.queued_at.time_since_epoch()),
          seconds(run.duration_ms),
          std::to_string(run.nodes),
          run.millicores ? std::to_string(run.millicores->value) : "",
          mebibytes(run.memory_bytes),
          std::to_string(run.gpus),
          std::to_string(run.gpus > 0 ? each.value : 0),
          mebibytes(run.share ? run.share->memory : std::nullopt),
          joined(run.gpu_names, "|"),
          std::to_string(run.priority),
          run.preemptible ? "true" : "false",
          run.max_duration_ms ? seconds(*run.max_duration_ms) : "",
          run.within ? std::string(name_of(*run.within)) : ""};
}

Result<> print_jobs(Client& client, const std::optional<std::string>& project) {
  int never_started = 0;
  for (std::optional<RunId> after = RunId(); after;) {
    INSPAN_TRY(page, client.call(api::kTrace, {*after}));
    if (!after->is_set()) {
      print(
          "name,project,user,creation_time,duration,nodes,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_memory_mib,"
          "gpu_spec,priority,preemptible,max_duration,within\n");
    }
    for (const api::TraceRow& run : page.runs) {
      if (!project || run.project == project) print(csv::format_row(fields_of(run)));
    }
    never_started += page.never_started;
    after = page.next;
  }
  if (never_started > 0 && !project) note(fmt::format("left out {} that never started", counted(never_started, "run")));
  return {};
}

// Prints the nodes. A node with several models of GPU is written as if all its GPUs were of the first one's model.
Result<> print_nodes(Client& client) {
  INSPAN_TRY(state, client.call(api::kClusterState));
  print("sn,cpu_milli,memory_mib,gpu,model,gpu_memory_mib,linked,rack\n");
  for (const api::NodeView& node : state.nodes) {
    const api::GpuView first = node.gpus.empty() ? api::GpuView() : node.gpus.front();
    const auto linked = 1 + std::ranges::count(first.links, LinkKind::nvlink, &GpuLink::kind);
    print(csv::format_row(
        {node.name, std::to_string(std::llround(*node.total.cpus * 1000)), mebibytes(node.total.memory_bytes),
         std::to_string(node.gpus.size()), first.name, node.gpus.empty() ? "" : mebibytes(first.memory_bytes),
         linked > 1 ? std::to_string(linked) : "", node.labels.contains("rack") ? node.labels.at("rack") : ""}));
  }
  return {};
}

}  // namespace

Result<> print_trace(Client& client, const std::string& what, const std::optional<std::string>& project) {
  if (what == "jobs") return print_jobs(client, project);
  if (project) return fail(ErrorKind::invalid, "--project can be combined with --trace only for jobs");
  if (what == "nodes") return print_nodes(client);
  if (what == "projects")
    return client.call(api::kGetProjectPolicies).map([](const net::Response& file) { print(file.body); });
  return fail(ErrorKind::invalid, "--trace: '{}' is not jobs, nodes or projects", printable(what));
}

}  // namespace inspan::cli
