#include "client/port_forward.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "base/net/local_peer.h"
#include "base/os/system.h"
#include "client/detached_thread.h"
#include "client/forwarded_connection.h"
#include "client/network_probe.h"
#include "protocol/api/sessions.h"
#include "term/terminal.h"

namespace inspan::client {
namespace {

// In a run of more jobs than this, only those on a node with this machine's name are probed for being local.
constexpr std::size_t kMaxJobsProbed = 8;
constexpr Duration kStopTimeout = std::chrono::seconds(2);

bool listens_on(const std::vector<Port>& ports, std::optional<int> number) {
  return number && std::ranges::count(ports, *number, &Port::job) > 0;
}

// Forwards one job's ports. It has a client and a thread of its own, so connections go on while the program waits for a
// key or for the reader of its output, and reconnecting never happens in the middle of another call.
class PortForwarder {
 public:
  PortForwarder(std::unique_ptr<Client> client, api::RunView run, int job, std::vector<Port> ports)
      : client_(std::move(client)), run_(std::move(run)), job_(job), ports_(std::move(ports)) {}

  Result<> start() {
    std::vector<std::string> lines;
    for (const Port& port : ports_) {
      const auto wants_it = [&](const api::JobView& job) { return listens_on(ports_of(job), port.local); };
      if (std::ranges::any_of(run_.jobs, wants_it)) {
        conflicting_ports_.push_back(port);
        continue;
      }
      INSPAN_TRY(line, listen(port, listeners_));
      lines.push_back(std::move(line));
    }
    // Connecting now tells a user who may not attach at once. Any other failure will show in the run's own status.
    if (Result<> connected = connect(); !connected && connected.error().kind == ErrorKind::forbidden) return connected;
    for (const std::string& line : lines) term::note(line);
    return follow_attempt();
  }

  void run() {
    for (bool watches = !conflicting_ports_.empty(); !stopped_;) {
      forward_pending();
      if (!watches) {
        client_->loop().run_until([this] { return stopped_ || !pending_connections_.empty(); });
        continue;
      }
      RequestOptions request_options = kLongPoll;
      request_options.quiet = true;
      Result<api::RunView> changed =
          client_->call(api::kShowRun, {.run = to_text(run_.id), .after_version = run_.version}, {}, request_options);
      const bool interrupted = client_->take_signal();
      watches = changed ? !is_final(changed->status) : interrupted;
      if (!changed || stopped_) continue;
      run_ = std::move(*changed);
      if (const Result<> followed = follow_attempt(); !followed) term::note(followed.error().message);
    }
    listeners_.clear();
    conflicting_listeners_.clear();
    if (link_) link_->close("forwarding has ended");
    ended_.set_value();
  }

  // Stops forwarding, from any thread. It waits briefly, so that the program does not end in the middle of a call.
  void stop() {
    stopped_ = true;
    client_->loop().post([this] { client_->interrupt(); });
    ended_.get_future().wait_for(kStopTimeout);
  }

 private:
  using Listeners = std::vector<std::unique_ptr<net::Listener>>;

  struct PendingConnection {
    net::StreamPtr local;
    int port = 0;
  };

  const std::vector<Port>& ports_of(const api::JobView& job) const { return job.job == job_ ? ports_ : job.ports; }

  // Starts to listen, and returns the line that tells the user where.
  Result<std::string> listen(const Port& port, Listeners& listeners) {
    auto listener =
        net::Listener::open(client_->loop(), {"127.0.0.1", static_cast<std::uint16_t>(port.local.value_or(0))});
    if (!listener) {
      const Error& error = listener.error();
      return fail(
          error.kind, "{}; `inspan attach {} -p LOCAL:{}` can use another port",
          error.kind == ErrorKind::conflict ? fmt::format("local port {} is in use", *port.local) : error.message,
          run_.name, port.job);
    }
    (*listener)->accept([this, port](net::StreamPtr local) {
      // Another account's connection is refused, since it would reach the job with this user's permissions.
      if (net::is_from_another_account(*local)) return local->close();
      pending_connections_.push_back({std::move(local), port.job});
      link_ ? forward_pending() : client_->interrupt();
    });
    return fmt::format("forwarding {} to port {} of {}",
                       to_text(listeners.emplace_back(std::move(*listener))->address()), port.job, run_.name);
  }

  Result<std::shared_ptr<net::Link>> link_to(int job) {
    INSPAN_TRY(connection,
               client_->upgrade(api::kSessions,
                                {.run = to_text(run_.id), .job = job, .purpose = api::SessionPurpose::attach}));
    return net::Link::start(client_->loop(), std::move(connection), net::Link::Role::opens_channels);
  }

  Result<> connect() {
    if (link_) return {};
    INSPAN_TRY(link, link_to(job_));
    link_ = std::move(link);
    link_->on_closed = [this](const std::string& /*unused*/) { link_.reset(); };
    return {};
  }

  void forward_pending() {
    if (pending_connections_.empty()) return;
    const Result<> connected = connect();
    const auto on_failure = [this](const std::string& why) {
      report_failure("a connection was not forwarded: " + why);
    };
    if (!connected) on_failure(connected.error().message);
    for (const PendingConnection& pending : std::exchange(pending_connections_, {})) {
      if (connected) relay_connection(pending.local, link_->open(std::to_string(pending.port)), on_failure);
    }
  }

  // Returns the running jobs that share our loopback interface, and that listen on a port that we would take.
  Result<std::vector<const api::JobView*>> local_jobs() {
    std::vector<const api::JobView*> found;
    for (const api::JobView& job : run_.jobs) {
      const bool may_be_here = job.job == job_ || run_.jobs.size() <= kMaxJobsProbed || job.node == os::host_name();
      const auto is_wanted = [&](const Port& port) { return listens_on(ports_of(job), port.local); };
      if (job.status != Status::running || !may_be_here || std::ranges::none_of(conflicting_ports_, is_wanted))
        continue;
      INSPAN_TRY(link, job.job == job_ ? connect().map([this] { return link_; }) : link_to(job.job));
      const Result<bool> is_here = shares_our_network(client_->loop(), *link);
      if (job.job != job_) link->close("the job has been probed");
      INSPAN_CHECK(is_here);
      if (*is_here) found.push_back(&job);
    }
    return found;
  }

  // Opens the conflicting ports once an attempt runs, where it is safe to. They are closed as soon as the attempt ends,
  // since the next attempt may be placed on this machine.
  Result<> follow_attempt() {
    // An attempt of a run with a range of nodes may lack the job.
    if (job_ >= std::ssize(run_.jobs)) {
      conflicting_listeners_.clear();
      return {};
    }
    const api::JobView& job = run_.jobs[job_];
    if (job.attempts != settled_attempt_ || job.status >= Status::terminating) conflicting_listeners_.clear();
    if (conflicting_ports_.empty() || run_.status != Status::running || job.status != Status::running ||
        job.attempts == settled_attempt_)
      return {};
    const Result<std::vector<const api::JobView*>> here = local_jobs();
    if (!here) {
      report_failure(fmt::format("the ports of {} are not forwarded yet: {}", run_.name, here.error().message));
      return {};
    }
    settled_attempt_ = job.attempts;
    Result<> outcome;
    for (Port port : conflicting_ports_) {
      if (port.local == port.job && std::ranges::count(*here, &job) > 0) {
        term::note(fmt::format("port {0} of {1} is at 127.0.0.1:{0}, since the job runs on this machine", port.job,
                               run_.name));
        continue;
      }
      const auto wants_it = [&](const api::JobView* other) { return listens_on(ports_of(*other), port.local); };
      if (std::ranges::any_of(*here, wants_it)) port.local.reset();
      const Result<> listening = listen(port, conflicting_listeners_).map(term::note);
      if (outcome) outcome = listening;
    }
    return outcome;
  }

  // Prints a failure unless it repeats the last one, since a browser retries again and again.
  void report_failure(const std::string& failure) {
    if (!stopped_ && failure != std::exchange(last_failure_, failure)) term::note(failure);
  }

  std::unique_ptr<Client> client_;
  api::RunView run_;
  int job_;
  std::vector<Port> ports_;
  std::vector<Port> conflicting_ports_;  // Those of `ports_` on whose local number one of the run's jobs listens.
  Listeners listeners_;
  Listeners conflicting_listeners_;
  int settled_attempt_ = 0;  // The attempt for which `conflicting_listeners_` were opened.
  std::shared_ptr<net::Link> link_;
  std::vector<PendingConnection> pending_connections_;
  std::string last_failure_;
  std::atomic<bool> stopped_ = false;
  std::promise<void> ended_;
};

}  // namespace

Result<std::shared_ptr<void>> forward_ports(const api::RunView& run, int job, const std::vector<Port>& ports) {
  if (ports.empty()) return nullptr;
  INSPAN_TRY(own_client, Client::open(run.project));
  const auto forwarder = std::make_shared<PortForwarder>(std::move(own_client), run, job, ports);
  INSPAN_CHECK(forwarder->start());
  start_detached_thread([forwarder] { forwarder->run(); });
  return std::shared_ptr<void>(forwarder.get(), [forwarder](void* /*unused*/) { forwarder->stop(); });
}

std::shared_ptr<void> forward_own_ports(const api::RunView& run) {
  const Result<std::shared_ptr<void>> forwarding = forward_ports(run, 0, run.jobs.front().ports);
  if (!forwarding) term::note(forwarding.error().message);
  return forwarding.value_or(nullptr);
}

}  // namespace inspan::client
