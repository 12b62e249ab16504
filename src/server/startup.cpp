#include "server/startup.h"

#include <algorithm>

#include "base/os/clock.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "server/accounting/entries.h"
#include "server/auth/identity.h"
#include "server/auth/keys.h"
#include "server/store/cluster.h"
#include "server/store/runs.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

using store::Database;

// Passes a commit on to the caches, the long polls, the idle monitor and the webhooks. It runs on the engine's thread.
void notify_of_commit(Server& server, const control::State& state, const Changes& changes,
                      const StartupOptions& options) {
  server.paused = state.is_paused();
  const auto own = server.ready ? state.nodes.end() : state.nodes.find(os::host_name());
  if (own != state.nodes.end() && own->second.connected) {
    server.ready = true;
    options.on_local_node(own->second.record);
  }
  for (const auto& submission : changes.submissions) server.abridged.put(*submission);
  for (const auto& [run, changed] : changes.runs) {
    for (const auto kind : {Topic::Kind::run, Topic::Kind::log}) server.waiters.notify({kind, run});
    if (is_final(changed.status)) server.waiters.notify({Topic::Kind::samples, run});
  }
  server.idle_monitor->on_committed(state, changes);
  if (server.pods.on_committed(state, changes)) server.waiters.notify({Topic::Kind::pods});
  if (changes.events.empty()) return;
  server.waiters.notify({Topic::Kind::events});
  for (const auto& hook : server.webhooks) hook->on_events();
}

Result<> create_workers(Server& server) {
  const store::Store& from = server.store;
  auto samples = from.open(store::samples_format(), store::OpenMode::write_unflushed);
  if (!samples && from.is_shared()) return fail(samples.error());
  if (!samples)
    return fail(samples.error().kind, "{}; it holds only metrics, so you may move it away", samples.error().message);
  std::vector<StoreReaders> readers;
  while (readers.size() < std::clamp(std::thread::hardware_concurrency(), 2U, 8U)) {
    INSPAN_TRY(opened, StoreReaders::open(from));
    readers.push_back(std::move(opened));
  }
  INSPAN_TRY(for_logs, server.open_reader());
  INSPAN_TRY(for_samples, server.open_reader());
  INSPAN_TRY(for_janitor, server.open_reader());
  server.budget.fit_settings(server.settings);

  const store::SampleRetention keeping{server.settings.metrics_retention, server.settings.metrics_max_size};
  server.request_pool = std::make_unique<RequestPool>(std::move(readers));
  server.janitor = std::make_unique<Janitor>(server, std::move(for_janitor));
  server.logs = std::make_unique<LogWriter>(server, std::move(for_logs));
  server.samples = std::make_unique<SampleWriter>(std::move(*samples), std::move(for_samples), keeping, server.waiters);

  INSPAN_TRY(accountant, from.open(accounting::format(), store::OpenMode::write_unflushed));
  INSPAN_TRY(for_accountant, StoreReaders::open(from));
  INSPAN_TRY(for_idle_monitor, from.open(store::samples_format(), store::OpenMode::read));
  server.accountant = std::make_unique<Accountant>(server, std::move(accountant), std::move(for_accountant));
  server.idle_monitor = std::make_unique<IdleMonitor>(server, std::move(for_idle_monitor));
  return {};
}

}  // namespace

Result<> check_service_domain(const StartupOptions& options) {
  const std::optional<std::string>& domain = options.settings.service_domain;
  for (const net::Address& own :
       net::parse_server_urls(options.listen_config.public_url).value_or(std::vector<net::Address>())) {
    if (!domain || !equals_ignore_case(own.host.substr(own.host.find('.') + 1), *domain) ||
        equals_ignore_case(own.host, *domain))
      continue;
    return fail(
        ErrorKind::invalid,
        "{}/config.yml: services.domain: the server's own name, {}, would be a service's; choose one such as apps.{}",
        options.store.folder(), own.host, *domain);
  }
  return {};
}

Result<std::unique_ptr<Server>> open_server(net::Loop& loop, const StartupOptions& options, Database db,
                                            std::int64_t leader) {
  const store::Store led = options.store.fenced_by(leader);
  const std::string& folder = led.folder();
  INSPAN_CHECK(store::write_leader_file(led, leader));
  INSPAN_TRY(cluster, store::read_cluster(db));
  INSPAN_TRY(snapshot, store::load_snapshot(db));
  INSPAN_TRY(sealer, open_sealer(led, db, options.settings));
  // The key files are synchronized both before and after the steps that create a missing key.
  const auto share = [&] { return led.is_shared() ? sync_key_files(db, folder, sealer) : Result<>(); };
  INSPAN_CHECK(share());
  INSPAN_TRY(authority, open_certificate_authority(folder, false));
  INSPAN_TRY(fingerprint, net::fingerprint_of(authority.chain));

  std::unique_ptr<Server> server(new Server{.loop = loop,
                                            .store = led,
                                            .folder = folder,
                                            .settings = options.settings,
                                            .cluster = cluster.id,
                                            .leader = leader,
                                            .sealer = sealer,
                                            .fingerprint = fingerprint,
                                            .public_url = options.listen_config.public_url,
                                            .paused = cluster.restored_from.has_value()});
  INSPAN_CHECK(create_workers(*server));
  INSPAN_TRY(for_proxy, StoreReaders::open(led));
  INSPAN_TRY(tls, open_tls(options.listen_config, folder, options.settings));
  // If the public URL lists several servers, the others may be standbys, so services use this server's own address.
  const std::string services_url =
      server->public_url.find(',') == std::string::npos ? server->public_url : options.listen_config.own_url;
  server->services = std::make_unique<ProxyAdapter>(
      *server, std::move(for_proxy),
      proxy::Settings{services_url, options.listen_config.host, options.settings.service_domain,
                      options.settings.service_ports, tls});
  INSPAN_TRY(webhooks, Webhook::open_all(*server, db));
  server->webhooks = std::move(webhooks);
  INSPAN_TRY(provisioner, Provisioner::open(*server, options.tunnel_port, authority.chain));
  server->provisioner = std::move(provisioner);
  INSPAN_CHECK(share());
  INSPAN_TRY(files, FileStore::open(*server));
  server->files = std::move(files);
  Engine::Effects effects{
      .committed =
          [&own = *server, options](const control::State& state, Database& own_db, const control::StepResult& outcome) {
            if (std::exchange(own_db.connection().permissions_changed, false)) own.auth_cache.invalidate();
            own.links.on_committed(state, own_db, outcome);
            own.provisioner->on_committed(outcome);
            own.services->on_committed(state, own_db, outcome.changes);
            notify_of_commit(own, state, outcome.changes, options);
          },
      .rolled_back = [&links = server->links] { links.hang_up_all(); },
      .fatal_error = options.give_up,
      .clock_stepped = [folder] { os::save_clocks(folder); }};
  const control::Settings settings{.lost_after = options.settings.lost_after,
                                   .eviction_grace = options.settings.eviction_grace,
                                   .cluster = cluster.id,
                                   .backend_infos = server->provisioner->backend_infos(),
                                   .services_have_hosts = options.settings.service_domain.has_value(),
                                   .restored_from = cluster.restored_from};
  const std::vector<Instance> instances = snapshot.instances;
  control::State restored = control::restore(std::move(snapshot), settings, os::now());
  server->pods.start(restored);
  for (const auto& [id, run] : restored.runs) server->abridged.put(*run.submission);
  server->engine = std::make_unique<Engine>(std::move(db), std::move(restored), std::move(effects));
  server->forecaster = std::make_unique<Forecaster>(*server->engine);
  server->engine->start();
  server->provisioner->start(instances);
  server->services->start();
  server->accountant->start();
  server->janitor->start();
  server->idle_monitor->start();
  for (const auto& hook : server->webhooks) hook->start();
  return server;
}

void stop_threads(Server& server) {
  server.services->proxy().stop();
  server.provisioner->stop();
  for (const auto& hook : server.webhooks) hook->stop();
  server.janitor->stop();
  server.idle_monitor->stop();
  server.accountant->stop();
  server.forecaster->stop();
  server.request_pool->stop();
  server.files->stop();
  server.logs->stop();
  server.samples->stop();
  server.engine->stop();
  // The last connection to close folds the write-ahead log into its database, but only if it is a writer.
  server.services->close();
  server.webhooks.clear();
  server.janitor.reset();
  server.idle_monitor.reset();
  server.accountant.reset();
  server.request_pool.reset();
  server.files.reset();
  server.logs.reset();
  server.samples.reset();
}

}  // namespace inspan::server
