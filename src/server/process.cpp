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
#include "protocol/api/login.h"
#include "protocol/api/problem.h"
#include "server/agents/local_agent.h"
#include "server/auth/identity.h"
#include "server/ha/leader_election.h"
#include "server/http/router.h"
#include "server/store/sqlite.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

std::string describe(const Node& node) {
  const Hardware& hardware = node.hardware;
  std::map<std::string, int> kinds;
  for (const Gpu& gpu : hardware.gpus) ++kinds[gpu.name + ":" + to_text(nominal_memory(gpu))];
  std::vector<std::string> parts{to_text(Caps{.cpus = hardware.cpus}), to_text(hardware.memory)};
  for (const auto& [kind, count] : kinds) parts.push_back(fmt::format("{} x {}", count, kind));
  if (kinds.empty()) parts.emplace_back("no GPUs");
  std::string text = fmt::format("{} with {}\n", node.name, listed(parts));
  if (const auto warning = not_enforced(hardware)) text += fmt::format("  warning: {}\n", *warning);
  for (const std::string& problem : hardware.problems) text += fmt::format("  warning: {}\n", problem);
  return text + "Try: inspan run -- echo hello";
}

void add_offer(const flags::OfferFlags& offer, std::vector<std::string>& arguments) {
  if (offer.cpus) arguments.insert(arguments.end(), {"--cpus", *offer.cpus});
  if (offer.memory) arguments.insert(arguments.end(), {"--memory", *offer.memory});
}

// Owns the event loop, the listeners, the leader election, the local agent and, once this process leads, the Server. It
// runs on the main thread, which is the event loop's.
class Process {
 public:
  Process(flags::ServerFlags given, Opening opening, Launcher& launcher)
      : given_(std::move(given)), opening_(std::move(opening)), launcher_(launcher) {
    opening_.give_up = [this](const Error& error) { loop_.post([this, error] { give_up(error); }); };
    opening_.on_own_node = [this](const Node& node) { loop_.post([this, node] { announce(describe(node)); }); };
  }

  Result<> run(const net::Address& address) {
    INSPAN_CHECK(listen(address));
    // A server that has stepped down prepared the store before its restart. It skips that now, so that it can outlast a
    // database that is down.
    std::optional<store::Database> state;
    if (!given_.stepped_down) INSPAN_CHECK(join().map([&](store::Database db) { state = std::move(db); }));
    // The port is closed while a large store is loaded. Otherwise agents would fill the listen backlog, and users'
    // connections would be dropped.
    if (kept().unchecked().empty()) {
      INSPAN_CHECK(accept());
    } else {
      shut_address_ = std::exchange(listener_, nullptr)->address();
    }
    if (kept().is_shared()) {
      state.reset();
      stand_by();
    } else {
      INSPAN_TRY(leader, store::take_charge(*state));
      INSPAN_CHECK(lead(*std::exchange(state, std::nullopt), leader));
    }
    if (!given_.no_agent) start_agent();
    if (!kept().unchecked().empty())
      checker_ = std::jthread([this](const std::stop_token& stop) { check_files(stop); });
    loop_.on_signals({SIGINT, SIGTERM}, [this](int /*unused*/) {
      log::info("stopping; jobs keep running, and the next server takes them over");
      if (!server_ || std::exchange(is_stopping_, true)) return loop_.stop();
      server_->links.announce_stop([this] { loop_.stop(); });
    });
    loop_.run();
    checker_ = {};
    if (server_) stop_threads(*server_);
    succession_.reset();
    os::note_clocks(kept().folder());
    return outcome_;
  }

 private:
  const store::Store& kept() const { return opening_.store; }
  const Front& front() const { return opening_.front; }
  std::string own_name() const { return fmt::format("{}:{}", os::host_name(), listener_->address().port); }

  // Returns the server URLs for this machine's CLI and agent. A standby redirects them to the leader, and the public
  // URL is there for when it cannot know the leader.
  std::string local_urls() const {
    return front().local_url + (kept().is_shared() && opening_.settings.url ? "," + front().public_url : "");
  }

  void announce(std::string_view node) {
    const bool leads_here = opening_.settings.url && !kept().is_shared();
    launcher_.started(fmt::format("inspan {} is listening at {}{} (process {})\n  data: {}\n  {}\n", INSPAN_VERSION,
                                  kept().is_shared() ? front().own_url : front().public_url,
                                  leads_here ? ", which must lead to " + front().local_url : "", ::getpid(),
                                  kept().name(), server_ ? fmt::format("node: {}", node) : node));
  }

  Result<> listen(const net::Address& address) {
    INSPAN_TRY(listener, net::Listener::open(loop_, address));
    listener_ = std::move(listener);
    opening_.front = front_of(*listener_, opening_.settings);
    const auto tunnels = [&](const config::BackendSettings& backend) { return opening_.settings.tunnels_to(backend); };
    INSPAN_TRY(tunnel_end, std::ranges::any_of(opening_.settings.backends, tunnels)
                               ? net::Listener::open(loop_, {"127.0.0.1"})
                               : nullptr);
    tunnel_end_ = std::move(tunnel_end);
    if (tunnel_end_) opening_.tunnel_port = tunnel_end_->address().port;
    return check_domain(opening_);
  }

  Result<> listen_again() {
    INSPAN_TRY(listener, net::Listener::open(loop_, *shut_address_));
    listener_ = std::move(listener);
    return accept();
  }

  // Opens the state database, bootstraps the cluster's identity, and saves the administrator's login for this machine's
  // CLI.
  Result<store::Database> join() {
    INSPAN_TRY(db, store::open_state(kept()));
    INSPAN_TRY(token, settle_in(kept(), db, opening_.settings, own_name()));
    INSPAN_TRY(cluster, store::read_cluster(db));
    INSPAN_CHECK(store::witness(kept(), cluster.leader));
    INSPAN_CHECK(api::save_login(api::local_context(), {local_urls(), token, std::nullopt}));
    return db;
  }

  Result<> accept() {
    const auto serve = [this](net::StreamPtr stream) {
      if (server_) return server_->services->serve({std::move(stream)});
      // This server is a standby now, but may become the leader while the connection is still open.
      net::serve_http(loop_, {std::move(stream)},
                      [this](Result<net::Request> request, net::Reply reply) {
                        server_ ? router_.take(*server_, std::move(request), std::move(reply))
                                : reply.send(standby_answer());
                      },
                      {[this](std::string_view target, std::string_view host) {
                         return server_ && server_->services->proxy().claims(target, host);
                       },
                       [this](net::Upgraded claimed) { server_->services->proxy().take(std::move(claimed)); }});
    };
    INSPAN_TRY(tls, open_tls(front(), kept().folder(), opening_.settings));
    accept_requests(loop_, *listener_, tls, serve);
    if (!tunnel_end_) return {};
    INSPAN_TRY(ours, open_tls({.tls = true, .only_ours = true}, kept().folder(), opening_.settings));
    accept_requests(loop_, *tunnel_end_, ours, serve);
    return {};
  }

  net::Response standby_answer() const {
    const Succession::Standing standing = succession_->standing();
    net::Response answer = api::response_of({ErrorKind::unavailable, "this server does not lead: " + standing.words});
    answer.headers[net::kStandbyHeader] = standing.leader_url.empty() ? "unknown" : standing.leader_url;
    answer.headers["retry-after"] = "1";
    return answer;
  }

  void stand_by() {
    const auto on_lead = [this](std::int64_t leader) {
      loop_.post([this, leader] {
        log::info("leading, as number {}", leader);
        const Result<> led = store::open_state(kept().led_by(leader)).and_then([&](store::Database db) {
          return lead(std::move(db), leader);
        });
        if (!led) give_up(led.error());
      });
    };
    const auto on_standby = [this] { loop_.post([this] { announce("role: " + succession_->standing().words); }); };
    succession_.emplace(kept(), fmt::format("{} {}", own_name(), front().own_url), front().own_url, on_lead,
                        on_standby);
    watch_lease();
  }

  void watch_lease() {
    if (const auto lapse = succession_->lapse()) return give_up({ErrorKind::unavailable, *lapse});
    loop_.after(200ms, [this] { watch_lease(); });
  }

  Result<> lead(store::Database db, std::int64_t leader) {
    INSPAN_TRY(server, open_server(loop_, opening_, std::move(db), leader));
    server_ = std::move(server);
    server_->links.leads = [this] { return !succession_ || !succession_->lapse(); };
    server_->services->api = [this](Result<net::Request> request, net::Reply reply) {
      router_.take(*server_, std::move(request), std::move(reply));
    };
    if (const Result<> opened = shut_address_ ? listen_again() : Result<>(); !opened) {
      stop_threads(*server_);
      return opened;
    }
    if (given_.no_agent) {
      server_->ready = true;
      announce("none on this machine");
    }
    // The start is reported after 10 seconds even without the local agent. A GPU driver can take long to start, and an
    // agent can be busy with another cluster's jobs.
    loop_.after(10s, [this] {
      if (!server_->ready) announce("not connected yet; see the server's log");
    });
    return {};
  }

  void check_files(const std::stop_token& stop) const {
    for (const std::string& path : kept().unchecked()) {
      const Result<> sound = store::check_sqlite(path, stop);
      if (!sound && sound.error().kind == ErrorKind::damaged) return opening_.give_up(sound.error());
    }
  }

  void start_agent() {
    std::vector<std::string> arguments{"--server", local_urls(), "--token-file", agent_token_path(kept().folder())};
    add_offer(given_.offer, arguments);
    agent_.emplace(loop_, arguments, [this](const Error& error) {
      if (!server_ || !server_->ready) opening_.give_up(error);
    });
  }

  // Ends the server with the error. If a shared store is unavailable, the server steps down instead.
  void give_up(const Error& error) {
    const bool steps_down = kept().is_shared() && error.kind == ErrorKind::unavailable;
    outcome_ = fail(steps_down ? step_down(error) : error);
    loop_.stop();
  }

  // Gives up the lead by executing the server's program again, as a standby, and returns only if that fails. This waits
  // for no thread, since a thread may itself be waiting for the database. It is no different from being killed, which
  // every part of the server allows for.
  Error step_down(const Error& cause) {
    log::warn("stepping down: {}", cause.message);
    agent_.reset();
    if (server_) server_->renter->stop();
    const net::Address bound = listener_->address();
    std::vector<std::string> argv{os::sibling_program("inspan-server"), "--stepped-down", "--listen",
                                  to_text(net::Address{bound.host, bound.port})};
    if (given_.no_agent) argv.emplace_back("--no-agent");
    add_offer(given_.offer, argv);
    if (given_.database) argv.insert(argv.end(), {"--database", *given_.database});
    for (const std::string& open : os::list_folder("/proc/self/fd").value_or(std::vector<std::string>())) {
      if (const int fd = std::stoi(open); fd > STDERR_FILENO) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    return os::replace_process(argv);
  }

  flags::ServerFlags given_;
  Opening opening_;
  Launcher& launcher_;
  net::Loop loop_;
  std::unique_ptr<net::Listener> listener_;
  // The listener's address, if the port is closed until the store has been loaded.
  std::optional<net::Address> shut_address_;
  // Accepts the connections that rented machines make through SSH tunnels.
  std::unique_ptr<net::Listener> tunnel_end_;
  Router router_;
  std::optional<Succession> succession_;
  std::unique_ptr<Server> server_;  // Null until this process leads.
  std::optional<LocalAgent> agent_;
  bool is_stopping_ = false;
  Result<> outcome_;
  std::jthread checker_;
};

}  // namespace

Result<> serve(const flags::ServerFlags& given, Opening opening, const net::Address& address, Launcher& launcher) {
  INSPAN_TRY(lock, os::claim_folder(opening.store.folder(), "server"));
  os::recall_clocks(opening.store.folder(), os::Recall::both_times);
  return Process(given, std::move(opening), launcher).run(address);
}

}  // namespace inspan::server
