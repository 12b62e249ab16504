// The route /metrics, which Prometheus scrapes.
#include "protocol/api/routes.h"
#include "server/agents/gauge_cache.h"
#include "server/engine/forecaster.h"
#include "server/http/routes/routes.h"
#include "server/http/views/cluster_view.h"
#include "server/http/views/scrape.h"
#include "server/workers/log_writer.h"

namespace inspan::server {
namespace {

// Each scrape has its own copy of the nodes. This charge lets one caller have only a few under way.
constexpr Bytes kScrapeMemoryEstimate = kMegabyte * 8;

// The parts of the server that have figures of their own.
struct MetricSources {
  const GaugeCache& gauges;
  const Forecaster& forecaster;
  const LogWriter& log_writer;
};

void add_own_health(metrics::Page& page, const CallContext& context, const MetricSources& sources) {
  using namespace metrics::series;
  const Engine::Stats& stats = context.engine.stats();
  page.add(inspan_server_start_time_seconds, context.status.started_at.time_since_epoch());
  page.add(inspan_server_steps_total, stats.steps.load());
  page.add(inspan_server_busy_seconds_total, static_cast<double>(stats.busy_microseconds) / 1e6);
  page.add(inspan_server_snapshots_total, sources.forecaster.snapshots_made());
  page.add(inspan_server_failed_steps_total, stats.failed.load());
  page.add(inspan_server_logs_stalled, sources.log_writer.stalled() ? 1 : 0);
}

Result<> answer_scrape(const Call& call, StoreReaders& store, const MetricsScrape& scrape,
                       const MetricSources& sources) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(projects, store::all_projects(store.state));
  std::vector<std::string> names;
  for (const Project& project : projects) {
    if (visible(project.name)) names.push_back(project.name);
  }
  metrics::Page page;
  scrape.write(page, sources.gauges, names);
  add_own_health(page, call.context, sources);
  call.reply.send({200, {{"content-type", metrics::kContentType}}, page.text()});
  return {};
}

// Copies the rest of the state in several reads, so that the engine's other work runs in between.
void copy_rest(const CallPtr& call, const std::shared_ptr<MetricsScrape>& scrape, const MetricSources& sources) {
  call->engine.read([call, scrape, sources](const control::State& state) {
    if (scrape->copy_some(state, os::now())) return copy_rest(call, scrape, sources);
    call->resume(
        [call, scrape, sources](StoreReaders& store) { return answer_scrape(*call, store, *scrape, sources); });
  });
}

}  // namespace

void add_scrape_route(Router& router, const GaugeCache& gauges, const Forecaster& forecaster,
                      const LogWriter& log_writer) {
  router.add(api::kScrape, [sources = MetricSources{gauges, forecaster, log_writer}](
                               Call& call, StoreReaders& /*unused*/, api::None /*unused*/) {
    call.charge_memory(kScrapeMemoryEstimate);
    copy_rest(call.shared_from_this(), std::make_shared<MetricsScrape>(), sources);
    return Result<>();
  });
}

}  // namespace inspan::server
