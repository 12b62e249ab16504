// The routes for projects' policies (guarantees and limits, which the API's paths call terms), for what projects have
// now, and for the trace of what they have run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/api/routes.h"

namespace inspan::api {

struct ProjectPolicyParams {
  bool dry_run = false;
  bool create = true;
};
INSPAN_FIELDS(ProjectPolicyParams, dry_run, create)

struct ProjectPolicyChange {
  std::string name;
  bool is_new = false;
  std::string guarantees;
  std::string limits;
  std::string guarantees_before;
  std::string limits_before;
  std::vector<std::string> unknown_users;  // The names in the project's limits that are not users.
};
INSPAN_FIELDS(ProjectPolicyChange, name, is_new, guarantees, limits, guarantees_before, limits_before, unknown_users)

inline constexpr Route<ProjectPolicyParams, ProjectFiles, std::vector<ProjectPolicyChange>> kSetProjectPolicies{
    {"PUT", "/api/v1/terms", "setTerms", Access::admin,
     "Replaces the guarantees and limits of one project or several, all or none. A project is made if need be"}};

inline constexpr Route<None, None, Raw> kGetProjectPolicies{
    {"GET", "/api/v1/terms", "getTerms", Access::admin, "Every project's guarantees and limits, as one YAML file"}};

struct ProjectUsage {
  std::string name;
  Amounts guaranteed;
  Amounts requested;  // The requests of the running jobs. Where a job names no amount, its grant counts.
  Amounts granted;
  Amounts used;      // An amount is null if any job's use of it is unknown.
  Amounts in_cells;  // The part of `granted` that is guaranteed.
  Amounts limit;
  Amounts waiting;  // The least that the project's queued runs ask for.
  std::vector<std::string> shortfall;
};
INSPAN_FIELDS(ProjectUsage, name, guaranteed, requested, granted, used, in_cells, limit, waiting, shortfall)

struct Usage {
  std::vector<ProjectUsage> projects;
};
INSPAN_FIELDS(Usage, projects)

inline constexpr Route<None, None, Usage> kUsage{{"GET", "/api/v1/usage", "getUsage", Access::user,
                                                  "What the caller's projects, or for an administrator all, have now"}};

// A run that has started, in the form that `inspan simulate` needs. The amounts are for each of its jobs.
struct TraceRow {
  std::string name;
  std::string project;
  std::string user;
  Time queued_at;
  Duration duration_ms{};  // The duration of the run's last attempt, so far.
  int nodes = 1;
  std::optional<Millicores> millicores;
  std::optional<Bytes> memory_bytes;
  int gpus = 0;
  std::optional<Share> share;
  std::vector<std::string> gpu_names;
  int priority = 0;
  bool preemptible = false;
  std::optional<Duration> max_duration_ms;
  std::optional<Locality> within;
};
INSPAN_FIELDS(TraceRow, name, project, user, queued_at, duration_ms, nodes, millicores, memory_bytes, gpus, share,
              gpu_names, priority, preemptible, max_duration_ms, within)

struct TraceParams {
  RunId after;
};
INSPAN_FIELDS(TraceParams, after)

struct TracePage {
  std::vector<TraceRow> runs;
  int never_started = 0;
  std::optional<RunId> next;
};
INSPAN_FIELDS(TracePage, runs, never_started, next)

inline constexpr Route<TraceParams, None, TracePage> kTrace{
    {"GET", "/api/v1/trace", "getTrace", Access::admin,
     "Every project's runs, oldest first. Pass `next` as `after` until it is null"}};

}  // namespace inspan::api
