// Writes the Prometheus series of one node's GPUs and of the jobs on them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/model/condition.h"
#include "core/model/hardware.h"
#include "protocol/metrics/page.h"

namespace inspan::metrics {

// A job on the node's GPUs, with the values of its labels.
struct Tenant {
  AttemptKey key;
  std::string project;
  std::string run;
  std::vector<DeviceGrant> devices;
  std::string pod;  // This field and the next are empty unless the job is a Kubernetes pod.
  std::string container;
};

using ProjectFilter = std::set<std::string>;

struct NodeGpus {
  const std::string& node;
  const std::vector<Gpu>& gpus;
  const std::vector<Tenant>& tenants;
  const ProjectFilter* projects = nullptr;  // The projects whose jobs get series of their own. Null means all.

  bool shows(const Tenant& tenant) const { return projects == nullptr || projects->contains(tenant.project); }
};

// Adds the series of what has been granted, which only the server knows.
void add_grants(Page& page, const NodeGpus& node);

// Adds the series of what is used. Gauges of GPUs and jobs that `node` does not have are ignored.
void add_usage(Page& page, const NodeGpus& node, const std::vector<GpuGauges>& gauges);

}  // namespace inspan::metrics
