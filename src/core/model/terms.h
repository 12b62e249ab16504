// What a project is guaranteed and what it is limited to.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/spec.h"

namespace inspan {

// `count` times: so many GPUs on each of so many nodes.
struct Guarantee {
  GpuRequest gpu;  // with an exact count
  int count = 1;
  int nodes = 1;
  std::optional<Within> within;

  int gpus() const { return *gpu.count.min * count * nodes; }
  friend bool operator==(const Guarantee&, const Guarantee&) = default;
};
INSPAN_FIELDS(Guarantee, gpu, count, nodes, within)

// Limits on what is granted, or waits, at one time. A grant that is absent has no limit.
struct Caps {
  std::optional<MilliGpus> gpus;
  std::optional<Millicores> cpus;
  std::optional<Bytes> memory;
  std::optional<int> runs;
  // Runs that have been submitted and have no nodes. Where it is absent, the default of core/control/runs/backlog.h
  // holds.
  std::optional<int> waiting_runs;

  friend bool operator==(const Caps&, const Caps&) = default;
};
INSPAN_FIELDS(Caps, gpus, cpus, memory, runs, waiting_runs)

struct Limits {
  Caps project;
  Caps per_user;
  std::map<std::string, Caps> users;  // what one names replaces that of `per_user`
  std::optional<Microdollars> hourly_cost;
  std::optional<Duration> default_duration;
  std::optional<Duration> max_duration;
  int default_priority = 0;
  int max_priority = 0;  // how much of a run's priority counts against other people's runs

  friend bool operator==(const Limits&, const Limits&) = default;
};
INSPAN_FIELDS(Limits, project, per_user, users, hourly_cost, default_duration, max_duration, default_priority,
              max_priority)

// For a run whose GPUs are all less busy than that, and which nobody is connected to.
struct IdleRule {
  int below_percent = 5;
  Duration stop_after{};
  std::optional<Duration> warn_after;

  Duration warning_at() const { return warn_after.value_or(stop_after * 3 / 4); }
  friend bool operator==(const IdleRule&, const IdleRule&) = default;
};
INSPAN_FIELDS(IdleRule, below_percent, stop_after, warn_after)

struct ProjectTerms {
  std::string name;
  std::vector<Guarantee> guarantees;
  Limits limits;
  bool preemptible = false;  // for its runs that do not say
  std::optional<IdleRule> idle_gpus;

  int guaranteed_gpus() const;
  friend bool operator==(const ProjectTerms&, const ProjectTerms&) = default;
};
INSPAN_FIELDS(ProjectTerms, name, guarantees, limits, preemptible, idle_gpus)

// One cell of a guarantee, and the kind of node that it is bound to whenever it is in use.
struct CellRecord {
  std::int64_t id = 0;  // when hardware is short, the highest go without
  Guarantee shape;      // with a count of 1
  std::string kind;

  friend bool operator==(const CellRecord&, const CellRecord&) = default;
};
INSPAN_FIELDS(CellRecord, id, shape, kind)

struct ProjectRecord {
  ProjectTerms terms;
  std::vector<CellRecord> cells;
};
INSPAN_FIELDS(ProjectRecord, terms, cells)

// What orders the queue: a user's GPU time, of which half is forgotten each day.
struct RecentUse {
  std::string project;
  std::string user;
  bool guaranteed = false;  // in the project's cells, or else as open work
  Duration gpu_time{};
  Time at;
};
INSPAN_FIELDS(RecentUse, project, user, guaranteed, gpu_time, at)

std::string to_text(const Guarantee& guarantee);  // 2 x A100:8, or H100:8 on 4 nodes within a rack
std::string to_text(const std::vector<Guarantee>& guarantees);
std::string to_text(const Caps& caps);               // 8 GPUs, 64 cores; empty for none
std::string limits_text(const ProjectTerms& terms);  // with its defaults; empty for none

}  // namespace inspan
