// The route /metrics, which Prometheus scrapes.
#include "protocol/api/routes.h"
#include "server/http/router.h"
#include "server/http/views/cluster_view.h"
#include "server/http/views/scrape.h"

namespace inspan::server {
namespace {

// Each scrape has its own copy of the nodes. This charge lets one caller have only a few under way.
constexpr Bytes kScrapeMemoryEstimate = kMegabyte * 8;

void add_own_health(metrics::Page& page, const Server& server) {
  using namespace metrics::series;
  const Engine::Stats& stats = server.engine->stats();
  page.add(inspan_server_start_time_seconds, server.started_at.time_since_epoch());
  page.add(inspan_server_steps_total, stats.steps.load());
  page.add(inspan_server_busy_seconds_total, static_cast<double>(stats.busy_microseconds) / 1e6);
  page.add(inspan_server_snapshots_total, server.forecaster->snapshots_made());
  page.add(inspan_server_failed_steps_total, stats.failed.load());
  page.add(inspan_server_logs_stalled, server.logs->stalled() ? 1 : 0);
}

Result<> answer(const Call& call, StoreReaders& store, const MetricsScrape& scrape) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(projects, store::all_projects(store.state));
  std::vector<std::string> names;
  for (const Project& project : projects) {
    if (visible(project.name)) names.push_back(project.name);
  }
  metrics::Page page;
  scrape.write(page, call.server.gauges, names);
  add_own_health(page, call.server);
  call.reply.send({200, {{"content-type", metrics::kContentType}}, page.text()});
  return {};
}

// Copies the rest of the state in several reads, so that the engine's other work runs in between.
void copy_rest(const CallPtr& call, const std::shared_ptr<MetricsScrape>& scrape) {
  call->server.engine->read([call, scrape](const control::State& state) {
    if (scrape->copy_some(state, os::now())) return copy_rest(call, scrape);
    call->resume([call, scrape](StoreReaders& store) { return answer(*call, store, *scrape); });
  });
}

}  // namespace

void add_scrape_route(Router& router) {
  router.add(api::kScrape, [](Call& call, StoreReaders& /*unused*/, api::None /*unused*/) {
    call.charge_memory(kScrapeMemoryEstimate);
    copy_rest(call.shared_from_this(), std::make_shared<MetricsScrape>());
    return Result<>();
  });
}

}  // namespace inspan::server
