#include "server/http/views/scrape.h"

#include <algorithm>
#include <set>

#include "base/text/text.h"

namespace inspan::server {

using namespace metrics::series;

void MetricsScrape::copy_node(const control::State& state, const control::NodeState& node, Time now) {
  const Node& record = node.record;
  const scheduler::NodeIndex& node_index = state.scheduler.node_index();
  NodeCopy& copy = nodes_.emplace_back(NodeCopy{{.name = record.name,
                                                 .fleet = record.fleet,
                                                 .conditions = record.conditions,
                                                 .returned_gpus = record.returned_gpus,
                                                 .drained_gpus = record.drained_gpus},
                                                node_index.node(*node_index.find(record.name)).hardware,
                                                node.status()});
  if (node.connected) copy.idle = node.idle_duration(now);
  if (node.connected) copy.disks = node.disks;
  for (const NodeFault& fault : record.faults) copy.failed_checks.insert(fault.check);
  if (record.quarantine) copy.failed_checks.insert("starts");
  for (const AttemptKey& key : node.attempts) {
    const Run& run = state.runs.at(key.run);
    const Grant& grant = run.jobs.at(key.job).grant;
    copy.granted += {.cpus = grant.cpus, .memory = grant.memory};
    ProjectCopy& project = projects_[run.submission->project];
    ++project.jobs;
    project.granted += grant.gpus();
    for (const DeviceGrant& device : grant.devices) project.gpu_memory += device.memory;
    if (grant.devices.empty()) continue;
    metrics::Tenant& tenant =
        copy.tenants.emplace_back(metrics::Tenant{key, run.submission->project, run.submission->name, grant.devices});
    if (const auto& pod = run.submission->origin.pod)
      std::tie(tenant.pod, tenant.container) = std::tie(pod->name, pod->container);
  }
}

void MetricsScrape::copy_projects(const control::State& state, Time now) {
  const scheduler::ProjectTable& projects = state.scheduler.projects();
  IdVector<scheduler::ProjectId, ProjectCopy*> by_project(projects.by_name().size());
  for (const auto& [name, project_id] : projects.by_name()) {
    ProjectCopy& project = *(by_project[project_id] = &projects_[name]);
    project.guaranteed = projects.project(project_id).policy.guaranteed_gpus();
    project.limit = projects.project(project_id).policy.limits.project.gpus;
  }
  std::map<scheduler::ProjectId, RunId> oldest;
  for (const scheduler::EquivalenceClass& eq_class : state.scheduler.cluster().queue.eq_classes()) {
    if (!eq_class.live) continue;
    const scheduler::ProjectId project_id = projects.owner(eq_class.owner).project_id;
    by_project[project_id]->waiting += std::ssize(eq_class.entries);
    by_project[project_id]->wanted += eq_class.least.gpus * std::ssize(eq_class.entries);
    RunId& first = oldest.try_emplace(project_id, eq_class.head.run).first->second;
    first = std::min(first, eq_class.head.run);
  }
  for (const auto& [project_id, run] : oldest)
    by_project[project_id]->longest_wait = std::max(now - state.runs.at(run).state.queued_at, Duration());
}

bool MetricsScrape::copy_some(const control::State& state, Time now) {
  constexpr std::size_t kMaxCopiedPerRead = 200;  // Nodes and jobs count as one each.
  auto next = nodes_.empty() ? state.nodes.begin() : state.nodes.upper_bound(nodes_.back().record.name);
  if (next == state.nodes.end()) {
    copy_projects(state, now);
    fleets_ = fleet_metrics_of(state, now);
    return false;
  }
  for (std::size_t taken = 0; next != state.nodes.end() && taken < kMaxCopiedPerRead; ++next) {
    copy_node(state, next->second, now);
    taken += 1 + next->second.attempts.size();
  }
  return true;
}

void MetricsScrape::write_node(metrics::Page& page, const NodeCopy& node) {
  const std::string& name = node.record.name;
  page.add(inspan_node_status, 1, {name, node.record.fleet, name_of(node.status)});
  if (node.failed_checks.empty()) page.add(inspan_node_fault, 0, {name, "none"});
  for (const std::string& check : node.failed_checks) page.add(inspan_node_fault, 1, {name, check});
  for (const NodeDisk& disk : node.disks) {
    const std::string uses = joined(disk.uses, ",");
    page.add(inspan_node_disk_bytes, disk.total_bytes, {name, disk.path, uses});
    page.add(inspan_node_disk_free_bytes, disk.free_bytes, {name, disk.path, uses});
    page.add(inspan_node_disk_free_inodes, disk.free_inodes, {name, disk.path, uses});
  }
  page.add(inspan_node_idle_seconds, node.idle, {name});
  if (const auto& price = node.hardware->price)
    page.add(inspan_node_price_dollars, in_dollars(*price), {name, node.record.fleet});
  page.add(inspan_node_cpu_cores, node.hardware->cpus, {name});
  page.add(inspan_node_granted_cpu_cores, node.granted.cpus, {name});
  page.add(inspan_node_memory_bytes, node.hardware->memory, {name});
  page.add(inspan_node_granted_memory_bytes, node.granted.memory, {name});
  for (const Gpu& gpu : node.hardware->gpus) {
    const std::string index = std::to_string(gpu.index);
    const std::array<std::string_view, 4> labels{name, gpu.uuid, index, gpu.product};
    page.add(inspan_gpu_in_service, node.record.why_set_aside(gpu.uuid) ? 0 : 1, labels);
    Bytes outside;
    if (const GpuCondition* condition = node.record.condition_of(gpu.uuid)) {
      for (const ForeignProcess& outsider : condition->outsiders) outside += outsider.memory;
    }
    page.add(inspan_gpu_outside_memory_bytes, outside, labels);
  }
}

void MetricsScrape::write_project(metrics::Page& page, const std::string& name, const ProjectCopy& project) {
  // A limit counts a share by the larger of its memory and its time, so the use that is compared with it must do the
  // same.
  const auto limit = project.limit ? std::optional(*project.limit * 100) : std::nullopt;
  page.add(hami_resource_quota_used, project.gpu_memory.value / kMegabyte.value, {name, "nvidia.com/gpumem", "0"});
  page.add(hami_resource_quota_used, project.granted * 100,
           {name, "nvidia.com/gpucores", to_text(limit.value_or(MilliGpus{}))});
  page.add(hami_resource_quota_limit, limit, {name, "nvidia.com/gpucores"});
  page.add(inspan_jobs, project.jobs, {name});
  page.add(inspan_project_granted_gpus, project.granted, {name});
  page.add(inspan_project_guaranteed_gpus, project.guaranteed, {name});
  page.add(inspan_queue_runs, project.waiting, {name});
  page.add(inspan_queue_gpus, project.wanted, {name});
  page.add(inspan_queue_wait_seconds, project.longest_wait, {name});
}

void MetricsScrape::write(metrics::Page& page, const GaugeCache& gauges,
                          const std::vector<std::string>& projects) const {
  const metrics::ProjectFilter shown(projects.begin(), projects.end());
  for (const NodeCopy& node : nodes_) {
    write_node(page, node);
    const metrics::NodeGpus gpus{node.record.name, node.hardware->gpus, node.tenants, &shown};
    metrics::add_grants(page, gpus);
    if (const GaugeCache::Gauges own = gauges.of(node.record.name)) metrics::add_usage(page, gpus, *own);
  }
  write_fleets(page, fleets_);
  for (const std::string& name : projects)
    write_project(page, name, projects_.contains(name) ? projects_.at(name) : ProjectCopy());
}

}  // namespace inspan::server
