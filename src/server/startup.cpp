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
void announce(Server& server, const control::State& state, const Changes& changes, const Opening& opening) {
  server.paused = state.is_paused();
  const auto own = server.ready ? state.nodes.end() : state.nodes.find(os::host_name());
  if (own != state.nodes.end() && own->second.connected) {
    server.ready = true;
    opening.on_own_node(own->second.record);
  }
  for (const auto& submission : changes.submissions) server.abridged.put(*submission);
  for (const auto& [run, changed] : changes.runs) {
    for (const auto kind : {Topic::Kind::run, Topic::Kind::log}) server.waiters.notify({kind, run});
    if (is_final(changed.status)) server.waiters.notify({Topic::Kind::samples, run});
  }
  server.watcher->on_committed(state, changes);
  if (server.pods.on_committed(state, changes)) server.waiters.notify({Topic::Kind::pods});
  if (changes.events.empty()) return;
  server.waiters.notify({Topic::Kind::events});
  for (const auto& hook : server.webhooks) hook->on_events();
}

Result<> start_helpers(Server& server) {
  const store::Store& from = server.store;
  auto samples = from.open(store::samples_format(), store::Mode::write_unflushed);
  if (!samples && from.is_shared()) return fail(samples.error());
  if (!samples)
    return fail(samples.error().kind, "{}; it holds only metrics, so you may move it away", samples.error().message);
  std::vector<Readers> readers;
  while (readers.size() < std::clamp(std::thread::hardware_concurrency(), 2U, 8U)) {
    INSPAN_TRY(opened, Readers::open(from));
    readers.push_back(std::move(opened));
  }
  INSPAN_TRY(for_logs, server.open_reader());
  INSPAN_TRY(for_samples, server.open_reader());
  INSPAN_TRY(for_janitor, server.open_reader());
  server.budget.fit(server.settings);

  const store::Keeping keeping{server.settings.metrics_retention, server.settings.metrics_max_size};
  server.workers = std::make_unique<Workers>(std::move(readers));
  server.janitor = std::make_unique<Janitor>(server, std::move(for_janitor));
  server.logs = std::make_unique<LogKeeper>(server, std::move(for_logs));
  server.samples = std::make_unique<SampleKeeper>(std::move(*samples), std::move(for_samples), keeping, server.waiters);

  INSPAN_TRY(books, from.open(accounting::format(), store::Mode::write_unflushed));
  INSPAN_TRY(for_books, Readers::open(from));
  INSPAN_TRY(for_watcher, from.open(store::samples_format(), store::Mode::read));
  server.books = std::make_unique<Bookkeeper>(server, std::move(books), std::move(for_books));
  server.watcher = std::make_unique<Watcher>(server, std::move(for_watcher));
  return {};
}

}  // namespace

Result<> check_domain(const Opening& opening) {
  const std::optional<std::string>& domain = opening.settings.service_domain;
  for (const net::Address& own :
       net::parse_server_urls(opening.front.public_url).value_or(std::vector<net::Address>())) {
    if (!domain || !same_letters(own.host.substr(own.host.find('.') + 1), *domain) || same_letters(own.host, *domain))
      continue;
    return fail(
        ErrorKind::invalid,
        "{}/config.yml: services.domain: the server's own name, {}, would be a service's; choose one such as apps.{}",
        opening.store.folder(), own.host, *domain);
  }
  return {};
}

Result<std::unique_ptr<Server>> open_server(net::Loop& loop, const Opening& opening, Database db, std::int64_t leader) {
  const store::Store led = opening.store.led_by(leader);
  const std::string& folder = led.folder();
  INSPAN_CHECK(store::witness(led, leader));
  INSPAN_TRY(cluster, store::read_cluster(db));
  INSPAN_TRY(snapshot, store::load_snapshot(db));
  INSPAN_TRY(sealer, open_sealer(led, db, opening.settings));
  // The key files are synchronized both before and after the steps that create a missing key.
  const auto share = [&] { return led.is_shared() ? share_keys(db, folder, sealer) : Result<>(); };
  INSPAN_CHECK(share());
  INSPAN_TRY(authority, open_authority(folder, false));
  INSPAN_TRY(fingerprint, net::fingerprint_of(authority.chain));

  std::unique_ptr<Server> server(new Server{.loop = loop,
                                            .store = led,
                                            .folder = folder,
                                            .settings = opening.settings,
                                            .cluster = cluster.id,
                                            .leader = leader,
                                            .sealer = sealer,
                                            .fingerprint = fingerprint,
                                            .public_url = opening.front.public_url,
                                            .paused = cluster.restored_from.has_value()});
  INSPAN_CHECK(start_helpers(*server));
  INSPAN_TRY(for_proxy, Readers::open(led));
  INSPAN_TRY(tls, open_tls(opening.front, folder, opening.settings));
  // If the public URL lists several servers, the others may be standbys, so services use this server's own address.
  const std::string services_url =
      server->public_url.find(',') == std::string::npos ? server->public_url : opening.front.own_url;
  server->services =
      std::make_unique<ServiceLink>(*server, std::move(for_proxy),
                                    proxy::Settings{services_url, opening.front.host, opening.settings.service_domain,
                                                    opening.settings.service_ports, tls});
  INSPAN_TRY(webhooks, Webhook::open_all(*server, db));
  server->webhooks = std::move(webhooks);
  INSPAN_TRY(renter, Renter::open(*server, opening.tunnel_port, authority.chain));
  server->renter = std::move(renter);
  INSPAN_CHECK(share());
  INSPAN_TRY(files, FileKeeper::open(*server));
  server->files = std::move(files);
  Engine::Effects effects{
      .committed =
          [&own = *server, opening](const control::State& state, Database& own_db, const control::Outcome& outcome) {
            if (std::exchange(own_db.connection().changed_rights, false)) own.admissions.forget();
            own.links.carry_out(state, own_db, outcome);
            own.renter->carry_out(outcome);
            own.services->on_committed(state, own_db, outcome.changes);
            announce(own, state, outcome.changes, opening);
          },
      .rolled_back = [&links = server->links] { links.hang_up_all(); },
      .cannot_go_on = opening.give_up,
      .clock_stepped = [folder] { os::note_clocks(folder); }};
  const control::Settings settings{.lost_after = opening.settings.lost_after,
                                   .eviction_grace = opening.settings.eviction_grace,
                                   .cluster = cluster.id,
                                   .sellers = server->renter->sellers(),
                                   .services_have_hosts = opening.settings.service_domain.has_value(),
                                   .restored_from = cluster.restored_from};
  const std::vector<Rental> rentals = snapshot.rentals;
  control::State restored = control::restore(std::move(snapshot), settings, os::now());
  server->pods.start(restored);
  for (const auto& [id, run] : restored.runs) server->abridged.put(*run.submission);
  server->engine = std::make_unique<Engine>(std::move(db), std::move(restored), std::move(effects));
  server->forecaster = std::make_unique<Forecaster>(*server->engine);
  server->engine->start();
  server->renter->start(rentals);
  server->services->start();
  server->books->start();
  server->janitor->start();
  server->watcher->start();
  for (const auto& hook : server->webhooks) hook->start();
  return server;
}

void stop_threads(Server& server) {
  server.services->proxy().stop();
  server.renter->stop();
  for (const auto& hook : server.webhooks) hook->stop();
  server.janitor->stop();
  server.watcher->stop();
  server.books->stop();
  server.forecaster->stop();
  server.workers->stop();
  server.files->stop();
  server.logs->stop();
  server.samples->stop();
  server.engine->stop();
  // The last connection to close folds the write-ahead log into its database, but only if it is a writer.
  server.services->close();
  server.webhooks.clear();
  server.janitor.reset();
  server.watcher.reset();
  server.books.reset();
  server.workers.reset();
  server.files.reset();
  server.logs.reset();
  server.samples.reset();
}

}  // namespace inspan::server
