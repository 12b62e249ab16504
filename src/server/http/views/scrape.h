// The cluster's Prometheus metrics. What they need is copied from the engine a few nodes at a time, and then formatted
// on a request thread.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/control/state.h"
#include "protocol/metrics/gpus.h"
#include "server/agents/gauge_cache.h"
#include "server/http/views/fleet_metrics.h"

namespace inspan::server {

// The copy of the state for one request to /metrics.
class MetricsScrape {
 public:
  // Copies the next part of the state, on the engine's thread. Returns whether there is more.
  bool copy_some(const control::State& state, Time now);

  // Writes the metrics to the page. Only the named `projects` are shown.
  void write(metrics::Page& page, const GaugeCache& gauges, const std::vector<std::string>& projects) const;

 private:
  struct NodeCopy {
    Node record;  // The record's hardware is left empty.
    std::shared_ptr<const Hardware> hardware;
    NodeStatus status = NodeStatus::unknown;
    std::optional<Duration> idle;
    scheduler::Load granted;
    std::vector<metrics::Tenant> tenants;
    std::set<std::string> failed_checks;
    std::vector<NodeDisk> disks;
  };

  struct ProjectCopy {
    int jobs = 0;
    MilliGpus granted;
    Bytes gpu_memory;
    int guaranteed = 0;
    std::optional<MilliGpus> limit;
    std::int64_t waiting = 0;
    MilliGpus wanted;
    Duration longest_wait{};
  };

  void copy_node(const control::State& state, const control::NodeState& node, Time now);
  void copy_projects(const control::State& state, Time now);
  static void write_node(metrics::Page& page, const NodeCopy& node);
  static void write_project(metrics::Page& page, const std::string& name, const ProjectCopy& project);

  std::vector<NodeCopy> nodes_;
  std::vector<FleetMetrics> fleets_;
  std::map<std::string, ProjectCopy> projects_;
};

}  // namespace inspan::server
