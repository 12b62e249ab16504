#include "simulate/trace.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/csv/reader.h"
#include "base/text/ascii.h"
#include "config/schema/document.h"
#include "config/task/task.h"

namespace inspan::simulate {
namespace {

using csv::Column;
using csv::Reader;

constexpr std::int64_t kMaxNodes = 200'000;
constexpr std::int64_t kMaxMebibytes = std::int64_t{1} << 30;

// These are the defaults for what a file does not say.
constexpr Bytes kUsualGpuMemory = kGigabyte * 80;
constexpr int kUsualNodeGpus = 8;

using NodeCounts = std::vector<std::pair<std::string, int>>;  // The number of nodes of each project, in file order.

Hardware with_gpus(Hardware hardware, int count, const std::string& model, Bytes memory, int linked) {
  for (int index = 0; index < count; ++index) {
    Gpu& gpu =
        hardware.gpus.emplace_back(Gpu{.uuid = std::to_string(index), .index = index, .name = model, .memory = memory});
    for (int peer = 0; linked > 1 && peer < count; ++peer) {
      if (peer != index)
        gpu.links.push_back({peer, peer / linked == index / linked ? LinkKind::nvlink : LinkKind::system});
    }
  }
  return hardware;
}

Result<std::vector<TraceNode>> read_nodes(Reader& table) {
  INSPAN_TRY(name, table.required({"sn", "name", "node"}));
  INSPAN_TRY(cpu, table.required({"cpu_milli"}));
  INSPAN_TRY(memory, table.required({"memory_mib"}));
  INSPAN_TRY(gpu, table.required({"gpu", "gpus"}));
  const Column model = table.column({"model"});
  const Column gpu_memory = table.column({"gpu_memory_mib"});
  const Column linked = table.column({"linked"});
  const Column rack = table.column({"rack"});
  std::vector<TraceNode> nodes;
  std::set<std::string, std::less<>> names;
  INSPAN_CHECK(table.each_row([&]() -> Result<> {
    if (table.text(name).empty()) return table.error(name, "the node has no name");
    if (!names.emplace(table.text(name)).second) return table.error(name, shown(table.text(name)) + " is given twice");
    if (std::ssize(nodes) == kMaxNodes)
      return table.error(name, fmt::format("there are more than the limit of {} nodes", kMaxNodes));
    INSPAN_TRY(millicores, table.required_integer(cpu, 1'000'000'000));
    INSPAN_TRY(mebibytes, table.required_integer(memory, kMaxMebibytes));
    INSPAN_TRY(count, table.required_integer(gpu, kMaxGpusPerNode));
    INSPAN_TRY(each, table.integer(gpu_memory, kMaxMebibytes));
    INSPAN_TRY(group, table.integer(linked, kMaxGpusPerNode));
    if (millicores == 0 || mebibytes == 0 || each == 0)
      return table.error(millicores == 0 ? cpu : mebibytes == 0 ? memory : gpu_memory, "it must be more than 0");
    Hardware hardware{.cpus = {millicores}, .memory = kMegabyte * mebibytes};
    if (!table.text(rack).empty()) hardware.labels["rack"] = table.text(rack);
    nodes.push_back({std::string(table.text(name)),
                     with_gpus(std::move(hardware), static_cast<int>(count),
                               table.text(model).empty() ? "GPU" : std::string(table.text(model)),
                               each ? kMegabyte * *each : kUsualGpuMemory, static_cast<int>(group.value_or(0)))});
    return {};
  }));
  if (nodes.empty()) return table.error("the file has no nodes");
  return nodes;
}

Result<NodeCounts> read_node_counts(Reader& table) {
  INSPAN_TRY(project, table.required({"vc", "project", "cluster"}));
  INSPAN_TRY(nodes, table.required({"node_num"}));
  NodeCounts counts;
  std::set<std::string, std::less<>> names;
  std::int64_t sum = 0;
  INSPAN_CHECK(table.each_row([&]() -> Result<> {
    if (table.text(project).empty()) return table.error(project, "the project has no name");
    if (!names.insert(lower_case(table.text(project))).second)
      return table.error(project, shown(table.text(project)) + " is given twice");
    INSPAN_TRY(count, table.required_integer(nodes, kMaxNodes));
    sum += count;
    if (sum > kMaxNodes) return table.error(nodes, fmt::format("there are more than the limit of {} nodes", kMaxNodes));
    counts.emplace_back(lower_case(table.text(project)), count);
    return {};
  }));
  return counts;
}

std::vector<ProjectPolicy> policies_of(const NodeCounts& counts, int node_gpus) {
  std::vector<ProjectPolicy> projects;
  for (const auto& [name, count] : counts) {
    projects.push_back({name});
    if (count > 0) projects.back().guarantees.push_back({.gpu = {.count = {node_gpus, node_gpus}}, .count = count});
  }
  return projects;
}

// Adds one node for each project that has jobs and is not listed.
void add_unlisted(NodeCounts& counts, const std::vector<TraceJob>& jobs) {
  std::set<std::string> unlisted;
  for (const TraceJob& job : jobs) unlisted.insert(job.project);
  for (const auto& [name, count] : counts) unlisted.erase(name);
  for (const std::string& name : unlisted) counts.emplace_back(name, 1);
}

Result<std::vector<ProjectPolicy>> read_projects(const std::string& path, int node_gpus,
                                                 const std::vector<TraceJob>& jobs) {
  const std::string name = lower_case(path);
  if (name.ends_with(".csv") || name.ends_with(".tsv")) {
    INSPAN_TRY(table, Reader::open(path, {"node_num"}));
    INSPAN_TRY(counts, read_node_counts(table));
    add_unlisted(counts, jobs);
    return policies_of(counts, node_gpus);
  }
  INSPAN_TRY(file, config::read_configuration(path, {.none = true}));
  if (auto* projects = std::get_if<config::Projects>(&file)) return std::move(*projects);
  return fail(ErrorKind::invalid, "{}:1: type: expected 'project'", path);
}

}  // namespace

Result<Trace> read_trace(const std::optional<std::string>& nodes, const std::string& jobs,
                         const std::optional<std::string>& projects, bool timed) {
  Trace trace;
  INSPAN_TRY(table, nodes ? Reader::open(*nodes, {"cpu_milli", "memory_mib", "node_num"}) : Reader());
  const bool by_project = static_cast<bool>(table.column({"node_num"}));
  INSPAN_TRY(counts, by_project ? read_node_counts(table) : NodeCounts());
  INSPAN_TRY(listed, by_project || !nodes ? std::vector<TraceNode>() : read_nodes(table));
  trace.nodes = std::move(listed);
  int node_gpus = by_project || !nodes ? kUsualNodeGpus : 1;
  for (const TraceNode& node : trace.nodes)
    node_gpus = std::max(node_gpus, static_cast<int>(node.hardware.gpus.size()));
  INSPAN_TRY(all, read_jobs(jobs, node_gpus, timed));
  trace.jobs = std::move(all);
  if (by_project) {
    add_unlisted(counts, trace.jobs);
    trace.projects = policies_of(counts, node_gpus);
    const Hardware usual =
        with_gpus({.cpus = kCore * 64, .memory = kGigabyte * 512}, node_gpus, "GPU", kUsualGpuMemory, 0);
    for (const auto& [name, count] : counts) {
      for (int node = 0; node < count; ++node)
        trace.nodes.push_back({fmt::format("node-{}", trace.nodes.size()), usual});
    }
  }
  if (!projects) return trace;
  INSPAN_TRY(policies, read_projects(*projects, node_gpus, trace.jobs));
  trace.projects = std::move(policies);
  return trace;
}

}  // namespace inspan::simulate
