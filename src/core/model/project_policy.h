// A project's policy: the hardware that it is guaranteed, its quotas and its defaults.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/spec.h"

namespace inspan {

// A guarantee of `count` cells, each of which has the same GPUs on each of `nodes` nodes.
struct Guarantee {
  GpuRequest gpu;  // The GPUs on each node. Their count is exact.
  int count = 1;
  int nodes = 1;
  std::optional<Locality> within;

  int gpus() const { return *gpu.count.min * count * nodes; }
  friend bool operator==(const Guarantee&, const Guarantee&) = default;
};
INSPAN_FIELDS(Guarantee, gpu, count, nodes, within)

// Limits on what is granted, or waits, at one time. An absent amount has no limit.
struct Quota {
  std::optional<MilliGpus> gpus;
  std::optional<Millicores> cpus;
  std::optional<Bytes> memory;
  std::optional<int> runs;
  // The limit on runs that have been submitted and have no nodes. If this is absent, the default in
  // core/control/runs/backlog.h applies.
  std::optional<int> waiting_runs;

  friend bool operator==(const Quota&, const Quota&) = default;
};
INSPAN_FIELDS(Quota, gpus, cpus, memory, runs, waiting_runs)

struct Limits {
  Quota project;
  Quota per_user;
  std::map<std::string, Quota> users;  // Quotas by user. Each amount that is given here replaces that of `per_user`.
  std::optional<Microdollars> hourly_cost;
  std::optional<Duration> default_duration;
  std::optional<Duration> max_duration;
  int default_priority = 0;
  int max_priority = 0;  // How much of a run's priority counts against other people's runs.

  friend bool operator==(const Limits&, const Limits&) = default;
};
INSPAN_FIELDS(Limits, project, per_user, users, hourly_cost, default_duration, max_duration, default_priority,
              max_priority)

// The rule that stops a run whose GPUs are all less busy than `below_percent`, and which nobody is connected to.
struct IdleRule {
  int below_percent = 5;
  Duration stop_after{};
  std::optional<Duration> warn_after;

  Duration warning_at() const { return warn_after.value_or(stop_after * 3 / 4); }
  friend bool operator==(const IdleRule&, const IdleRule&) = default;
};
INSPAN_FIELDS(IdleRule, below_percent, stop_after, warn_after)

struct ProjectPolicy {
  std::string name;
  std::vector<Guarantee> guarantees;
  Limits limits;
  bool preemptible = false;  // The default for the project's runs that do not say.
  std::optional<IdleRule> idle_gpus;

  int guaranteed_gpus() const;
  friend bool operator==(const ProjectPolicy&, const ProjectPolicy&) = default;
};
INSPAN_FIELDS(ProjectPolicy, name, guarantees, limits, preemptible, idle_gpus)

// One cell of a guarantee, and the kind of node that it is bound to whenever it is in use.
struct CellRecord {
  std::int64_t id = 0;  // When hardware is short, the cells with the highest ids go without.
  Guarantee shape;      // The shape's `count` is 1.
  std::string kind;

  friend bool operator==(const CellRecord&, const CellRecord&) = default;
};
INSPAN_FIELDS(CellRecord, id, shape, kind)

// The stored record of a project's policy (`terms`) and of its cells.
struct ProjectRecord {
  ProjectPolicy terms;
  std::vector<CellRecord> cells;
};
INSPAN_FIELDS(ProjectRecord, terms, cells)

// A user's fair-share usage, which orders the queue. The usage is GPU time that decays with a half-life of one day.
struct RecentUse {
  std::string project;
  std::string user;
  bool guaranteed = false;  // The usage was in the project's cells, and not opportunistic.
  Duration gpu_time{};
  Time at;
};
INSPAN_FIELDS(RecentUse, project, user, guaranteed, gpu_time, at)

// Returns text such as "2 x A100:8" or "H100:8 on 4 nodes within a rack".
std::string to_text(const Guarantee& guarantee);
std::string to_text(const std::vector<Guarantee>& guarantees);
std::string to_text(const Quota& caps);  // Returns text such as "8 GPUs, 64 cores", or an empty string for no limits.
// Returns the project's limits and defaults as text, or an empty string if it has none.
std::string limits_text(const ProjectPolicy& terms);

}  // namespace inspan
