#include "server/server.h"

#include <algorithm>

#include "base/net/certificates.h"
#include "base/os/clock.h"
#include "base/os/system.h"
#include "server/accounting/entries.h"
#include "server/agents/agent_links.h"
#include "server/auth/identity.h"
#include "server/auth/keys.h"
#include "server/cloud/provisioner.h"
#include "server/engine/forecaster.h"
#include "server/engine/request_coalescer.h"
#include "server/http/proxy_adapter.h"
#include "server/http/routes/routes.h"
#include "server/http/views/abridged_runs.h"
#include "server/http/views/live_run_views.h"
#include "server/http/views/pod_watch_cache.h"
#include "server/store/cluster.h"
#include "server/store/runs.h"
#include "server/store/schema.h"
#include "server/workers/webhook.h"

namespace inspan::server {
namespace {

using store::Database;
using store::OpenMode;

// The connections to the store. Each belongs to one thread.
struct Connections {
  Database engine;
  Database sample_writer;
  Database sample_writer_state;
  Database ledger;
  StoreReaders accountant;
  Database log_writer;
  std::vector<Database> file_store;
  Database janitor;
  Database idle_monitor;
  StoreReaders proxy;
  std::vector<StoreReaders> request_pool;
};

template <class Open, class Opened = typename std::invoke_result_t<Open>::value_type>
Result<std::vector<Opened>> open_several(unsigned count, Open open) {
  std::vector<Opened> all;
  while (all.size() < count) {
    INSPAN_TRY(opened, open());
    all.push_back(std::move(opened));
  }
  return all;
}

Result<Connections> open_connections(const store::Store& from, Database engine) {
  constexpr unsigned kFileStoreThreads = 3;
  const unsigned request_threads = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  const auto open_state = [&] { return from.open(store::state_format(), OpenMode::read); };
  const auto open_readers = [&] { return StoreReaders::open(from); };
  auto samples = from.open(store::samples_format(), OpenMode::write_unflushed);
  if (!samples && from.is_shared()) return fail(samples.error());
  if (!samples)
    return fail(samples.error().kind, "{}; it holds only metrics, so you may move it away", samples.error().message);
  INSPAN_TRY(samples_state, open_state());
  INSPAN_TRY(ledger, from.open(accounting::format(), OpenMode::write_unflushed));
  INSPAN_TRY(accountant, open_readers());
  INSPAN_TRY(log_writer, open_state());
  INSPAN_TRY(file_store, open_several(kFileStoreThreads, open_state));
  INSPAN_TRY(janitor, open_state());
  INSPAN_TRY(idle_monitor, from.open(store::samples_format(), OpenMode::read));
  INSPAN_TRY(proxy, open_readers());
  INSPAN_TRY(request_pool, open_several(request_threads, open_readers));
  return Connections{std::move(engine),       std::move(*samples),   std::move(samples_state), std::move(ledger),
                     std::move(accountant),   std::move(log_writer), std::move(file_store),    std::move(janitor),
                     std::move(idle_monitor), std::move(proxy),      std::move(request_pool)};
}

class LeadingServer final : public Server {
 public:
  LeadingServer(net::Loop& loop, StartupOptions options, ClusterIdentity cluster, Sealer sealer,
                Connections connections, proxy::Settings proxy_settings)
      : loop_(loop),
        options_(std::move(options)),
        cluster_(std::move(cluster)),
        sealer_(std::move(sealer)),
        engine_(std::move(connections.engine)),
        sample_writer_(std::move(connections.sample_writer), std::move(connections.sample_writer_state),
                       {settings_.metrics_retention, settings_.metrics_max_size}, waiters_),
        accountant_(engine_, status_, budget_, std::move(connections.ledger), std::move(connections.accountant)),
        log_writer_(
            {engine_, waiters_, budget_, status_, store_.logs(), settings_.log_quota, [this] { janitor_.wake(); }},
            std::move(connections.log_writer)),
        file_store_(store_, settings_, budget_.pins, std::move(connections.file_store)),
        janitor_({engine_, store_, settings_, status_, budget_, log_writer_, accountant_,
                  [this] { return first_undelivered_event(); }},
                 std::move(connections.janitor)),
        links_({loop_, engine_, cluster_, AssignmentSources{engine_, store_, settings_, sealer_}, log_writer_,
                sample_writer_, gauges_, files_, options_.is_leader}),
        idle_monitor_(
            engine_, log_writer_, [this] { return links_.sample_interval(); }, std::move(connections.idle_monitor)),
        proxy_adapter_({loop_, engine_, sealer_, auth_cache_, links_, idle_monitor_, options_.serve_connection},
                       std::move(connections.proxy), std::move(proxy_settings)),
        request_pool_(std::move(connections.request_pool)) {
    add_routes();
  }
  ~LeadingServer() override { stop(); }

  // Makes the parts that talk to outside services. They can fail, and may create keys.
  Result<> open_outside_services(Database& db, const std::string& authority) {
    INSPAN_TRY(webhooks, Webhook::open_all(engine_, store_, settings_.webhooks, db));
    webhooks_ = std::move(webhooks);
    INSPAN_TRY(provisioner,
               Provisioner::open({loop_, engine_, settings_, cluster_, sealer_, store_.folder(), authority,
                                  options_.tunnel_port, [this] { waiters_.notify({Topic::Kind::events}); }}));
    provisioner_ = std::move(provisioner);
    return {};
  }

  void start_threads(StoredState stored, std::optional<Time> restored_from) {
    const control::Settings settings{.lost_after = settings_.lost_after,
                                     .eviction_grace = settings_.eviction_grace,
                                     .cluster = cluster_.id,
                                     .backend_infos = provisioner_->backend_infos(),
                                     .services_have_hosts = settings_.service_domain.has_value(),
                                     .restored_from = restored_from};
    const std::vector<Instance> instances = stored.instances;
    control::State state = control::restore(std::move(stored), settings, os::now());
    status_.paused = state.is_paused();
    status_.ready = !options_.on_local_node;
    pods_.start(state);
    for (const auto& [id, run] : state.runs) abridged_.put(*run.submission);
    engine_.start(std::move(state), {.committed = std::bind_front(&LeadingServer::on_committed, this),
                                     .rolled_back = [this] { links_.hang_up_all(); },
                                     .fatal_error = options_.give_up,
                                     .clock_stepped = [this] { os::save_clocks(store_.folder()); }});
    provisioner_->start(instances);
    proxy_adapter_.start();
    accountant_.start();
    janitor_.start();
    idle_monitor_.start();
    for (const auto& webhook : webhooks_) webhook->start();
  }

  void handle(Result<net::Request> request, net::Reply reply) const override {
    router_.take(std::move(request), std::move(reply));
  }
  proxy::Proxy& service_proxy() override { return proxy_adapter_.proxy(); }
  bool is_ready() const override { return status_.ready; }
  void announce_stop(const net::Callback& then) override { links_.announce_stop(then); }

  void stop_renting() override {
    if (provisioner_) provisioner_->stop();
  }

  // The engine's effects call the other parts, and a stopped part takes such calls without harm. So every thread is
  // stopped before any part is destroyed.
  void stop() override {
    proxy_adapter_.stop();
    stop_renting();
    for (const auto& webhook : webhooks_) webhook->stop();
    janitor_.stop();
    idle_monitor_.stop();
    accountant_.stop();
    forecaster_.stop();
    request_pool_.stop();
    file_store_.stop();
    log_writer_.stop();
    sample_writer_.stop();
    engine_.stop();
  }

 private:
  void add_routes() {
    add_cluster_routes(router_, coalescer_, warnings_);
    add_submit_route(router_, sealer_, files_, live_views_);
    add_plan_route(router_, sealer_, settings_, forecaster_);
    add_run_routes(router_, live_views_, abridged_, forecaster_);
    add_log_routes(router_, log_writer_);
    add_metrics_routes(router_, live_views_);
    add_node_routes(router_, cluster_, links_, accountant_);
    add_renting_routes(router_);
    add_user_routes(router_, cluster_, settings_);
    add_project_routes(router_, sealer_);
    add_policy_routes(router_);
    add_usage_routes(router_);
    add_accounting_routes(router_, accountant_, store_);
    add_overview_routes(router_, coalescer_, warnings_, gauges_, forecaster_);
    add_page_routes(router_, cluster_);
    add_file_routes(router_, files_);
    add_purge_route(router_, janitor_);
    add_session_routes(router_, loop_, links_, idle_monitor_);
    add_restore_routes(router_);
    add_pod_routes(router_, cluster_, sealer_, pods_);
    add_scrape_route(router_, gauges_, forecaster_, log_writer_);
    add_openapi_route(router_);
  }

  // Carries out the effects of a step, and passes its changes on. It runs on the engine's thread.
  void on_committed(const control::State& state, Database& db, const control::StepResult& step) {
    const Changes& changes = step.changes;
    if (std::exchange(db.connection().permissions_changed, false)) auth_cache_.invalidate();
    links_.on_committed(state, db, step);
    provisioner_->on_committed(step);
    proxy_adapter_.on_committed(state, db, changes);
    status_.paused = state.is_paused();
    const auto own = status_.ready ? state.nodes.end() : state.nodes.find(os::host_name());
    if (own != state.nodes.end() && own->second.connected) {
      status_.ready = true;
      options_.on_local_node(own->second.record);
    }
    for (const auto& submission : changes.submissions) abridged_.put(*submission);
    for (const auto& [run, changed] : changes.runs) {
      for (const auto kind : {Topic::Kind::run, Topic::Kind::log}) waiters_.notify({kind, run});
      if (is_final(changed.status)) waiters_.notify({Topic::Kind::samples, run});
    }
    idle_monitor_.on_committed(state, step);
    janitor_.drop(step.signals.dropped_snapshots);
    if (pods_.on_committed(state, changes)) waiters_.notify({Topic::Kind::pods});
    if (changes.events.empty()) return;
    waiters_.notify({Topic::Kind::events});
    for (const auto& webhook : webhooks_) webhook->on_events();
  }

  std::int64_t first_undelivered_event() const {
    std::int64_t first = INT64_MAX;
    for (const auto& webhook : webhooks_) first = std::min(first, webhook->last_delivered() + 1);
    return first;
  }

  std::vector<std::string> own_warnings() const {
    std::vector<std::string> all;
    if (const auto cause = log_writer_.stalled()) all.push_back("logs wait on their nodes: " + *cause);
    for (const auto& webhook : webhooks_) {
      if (auto last_error = webhook->last_error()) all.push_back(std::move(*last_error));
    }
    return all;
  }

  // Each part stands after those that it uses. The databases' writers come first, so that they are closed last: the
  // last connection to close folds the write-ahead log into its database, but only if it is a writer.
  net::Loop& loop_;
  const StartupOptions options_;
  const store::Store& store_ = options_.store;
  const config::ServerSettings& settings_ = options_.settings;
  const ClusterIdentity cluster_;
  const Sealer sealer_;
  ServerStatus status_;
  AuthCache auth_cache_;
  CallerCache caller_cache_;
  AbridgedRuns abridged_;
  GaugeCache gauges_;
  PodWatchCache pods_;
  Waiters waiters_{loop_};
  DiskBudget budget_{store_, settings_};

  Engine engine_;
  SampleWriter sample_writer_;
  Accountant accountant_;
  LogWriter log_writer_;
  FileStore file_store_;
  std::vector<std::unique_ptr<Webhook>> webhooks_;
  Janitor janitor_;
  const FileAccess files_{store_, settings_, status_, budget_, file_store_, janitor_};
  AgentLinks links_;
  IdleMonitor idle_monitor_;
  std::unique_ptr<Provisioner> provisioner_;
  ProxyAdapter proxy_adapter_;

  RequestPool request_pool_;
  Forecaster forecaster_{engine_};
  RequestCoalescer coalescer_;
  const LiveRunViews live_views_{proxy_adapter_.proxy(), log_writer_, links_};
  const ServerWarnings warnings_ = [this] { return own_warnings(); };
  Router router_{
      CallContext{engine_, request_pool_, waiters_, auth_cache_, caller_cache_, status_, store_.is_shared()}};
};

}  // namespace

Result<std::unique_ptr<Server>> Server::start(net::Loop& loop, const StartupOptions& options, Database db,
                                              std::int64_t leader) {
  StartupOptions own = options;
  own.store = options.store.fenced_by(leader);
  const store::Store& led = own.store;
  const ListenConfig& listening = options.listen_config;
  INSPAN_CHECK(store::write_leader_file(led, leader));
  INSPAN_TRY(cluster, store::read_cluster(db));
  INSPAN_TRY(stored, store::load_snapshot(db));
  INSPAN_TRY(sealer, open_sealer(led, db, options.settings));
  // The key files are synchronized both before and after the steps that create a missing key.
  const auto share_keys = [&] { return led.is_shared() ? sync_key_files(db, led.folder(), sealer) : Result<>(); };
  INSPAN_CHECK(share_keys());
  INSPAN_TRY(authority, open_certificate_authority(led.folder(), false));
  INSPAN_TRY(fingerprint, net::fingerprint_of(authority.chain));
  INSPAN_TRY(tls, open_tls(listening, led.folder(), options.settings));
  INSPAN_TRY(connections, open_connections(led, db));
  DiskBudget(led, own.settings).fit_settings(own.settings);
  // If the public URL lists several servers, the others may be standbys, so services use this server's own address.
  const bool has_one_url = listening.public_url.find(',') == std::string::npos;
  proxy::Settings proxy_settings{has_one_url ? listening.public_url : listening.own_url, listening.host,
                                 options.settings.service_domain, options.settings.service_ports, tls};

  auto server =
      std::make_unique<LeadingServer>(loop, own, ClusterIdentity{cluster.id, leader, fingerprint, listening.public_url},
                                      sealer, std::move(connections), std::move(proxy_settings));
  INSPAN_CHECK(server->open_outside_services(db, authority.chain));
  INSPAN_CHECK(share_keys());
  server->start_threads(std::move(stored), cluster.restored_from);
  return server;
}

}  // namespace inspan::server
