// The core routes of the API: health, the cluster's state, runs, logs, metrics, events and the agent's link. The other
// headers of this folder declare the rest.
//
// In every route, `project` defaults to the caller's first project, and `run` is a run's id or name. A name means the
// caller's own latest run of that name, or else the project's latest.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/event.h"
#include "protocol/api/cluster.h"
#include "protocol/api/metrics.h"
#include "protocol/api/route.h"
#include "protocol/api/runs.h"

namespace inspan::api {

// How long a long poll waits for something to happen. After that, the server answers with things as they are.
inline constexpr Duration kLongPollTimeout = std::chrono::seconds(20);
inline constexpr int kMaxPageSize = 1000;

inline constexpr Route<None, None, Raw> kHealth{
    {"GET", "/healthz", "getHealth", Access::anyone, "Answers 200 once a run can be submitted and started"}};

inline constexpr Route<None, None, Raw> kScrape{
    {"GET", "/metrics", "scrape", Access::monitor,
     "Metrics for Prometheus: of every project for a metrics token or an administrator, and else of the caller's"}};

inline constexpr Route<None, None, Raw> kOpenApi{
    {"GET", "/api/v1/openapi.json", "getOpenApi", Access::user, "This description"}};

inline constexpr Route<None, None, ClusterState> kClusterState{
    {"GET", "/api/v1/cluster/state", "getClusterState", Access::user, "Nodes and the queue at one moment"}};

struct ProjectParams {
  std::optional<std::string> project;
};
INSPAN_FIELDS(ProjectParams, project)

struct SubmitParams {
  std::optional<std::string> project;
  bool ask = false;                     // Refuses the run with `would_rent` if a fleet could grow for it.
  std::optional<std::string> files_of;  // A run of the caller's, whose uploads the new run gets too.
  bool update = false;   // Updates a live run of the same name instead, if that can be changed while it runs.
  bool restart = false;  // Gives an updated service new replicas even if nothing has changed.
};
INSPAN_FIELDS(SubmitParams, project, ask, files_of, update, restart)

struct PlanParams {
  std::optional<std::string> project;
  bool restart = false;
};
INSPAN_FIELDS(PlanParams, project, restart)

inline constexpr Route<SubmitParams, Configuration, RunView> kSubmit{
    {"POST", "/api/v1/runs", "submitRun", Access::member,
     "Submits a run. It is on disk before the answer. Repeating an Idempotency-Key header gives the same run"}};

inline constexpr Route<PlanParams, Configuration, Plan> kPlan{
    {"POST", "/api/v1/plans", "planRun", Access::member, "Says what submitting would do, and submits nothing"}};

struct ListParams {
  std::optional<std::string> project;
  bool all = false;
  int limit = 100;
  std::optional<RunId> before;
  // Lists the child runs of this run instead.
  std::optional<std::string> of;
  std::optional<std::string> search;  // A part of the name, the user or the commands.
  std::optional<std::string> user;
  std::optional<Status> status;      // The stored status, so `running` also matches runs that are shown as `unknown`.
  std::optional<bool> mine;          // Stands for `user` with the caller's name.
  std::optional<Time> since;         // Only the runs that were submitted at this time or later.
  std::optional<bool> all_projects;  // Lists the runs of every project that the caller can see.
};
INSPAN_FIELDS(ListParams, project, all, limit, before, of, search, user, status, mine, since, all_projects)

inline constexpr Route<ListParams, None, std::vector<RunView>> kListRuns{
    {"GET", "/api/v1/runs", "listRuns", Access::viewer,
     "Unfinished runs, or `all`, newest first; with `of`, the elements of that array, schedule or service. A run must "
     "match every filter that is given. For the next page, pass the last id as `before`"}};

struct RunParams {
  std::string run;
  std::optional<std::string> project;
};
INSPAN_FIELDS(RunParams, run, project)

struct ShowParams {
  std::string run;
  std::optional<std::string> project;
  std::optional<std::int64_t> after_version;
  bool fresh = false;
};
INSPAN_FIELDS(ShowParams, run, project, after_version, fresh)

inline constexpr Route<ShowParams, None, RunView> kShowRun{
    {"GET", "/api/v1/runs/{run}", "getRun", Access::viewer,
     "One run. With `after_version` it waits for a change; with `fresh`, for the nodes' latest samples"}};

inline constexpr Route<RunParams, None, std::vector<JobView>> kAttempts{{"GET", "/api/v1/runs/{run}/attempts",
                                                                         "listAttempts", Access::viewer,
                                                                         "The last 1000 attempts of a run, in order"}};

inline constexpr Route<RunParams, None, Raw> kRunTaskFile{
    {"GET", "/api/v1/runs/{run}/task", "getTask", Access::viewer,
     "A task file for running it again. Its variables have no values, since those are not kept"}};

inline constexpr Route<RunParams, None, Why> kWhy{
    {"GET", "/api/v1/runs/{run}/why", "explainRun", Access::viewer,
     "What keeps a run waiting, when it may start, and what would start it now"}};

inline constexpr Route<RunParams, LoginLinkRequest, LoginLink> kCreateLoginLink{
    {"POST", "/api/v1/runs/{run}/entrances", "createEntrance", Access::member,
     "An address that lets a browser into a service as the caller, if it is opened within a minute"}};

struct StopRequest {
  bool abort = false;
  std::optional<int> exit_code;  // The command of a run with a terminal has ended with this code.
};
INSPAN_FIELDS(StopRequest, abort, exit_code)

inline constexpr Route<RunParams, StopRequest, RunView> kStop{
    {"POST", "/api/v1/runs/{run}/stop", "stopRun", Access::member,
     "Begins to stop a run: a signal and its grace period or, with `abort`, a kill"}};

enum class LogFormat : std::uint8_t { text, frames };
INSPAN_VALUES(LogFormat, text, frames)

struct LogParams {
  std::string run;
  std::optional<std::string> project;
  int job = 0;
  std::optional<int> attempt;
  std::optional<std::string> cursor;
  std::optional<std::int64_t> after_version;
  LogFormat format = LogFormat::text;
  std::optional<Bytes> tail;  // Starts about this many bytes before the end, in place of a cursor.
};
INSPAN_FIELDS(LogParams, run, project, job, attempt, cursor, after_version, format, tail)

inline constexpr const char* kCursorHeader = "inspan-cursor";
inline constexpr const char* kOffsetHeader = "inspan-offset";  // The amount of output before this piece.
inline constexpr const char* kCompleteHeader = "inspan-complete";
inline constexpr const char* kVersionHeader = "inspan-run-version";

inline constexpr Route<LogParams, None, Raw> kLogs{
    {"GET", "/api/v1/runs/{run}/logs", "getLog", Access::viewer,
     "Up to 1MB of a job's output. Pass the Inspan-Cursor header back as `cursor` until Inspan-Complete is true. With "
     "`after_version` (from Inspan-Run-Version) it waits for more output or a change to the run"}};

struct MetricsParams {
  std::string run;
  std::optional<std::string> project;
  std::optional<int> job;
  std::optional<int> attempt;
  std::optional<int> points;
};
INSPAN_FIELDS(MetricsParams, run, project, job, attempt, points)

inline constexpr Route<MetricsParams, None, RunMetrics> kRunMetrics{
    {"GET", "/api/v1/runs/{run}/metrics", "getMetrics", Access::viewer,
     "What a run's jobs have used. `points` thins each job's samples to about so many"}};

struct EventParams {
  std::optional<std::string> project;
  std::optional<std::string> run;
  std::optional<Time> since;
  std::optional<std::int64_t> after;
  int limit = 100;
  bool wait = false;
};
INSPAN_FIELDS(EventParams, project, run, since, after, limit, wait)

inline constexpr Route<EventParams, None, std::vector<Event>> kEvents{
    {"GET", "/api/v1/events", "listEvents", Access::viewer,
     "Events in order: the latest, or the first whose id is past `after`. With `wait` it waits for one"}};

struct LinkParams {
  int protocol = 0;
};
INSPAN_FIELDS(LinkParams, protocol)

inline constexpr Route<LinkParams, None, Raw> kAgentLink{
    {"GET", "/api/v1/agent/link", "openAgentLink", Access::agent, "Upgrades to an agent's connection"}};

}  // namespace inspan::api
