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
using csv::Sheet;

constexpr std::int64_t kMostNodes = 200'000;
constexpr std::int64_t kMostMebibytes = std::int64_t{1} << 30;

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

Result<std::vector<TraceNode>> read_nodes(Sheet& sheet) {
  INSPAN_TRY(name, sheet.required({"sn", "name", "node"}));
  INSPAN_TRY(cpu, sheet.required({"cpu_milli"}));
  INSPAN_TRY(memory, sheet.required({"memory_mib"}));
  INSPAN_TRY(gpu, sheet.required({"gpu", "gpus"}));
  const Column model = sheet.column({"model"});
  const Column gpu_memory = sheet.column({"gpu_memory_mib"});
  const Column linked = sheet.column({"linked"});
  const Column rack = sheet.column({"rack"});
  std::vector<TraceNode> nodes;
  std::set<std::string, std::less<>> names;
  INSPAN_CHECK(sheet.each_row([&]() -> Result<> {
    if (sheet.text(name).empty()) return sheet.error(name, "the node has no name");
    if (!names.emplace(sheet.text(name)).second) return sheet.error(name, shown(sheet.text(name)) + " is given twice");
    if (std::ssize(nodes) == kMostNodes)
      return sheet.error(name, fmt::format("there are more than the limit of {} nodes", kMostNodes));
    INSPAN_TRY(millicores, sheet.needed_integer(cpu, 1'000'000'000));
    INSPAN_TRY(mebibytes, sheet.needed_integer(memory, kMostMebibytes));
    INSPAN_TRY(count, sheet.needed_integer(gpu, kMostGpusOnNode));
    INSPAN_TRY(each, sheet.integer(gpu_memory, kMostMebibytes));
    INSPAN_TRY(group, sheet.integer(linked, kMostGpusOnNode));
    if (millicores == 0 || mebibytes == 0 || each == 0)
      return sheet.error(millicores == 0 ? cpu : mebibytes == 0 ? memory : gpu_memory, "it must be more than 0");
    Hardware hardware{.cpus = {millicores}, .memory = kMegabyte * mebibytes};
    if (!sheet.text(rack).empty()) hardware.labels["rack"] = sheet.text(rack);
    nodes.push_back({std::string(sheet.text(name)),
                     with_gpus(std::move(hardware), static_cast<int>(count),
                               sheet.text(model).empty() ? "GPU" : std::string(sheet.text(model)),
                               each ? kMegabyte * *each : kUsualGpuMemory, static_cast<int>(group.value_or(0)))});
    return {};
  }));
  if (nodes.empty()) return sheet.error("the file has no nodes");
  return nodes;
}

Result<NodeCounts> read_node_counts(Sheet& sheet) {
  INSPAN_TRY(project, sheet.required({"vc", "project", "cluster"}));
  INSPAN_TRY(nodes, sheet.required({"node_num"}));
  NodeCounts counts;
  std::set<std::string, std::less<>> names;
  std::int64_t sum = 0;
  INSPAN_CHECK(sheet.each_row([&]() -> Result<> {
    if (sheet.text(project).empty()) return sheet.error(project, "the project has no name");
    if (!names.insert(lower_case(sheet.text(project))).second)
      return sheet.error(project, shown(sheet.text(project)) + " is given twice");
    INSPAN_TRY(count, sheet.needed_integer(nodes, kMostNodes));
    sum += count;
    if (sum > kMostNodes)
      return sheet.error(nodes, fmt::format("there are more than the limit of {} nodes", kMostNodes));
    counts.emplace_back(lower_case(sheet.text(project)), count);
    return {};
  }));
  return counts;
}

std::vector<ProjectTerms> terms_of(const NodeCounts& counts, int node_gpus) {
  std::vector<ProjectTerms> projects;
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

Result<std::vector<ProjectTerms>> read_projects(const std::string& path, int node_gpus,
                                                const std::vector<TraceJob>& jobs) {
  const std::string name = lower_case(path);
  if (name.ends_with(".csv") || name.ends_with(".tsv")) {
    INSPAN_TRY(sheet, Sheet::open(path, {"node_num"}));
    INSPAN_TRY(counts, read_node_counts(sheet));
    add_unlisted(counts, jobs);
    return terms_of(counts, node_gpus);
  }
  INSPAN_TRY(file, config::read_configuration(path, {.none = true}));
  if (auto* projects = std::get_if<config::Projects>(&file)) return std::move(*projects);
  return fail(ErrorKind::invalid, "{}:1: type: expected 'project'", path);
}

}  // namespace

Result<Trace> read_trace(const std::optional<std::string>& nodes, const std::string& jobs,
                         const std::optional<std::string>& projects, bool timed) {
  Trace trace;
  INSPAN_TRY(sheet, nodes ? Sheet::open(*nodes, {"cpu_milli", "memory_mib", "node_num"}) : Sheet());
  const bool by_project = static_cast<bool>(sheet.column({"node_num"}));
  INSPAN_TRY(counts, by_project ? read_node_counts(sheet) : NodeCounts());
  INSPAN_TRY(listed, by_project || !nodes ? std::vector<TraceNode>() : read_nodes(sheet));
  trace.nodes = std::move(listed);
  int node_gpus = by_project || !nodes ? kUsualNodeGpus : 1;
  for (const TraceNode& node : trace.nodes)
    node_gpus = std::max(node_gpus, static_cast<int>(node.hardware.gpus.size()));
  INSPAN_TRY(all, read_jobs(jobs, node_gpus, timed));
  trace.jobs = std::move(all);
  if (by_project) {
    add_unlisted(counts, trace.jobs);
    trace.projects = terms_of(counts, node_gpus);
    const Hardware usual =
        with_gpus({.cpus = kCore * 64, .memory = kGigabyte * 512}, node_gpus, "GPU", kUsualGpuMemory, 0);
    for (const auto& [name, count] : counts) {
      for (int node = 0; node < count; ++node)
        trace.nodes.push_back({fmt::format("node-{}", trace.nodes.size()), usual});
    }
  }
  if (!projects) return trace;
  INSPAN_TRY(terms, read_projects(*projects, node_gpus, trace.jobs));
  trace.projects = std::move(terms);
  return trace;
}

}  // namespace inspan::simulate
