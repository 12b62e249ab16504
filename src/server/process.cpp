#include "server/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>
#include <utility>

#include "base/net/http_client.h"
#include "base/os/clock.h"
#include "base/os/home.h"
#include "base/os/log.h"
#include "base/os/process.h"
#include "base/text/text.h"
#include "core/model/project_policy.h"
#include "protocol/api/login.h"
#include "protocol/api/problem.h"
#include "server/agents/local_agent.h"
#include "server/auth/identity.h"
#include "server/ha/leader_election.h"
#include "server/store/cluster.h"
#include "server/store/schema.h"
#include "server/store/sqlite.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

std::string describe(const Node& node) {
  const Hardware& hardware = node.hardware;
  std::map<std::string, int> kinds;
  for (const Gpu& gpu : hardware.gpus) ++kinds[gpu.name + ":" + to_text(nominal_memory(gpu))];
  std::vector<std::string> parts{to_text(Quota{.cpus = hardware.cpus}), to_text(hardware.memory)};
  for (const auto& [kind, count] : kinds) parts.push_back(fmt::format("{} x {}", count, kind));
  if (kinds.empty()) parts.emplace_back("no GPUs");
  std::string text = fmt::format("{} with {}\n", node.name, listed(parts));
  if (const auto warning = enforcement_warning(hardware)) text += fmt::format("  warning: {}\n", *warning);
  for (const std::string& problem : hardware.problems) text += fmt::format("  warning: {}\n", problem);
  return text + "Try: inspan run -- echo hello";
}

void add_offer_flags(const flags::CapacityFlags& offer, std::vector<std::string>& arguments) {
  if (offer.cpus) arguments.insert(arguments.end(), {"--cpus", *offer.cpus});
  if (offer.memory) arguments.insert(arguments.end(), {"--memory", *offer.memory});
}

// Owns the event loop, the listeners, the leader election, the local agent and, once this process leads, the Server. It
// runs on the main thread, which is the event loop's.
class ServerProcess {
 public:
  ServerProcess(flags::ServerFlags given, StartupOptions options, StartupNotifier& notifier)
      : given_(std::move(given)), options_(std::move(options)), notifier_(notifier) {
    options_.give_up = [this](const Error& error) { loop_.post([this, error] { give_up(error); }); };
    options_.is_leader = [this] { return !election_ || !election_->why_lease_expired(); };
    options_.serve_connection = [this](net::Upgraded connection) { serve_connection(std::move(connection)); };
    if (!given_.no_agent)
      options_.on_local_node = [this](const Node& node) {
        loop_.post([this, node] { report_started(describe(node)); });
      };
  }

  Result<> run(const net::Address& address) {
    INSPAN_CHECK(listen(address));
    // A server that has stepped down prepared the store before its restart. It skips that now, so that it can outlast a
    // database that is down.
    std::optional<store::Database> state;
    if (!given_.stepped_down) INSPAN_CHECK(prepare_store().map([&](store::Database db) { state = std::move(db); }));
    // The port is closed while a large store is loaded. Otherwise agents would fill the listen backlog, and users'
    // connections would be dropped.
    if (data_store().unchecked().empty()) {
      INSPAN_CHECK(accept());
    } else {
      closed_address_ = std::exchange(listener_, nullptr)->address();
    }
    if (data_store().is_shared()) {
      state.reset();
      stand_by();
    } else {
      INSPAN_TRY(leader, store::increment_leader_number(*state));
      INSPAN_CHECK(lead(*std::exchange(state, std::nullopt), leader));
    }
    if (!given_.no_agent) start_agent();
    if (!data_store().unchecked().empty())
      integrity_checker_ = std::jthread([this](const std::stop_token& stop) { check_files(stop); });
    loop_.on_signals({SIGINT, SIGTERM}, [this](int /*unused*/) {
      log::info("stopping; jobs keep running, and the next server takes them over");
      if (!server_ || std::exchange(is_stopping_, true)) return loop_.stop();
      server_->announce_stop([this] { loop_.stop(); });
    });
    loop_.run();
    integrity_checker_ = {};
    if (server_) server_->stop();
    election_.reset();
    os::save_clocks(data_store().folder());
    return outcome_;
  }

 private:
  const store::Store& data_store() const { return options_.store; }
  const ListenConfig& listen_config() const { return options_.listen_config; }
  std::string own_name() const { return fmt::format("{}:{}", os::host_name(), listener_->address().port); }

  // Returns the server URLs for this machine's CLI and agent. A standby redirects them to the leader, and the public
  // URL is there for when it cannot know the leader.
  std::string local_urls() const {
    return listen_config().local_url +
           (data_store().is_shared() && options_.settings.url ? "," + listen_config().public_url : "");
  }

  void report_started(std::string_view node) {
    const bool leads_here = options_.settings.url && !data_store().is_shared();
    notifier_.started(fmt::format("inspan {} is listening at {}{} (process {})\n  data: {}\n  {}\n", INSPAN_VERSION,
                                  data_store().is_shared() ? listen_config().own_url : listen_config().public_url,
                                  leads_here ? ", which must lead to " + listen_config().local_url : "", ::getpid(),
                                  data_store().name(), server_ ? fmt::format("node: {}", node) : node));
  }

  Result<> listen(const net::Address& address) {
    INSPAN_TRY(listener, net::Listener::open(loop_, address));
    listener_ = std::move(listener);
    options_.listen_config = listen_config_of(*listener_, options_.settings);
    const auto tunnels = [&](const config::BackendSettings& backend) { return options_.settings.tunnels_to(backend); };
    INSPAN_TRY(tunnel_listener, std::ranges::any_of(options_.settings.backends, tunnels)
                                    ? net::Listener::open(loop_, {"127.0.0.1"})
                                    : nullptr);
    tunnel_listener_ = std::move(tunnel_listener);
    if (tunnel_listener_) options_.tunnel_port = tunnel_listener_->address().port;
    return check_service_domain(listen_config(), options_.settings, data_store().folder());
  }

  Result<> listen_again() {
    INSPAN_TRY(listener, net::Listener::open(loop_, *closed_address_));
    listener_ = std::move(listener);
    return accept();
  }

  // Opens the state database, bootstraps the cluster's identity, and saves the administrator's login for this machine's
  // CLI.
  Result<store::Database> prepare_store() {
    INSPAN_TRY(db, store::open_state(data_store()));
    INSPAN_TRY(token, bootstrap_identity(data_store(), db, options_.settings, own_name()));
    INSPAN_TRY(cluster, store::read_cluster(db));
    INSPAN_CHECK(store::write_leader_file(data_store(), cluster.leader));
    INSPAN_CHECK(api::save_login(api::local_context(), {local_urls(), token, std::nullopt}));
    return db;
  }

  // Serves a connection to the server's port. Its requests go to the API until one is for a service, and the service
  // proxy then takes the connection over. A standby may become the leader while the connection is still open.
  void serve_connection(net::Upgraded connection) {
    net::serve_http(loop_, std::move(connection),
                    [this](Result<net::Request> request, net::Reply reply) {
                      server_ ? server_->handle(std::move(request), std::move(reply)) : reply.send(standby_answer());
                    },
                    {[this](std::string_view target, std::string_view host) {
                       return server_ && server_->service_proxy().handles(target, host);
                     },
                     [this](net::Upgraded claimed) { server_->service_proxy().take_connection(std::move(claimed)); }});
  }

  Result<> accept() {
    const auto serve = [this](net::StreamPtr stream) { serve_connection({std::move(stream)}); };
    INSPAN_TRY(tls, open_tls(listen_config(), data_store().folder(), options_.settings));
    accept_requests(loop_, *listener_, tls, serve);
    if (!tunnel_listener_) return {};
    INSPAN_TRY(ours,
               open_tls({.tls = true, .only_cluster_certificate = true}, data_store().folder(), options_.settings));
    accept_requests(loop_, *tunnel_listener_, ours, serve);
    return {};
  }

  net::Response standby_answer() const {
    const LeaderElection::LeaderStatus status = election_->status();
    net::Response answer =
        api::response_of({ErrorKind::unavailable, "this server does not lead: " + status.description});
    answer.headers[net::kStandbyHeader] = status.leader_url.empty() ? "unknown" : status.leader_url;
    answer.headers["retry-after"] = "1";
    return answer;
  }

  void stand_by() {
    const auto on_lead = [this](std::int64_t leader) {
      loop_.post([this, leader] {
        log::info("leading, as number {}", leader);
        const Result<> led = store::open_state(data_store().fenced_by(leader)).and_then([&](store::Database db) {
          return lead(std::move(db), leader);
        });
        if (!led) give_up(led.error());
      });
    };
    const auto on_standby = [this] {
      loop_.post([this] { report_started("role: " + election_->status().description); });
    };
    election_.emplace(data_store(), fmt::format("{} {}", own_name(), listen_config().own_url), listen_config().own_url,
                      on_lead, on_standby);
    watch_lease();
  }

  void watch_lease() {
    if (const auto why_lease_expired = election_->why_lease_expired())
      return give_up({ErrorKind::unavailable, *why_lease_expired});
    loop_.after(200ms, [this] { watch_lease(); });
  }

  Result<> lead(store::Database db, std::int64_t leader) {
    INSPAN_TRY(server, Server::start(loop_, options_, std::move(db), leader));
    server_ = std::move(server);
    if (closed_address_) INSPAN_CHECK(listen_again());
    if (given_.no_agent) report_started("none on this machine");
    // The start is reported after 10 seconds even without the local agent. A GPU driver can take long to start, and an
    // agent can be busy with another cluster's jobs.
    loop_.after(10s, [this] {
      if (!server_->is_ready()) report_started("not connected yet; see the server's log");
    });
    return {};
  }

  void check_files(const std::stop_token& stop) const {
    for (const std::string& path : data_store().unchecked()) {
      const Result<> sound = store::check_sqlite(path, stop);
      if (!sound && sound.error().kind == ErrorKind::damaged) return options_.give_up(sound.error());
    }
  }

  void start_agent() {
    std::vector<std::string> arguments{"--server", local_urls(), "--token-file",
                                       agent_token_path(data_store().folder())};
    add_offer_flags(given_.offer, arguments);
    agent_.emplace(loop_, arguments, [this](const Error& error) {
      if (!server_ || !server_->is_ready()) options_.give_up(error);
    });
  }

  // Ends the server with the error. If a shared store is unavailable, the server steps down instead.
  void give_up(const Error& error) {
    const bool steps_down = data_store().is_shared() && error.kind == ErrorKind::unavailable;
    outcome_ = fail(steps_down ? step_down(error) : error);
    loop_.stop();
  }

  // Gives up the lead by executing the server's program again, as a standby, and returns only if that fails. This waits
  // for no thread, since a thread may itself be waiting for the database. It is no different from being killed, which
  // every part of the server allows for.
  Error step_down(const Error& cause) {
    log::warn("stepping down: {}", cause.message);
    agent_.reset();
    if (server_) server_->stop_renting();
    const net::Address bound = listener_->address();
    std::vector<std::string> argv{os::sibling_program("inspan-server"), "--stepped-down", "--listen",
                                  to_text(net::Address{bound.host, bound.port})};
    if (given_.no_agent) argv.emplace_back("--no-agent");
    add_offer_flags(given_.offer, argv);
    if (given_.database) argv.insert(argv.end(), {"--database", *given_.database});
    for (const std::string& open : os::list_folder("/proc/self/fd").value_or(std::vector<std::string>())) {
      if (const int fd = std::stoi(open); fd > STDERR_FILENO) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    return os::replace_process(argv);
  }

  flags::ServerFlags given_;
  StartupOptions options_;
  StartupNotifier& notifier_;
  net::Loop loop_;
  std::unique_ptr<net::Listener> listener_;
  // The listener's address, if the port is closed until the store has been loaded.
  std::optional<net::Address> closed_address_;
  // Accepts the connections that rented machines make through SSH tunnels.
  std::unique_ptr<net::Listener> tunnel_listener_;
  std::optional<LeaderElection> election_;
  std::unique_ptr<Server> server_;  // Null until this process leads.
  std::optional<LocalAgent> agent_;
  bool is_stopping_ = false;
  Result<> outcome_;
  std::jthread integrity_checker_;
};

}  // namespace

Result<> serve(const flags::ServerFlags& given, StartupOptions options, const net::Address& address,
               StartupNotifier& notifier) {
  INSPAN_TRY(lock, os::lock_folder(options.store.folder(), "server"));
  os::restore_clocks(options.store.folder(), os::RestoredTimes::both_times);
  return ServerProcess(given, std::move(options), notifier).run(address);
}

}  // namespace inspan::server
