#include "cli/forward.h"

#include <atomic>

#include "api/sessions.h"
#include "cli/forwarded.h"
#include "cli/quiet_thread.h"
#include "cli/terminal.h"

namespace inspan::cli {
namespace {

// It has a client and a thread of its own. Connections then go on while the program waits for a key or for the reader
// of its output, and reaching the server again never happens in the middle of another call.
class Forwarder {
 public:
  Forwarder(std::unique_ptr<Client> client, api::SessionParams params)
      : client_(std::move(client)), params_(std::move(params)) {}

  // Gives where it listens.
  Result<net::Address> listen(const Port& port) {
    auto listener =
        net::Listener::open(client_->loop(), {"127.0.0.1", static_cast<std::uint16_t>(port.local.value_or(0))});
    if (!listener) {
      const Error& error = listener.error();
      return fail(
          error.kind, "{}; choose another with -p LOCAL:{}",
          error.kind == ErrorKind::conflict ? fmt::format("local port {} is in use", *port.local) : error.message,
          port.job);
    }
    (*listener)->accept([this, port](net::StreamPtr local) { arrivals_.push_back({std::move(local), port.job}); });
    return listeners_.emplace_back(std::move(*listener))->address();
  }

  Result<> connect() {
    if (link_) return {};
    INSPAN_TRY(connection, client_->upgrade(api::kSessions, params_));
    link_ = net::Link::start(client_->loop(), std::move(connection), net::Link::Role::opens_channels);
    link_->on_closed = [this](const std::string& /*unused*/) { link_.reset(); };
    return {};
  }

  void run() {
    while (true) {
      client_->loop().run_until([this] { return stopped_ || !arrivals_.empty(); });
      if (stopped_) break;
      const Result<> connected = connect();
      if (!connected) tell(connected.error().message);
      for (const Arrival& arrival : std::exchange(arrivals_, {})) {
        if (!connected) continue;
        carry(arrival.local, link_->open(std::to_string(arrival.port)), [this](const std::string& why) { tell(why); });
      }
    }
    listeners_.clear();
    if (link_) link_->close("forwarding has ended");
  }

  // From any thread.
  void stop() {
    stopped_ = true;
    client_->loop().post([] {});
  }

 private:
  struct Arrival {
    net::StreamPtr local;
    int port = 0;
  };

  // A browser tries again and again.
  void tell(const std::string& failure) {
    if (!stopped_ && failure != std::exchange(last_failure_, failure))
      note("a connection was not forwarded: " + failure);
  }

  std::unique_ptr<Client> client_;
  api::SessionParams params_;
  std::vector<std::unique_ptr<net::Listener>> listeners_;
  std::shared_ptr<net::Link> link_;
  std::vector<Arrival> arrivals_;
  std::string last_failure_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace

Result<std::shared_ptr<void>> forward_ports(const api::RunView& run, int job, const std::vector<Port>& ports) {
  if (ports.empty()) return nullptr;
  INSPAN_TRY(own_client, Client::open(run.project));
  const auto forwarder = std::make_shared<Forwarder>(
      std::move(own_client),
      api::SessionParams{.run = std::to_string(run.id), .job = job, .purpose = api::Purpose::attach});
  std::vector<std::string> lines;
  for (const Port& port : ports) {
    INSPAN_TRY(address, forwarder->listen(port));
    lines.push_back(fmt::format("forwarding {} to port {} of {}", to_text(address), port.job, run.name));
  }
  // Now, so that one who may not attach hears of it at once. Whatever else is wrong, the run's own news will show.
  if (const Result<> connected = forwarder->connect(); !connected && connected.error().kind == ErrorKind::forbidden) {
    return fail(connected.error());
  }
  for (const std::string& line : lines) note(line);
  start_quiet_thread([forwarder] { forwarder->run(); });
  return std::shared_ptr<void>(forwarder.get(), [forwarder](void* /*unused*/) { forwarder->stop(); });
}

}  // namespace inspan::cli
