// The route /metrics, which Prometheus scrapes.
#include "protocol/api/routes.h"
#include "server/http/router.h"
#include "server/http/views/cluster_view.h"
#include "server/http/views/scrape.h"

namespace inspan::server {
namespace {

// Each scrape has its own copy of the nodes. This charge lets one caller have only a few under way.
constexpr Bytes kWeightOfScrape = kMegabyte * 8;

void add_own_health(metrics::Page& page, const Server& server) {
  using namespace metrics::series;
  const Engine::Tally& tally = server.engine->tally();
  page.add(inspan_server_start_time_seconds, server.started_at.time_since_epoch());
  page.add(inspan_server_steps_total, tally.steps.load());
  page.add(inspan_server_busy_seconds_total, static_cast<double>(tally.busy_microseconds) / 1e6);
  page.add(inspan_server_snapshots_total, server.forecaster->snapshots_made());
  page.add(inspan_server_failed_steps_total, tally.failed.load());
  page.add(inspan_server_logs_stalled, server.logs->stalled() ? 1 : 0);
}

Result<> answer(const Call& call, Readers& store, const Scrape& scrape) {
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
void take_rest(const CallPtr& call, const std::shared_ptr<Scrape>& scrape) {
  call->server.engine->look([call, scrape](const control::State& state) {
    if (scrape->take_some(state, os::now())) return take_rest(call, scrape);
    call->resume([call, scrape](Readers& store) { return answer(*call, store, *scrape); });
  });
}

}  // namespace

void add_scrape_route(Router& router) {
  router.add(api::kScrape, [](Call& call, Readers& /*unused*/, api::None /*unused*/) {
    call.weigh(kWeightOfScrape);
    take_rest(call.shared_from_this(), std::make_shared<Scrape>());
    return Result<>();
  });
}

}  // namespace inspan::server
