// The groups of routes. Each is in the file of its name, and takes what its handlers use besides the CallContext.
// `add_routes` in server.cpp calls each of these functions.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/cluster/server_settings.h"
#include "server/http/router.h"

namespace inspan::server {

class AbridgedRuns;
class Accountant;
class AgentLinks;
class Forecaster;
class GaugeCache;
class IdleMonitor;
class Janitor;
class LiveRunViews;
class LogWriter;
class PodWatchCache;
class RequestCoalescer;
class Sealer;
struct ClusterIdentity;
struct FileAccess;

// Returns the warnings about the server process itself. Those about the cluster come from the engine's state.
using ServerWarnings = std::function<std::vector<std::string>()>;

void add_accounting_routes(Router& router, Accountant& accountant, const store::Store& data_store);
void add_cluster_routes(Router& router, RequestCoalescer& coalescer, const ServerWarnings& warnings);
void add_file_routes(Router& router, const FileAccess& files);
void add_log_routes(Router& router, const LogWriter& log_writer);
void add_metrics_routes(Router& router, const LiveRunViews& live_views);
void add_node_routes(Router& router, const ClusterIdentity& cluster, AgentLinks& links, Accountant& accountant);
void add_openapi_route(Router& router);
void add_overview_routes(Router& router, RequestCoalescer& coalescer, const ServerWarnings& warnings,
                         const GaugeCache& gauges, Forecaster& forecaster);
void add_page_routes(Router& router, const ClusterIdentity& cluster);
void add_plan_route(Router& router, const Sealer& sealer, const config::ServerSettings& settings,
                    Forecaster& forecaster);
void add_pod_routes(Router& router, const ClusterIdentity& cluster, const Sealer& sealer, PodWatchCache& pods);
void add_policy_routes(Router& router);
void add_project_routes(Router& router, const Sealer& sealer);
void add_purge_route(Router& router, Janitor& janitor);
void add_renting_routes(Router& router);
void add_restore_routes(Router& router);
void add_run_routes(Router& router, const LiveRunViews& live_views, AbridgedRuns& abridged, Forecaster& forecaster);
void add_scrape_route(Router& router, const GaugeCache& gauges, const Forecaster& forecaster,
                      const LogWriter& log_writer);
void add_session_routes(Router& router, net::Loop& loop, AgentLinks& links, IdleMonitor& idle_monitor);
void add_submit_route(Router& router, const Sealer& sealer, const FileAccess& files, const LiveRunViews& live_views);
void add_usage_routes(Router& router);
void add_user_routes(Router& router, const ClusterIdentity& cluster, const config::ServerSettings& settings);

}  // namespace inspan::server
