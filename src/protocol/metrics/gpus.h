// The series of one node's GPUs and the jobs on them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/model/condition.h"
#include "core/model/hardware.h"
#include "protocol/metrics/page.h"

namespace inspan::metrics {

struct Tenant {
  AttemptKey key;
  std::string project;
  std::string run;
  std::vector<DeviceGrant> devices;
  std::string pod;  // these two are empty unless it is one of Kubernetes'
  std::string container;
};

using Shown = std::set<std::string>;

struct NodeGpus {
  const std::string& node;
  const std::vector<Gpu>& gpus;
  const std::vector<Tenant>& tenants;
  const Shown* projects = nullptr;  // whose jobs have series of their own; null is all

  bool shows(const Tenant& tenant) const { return projects == nullptr || projects->contains(tenant.project); }
};

// What has been granted, which only the server knows.
void add_grants(Page& page, const NodeGpus& node);

// What is used. Gauges of other GPUs and jobs are ignored.
void add_use(Page& page, const NodeGpus& node, const std::vector<GpuGauges>& gauges);

}  // namespace inspan::metrics
