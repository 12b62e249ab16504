#include "server/proxy/replica.h"

#include <algorithm>

#include "base/net/messages.h"
#include "base/text/text.h"
#include "protocol/session/sockets.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;
using End = Tunnel::StreamHandler::End;

constexpr Duration kReconnectDelay = 250ms;
constexpr Duration kPortCheckInterval = 100ms;
constexpr Duration kProbeRetryInterval = 1s;

std::string request_of(const Probe& probe, int port) {
  // A variable's value may contain line breaks, which must not become new headers.
  const auto one_line = [](const std::string& text) { return text.substr(0, text.find_first_of("\r\n")); };
  std::string text = fmt::format("{} {} HTTP/1.1\r\nconnection: close\r\n", probe.method, one_line(probe.url));
  for (const Header& header : probe.headers) text += fmt::format("{}: {}\r\n", header.name, one_line(header.value));
  if (std::ranges::none_of(probe.headers, [](const Header& header) { return equals_ignore_case(header.name, "host"); }))
    text += fmt::format("host: localhost:{}\r\n", port);
  const std::string body = probe.body.value_or("");
  if (probe.method != "GET" && probe.method != "HEAD") text += fmt::format("content-length: {}\r\n", body.size());
  return text + "\r\n" + body;
}

}  // namespace

// A single execution of a health check. It reports no result if the tunnel is lost, since that says nothing about the
// replica.
class Replica::ProbeAttempt : public Tunnel::StreamHandler {
 public:
  using Done = std::function<void(const Result<>&)>;

  static void start(net::Loop& loop, Tunnel& tunnel, const std::optional<Probe>& probe, int port, Done done) {
    const auto probe_attempt =
        std::make_shared<ProbeAttempt>(loop, tunnel, probe ? request_of(*probe, port) : "", std::move(done));
    probe_attempt->port_ = port;
    probe_attempt->stream_id_ = tunnel.acquire_stream(probe_attempt, false);
    const Duration timeout = probe.value_or(Probe()).timeout;
    probe_attempt->timeout_.set(timeout, [self = probe_attempt.get(), timeout] {
      self->finish(fail(ErrorKind::failed, "no answer within {}", to_text(timeout)));
    });
  }

  ProbeAttempt(net::Loop& loop, Tunnel& tunnel, std::string request, Done done)
      : tunnel_(tunnel), timeout_(loop), unsent_(std::move(request)), done_(std::move(done)) {}

  void on_connected() override { unsent_.empty() ? finish({}) : on_writable(); }
  void on_writable() override { unsent_.erase(0, tunnel_.send(stream_id_, unsent_)); }

  // The response is read to its end, because hanging up on a server makes it log an error.
  void on_data(std::string_view bytes) override {
    tunnel_.consumed(stream_id_);
    std::string_view rest = unread_.append(bytes);
    for (std::size_t before = 0; !reader_->is_done() && std::exchange(before, rest.size()) != rest.size();) {
      std::string body;
      if (const Result<> read = reader_->read(rest, body); !read) return finish(read);
    }
    unread_.erase(0, unread_.size() - rest.size());
    if (reader_->is_done()) finish(result_of_status());
  }

  void on_end(End end) override {
    if (end == End::refused) return finish(fail(ErrorKind::failed, "nothing listens on port {}", port_));
    if (end != End::lost) finish(reader_->has_head() ? result_of_status() : fail(ErrorKind::failed, "it hung up"));
  }

 private:
  Result<> result_of_status() const {
    const int status = reader_->head.status;
    return status / 100 == 2 ? Result<>() : fail(ErrorKind::failed, "it answers {}", status);
  }

  void finish(const Result<>& outcome) {
    const Done done = std::move(done_);
    tunnel_.close(stream_id_);  // Closing the stream may destroy this object.
    done(outcome);
  }

  Tunnel& tunnel_;
  Tunnel::StreamId stream_id_ = 0;
  int port_ = 0;
  net::Timer timeout_;
  std::string unsent_;
  std::string unread_;
  std::unique_ptr<net::MessageReader> reader_ = net::MessageReader::make(net::MessageReader::Kind::response);
  Done done_;
};

Replica::Replica(net::Loop& loop, const Hooks& hooks, ReplicaInfo info, net::Callback on_usable)
    : loop_(loop), hooks_(hooks), info_(std::move(info)), on_usable_(std::move(on_usable)), reconnect_timer_(loop) {
  checks_.emplace_back(loop);
  for (const Probe& probe : info_.probes) {
    Check& check = checks_.emplace_back(loop);
    check.probe = probe;
    check.number = checks_.size() - 1;
  }
  // A replica that an earlier server found to be ready starts with all checks passing.
  for (Check& check : checks_) check.passes = info_.ready;
}

void Replica::connect_tunnel() {
  auto ends = session::socket_pair();
  if (!ends) return reconnect_timer_.set(kReconnectDelay, [this] { connect_tunnel(); });
  hooks_.join_session(info_, std::move(ends->second));
  tunnel_ = Tunnel::start(loop_, std::move(ends->first), info_.port, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->on_tunnel_changed();
  });
}

void Replica::on_tunnel_changed() {
  for (Check& check : checks_) {
    check.timer.cancel();
    check.failing_since.reset();
  }
  if (retired_) return;
  if (!tunnel_->is_open()) return reconnect_timer_.set(kReconnectDelay, [this] { connect_tunnel(); });
  reachable_since_ = os::Steady::now();
  for (Check& check : checks_) {
    const bool goes_on = check.probe && !check.probe->until_ready;
    if (&check == &checks_.front() ? !check.passes : checks_.front().passes && (goes_on || !check.passes))
      schedule_check(check, {});
  }
  on_usable_();
}

void Replica::schedule_check(Check& check, Duration delay) {
  check.timer.set(delay, [this, &check] {
    if (!tunnel_->is_open() || retired_) return;
    ProbeAttempt::start(loop_, *tunnel_, check.probe, info_.port,
                        [weak = weak_from_this(), &check](const Result<>& outcome) {
                          if (const auto self = weak.lock()) self->on_check_result(check, outcome);
                        });
  });
}

void Replica::on_check_result(Check& check, const Result<>& outcome) {
  const Probe probe_settings = check.probe.value_or(Probe{.until_ready = true});
  if (!outcome) {
    check.consecutive_successes = 0;
    check.passes = false;
    check.failing_since = check.failing_since.value_or(os::Steady::now());
    check.failure =
        check.probe ? fmt::format("probe {}: {}", check.number, outcome.error().message) : outcome.error().message;
    return schedule_check(check, check.probe ? kProbeRetryInterval : kPortCheckInterval);
  }
  check.failing_since.reset();
  check.failure.clear();
  const bool had_passed =
      std::exchange(check.passes, check.passes || ++check.consecutive_successes >= probe_settings.ready_after);
  if (!check.passes || !probe_settings.until_ready) schedule_check(check, probe_settings.interval);
  if (had_passed) return;
  // The probes begin once the port check has passed.
  for (Check& other : checks_) {
    if (!check.probe && other.probe && !other.passes && other.consecutive_successes == 0 && !other.failing_since)
      schedule_check(other, {});
  }
  if (first_failing_check() != nullptr) return;
  if (info_.ready) return on_usable_();
  hooks_.report(ReplicaReady{info_.key});
}

const Replica::Check* Replica::first_failing_check() const {
  const auto found = std::ranges::find(checks_, false, &Check::passes);
  return found == checks_.end() ? nullptr : &*found;
}

void Replica::on_connection_refused() {
  if (std::exchange(checks_.front().passes, false)) schedule_check(checks_.front(), {});
}

std::optional<double> Replica::busy_gpus() {
  if (!std::exchange(is_reading_gpus_, true)) {
    hooks_.busy_gpus(info_.key, [&loop = loop_, weak = weak_from_this()](std::optional<double> busy) {
      loop.post([weak, busy] {
        const auto self = weak.lock();
        if (!self) return;
        self->busy_gpus_ = busy;
        self->is_reading_gpus_ = false;
      });
    });
  }
  return std::exchange(busy_gpus_, std::nullopt);
}

bool Replica::is_usable() const {
  return info_.ready && !info_.is_draining && tunnel_ && tunnel_->is_open() && first_failing_check() == nullptr;
}

void Replica::update(const ReplicaInfo& info) {
  info_.ready = info.ready;
  if (std::exchange(info_.is_draining, info.is_draining) || !info.is_draining) return;
  draining_since_ = os::Steady::now();
  report_if_drained(false);
}

void Replica::retire() {
  retired_ = true;
  reconnect_timer_.cancel();
  report_if_drained(false);
}

void Replica::on_request_ended() {
  --in_flight_;
  report_if_drained(false);
}

void Replica::report_if_drained(bool out_of_time) {
  if (in_flight_ > 0 && !out_of_time) return;
  if (retired_ && tunnel_) return loop_.post([tunnel = tunnel_] { tunnel->end(); });
  if (info_.is_draining) hooks_.report(ReplicaDrained{info_.key});
}

void Replica::tick(Duration drain_timeout) {
  const auto now = os::Steady::now();
  if (info_.is_draining) report_if_drained(now - draining_since_ >= drain_timeout);
  if (!tunnel_ || !tunnel_->is_open()) return;
  tunnel_->close_idle_streams();
  std::string reason;
  for (const Check& check : checks_) {
    const Duration limit = check.probe.value_or(Probe()).fail_after;
    if (info_.ready && check.failing_since && now - *check.failing_since >= limit)
      reason = fmt::format("it failed for {}; {}", to_text(limit), check.failure);
  }
  const Check* check = first_failing_check();
  if (!info_.ready && check != nullptr && now - reachable_since_ >= info_.start_timeout) {
    reason = fmt::format("it was not ready within its start_timeout of {}{}{}", to_text(info_.start_timeout),
                         check->failure.empty() ? "" : "; ", check->failure);
  }
  if (!reason.empty()) hooks_.report(ReplicaUnhealthy{info_.key, reason});
  if (!info_.ready && check == nullptr) hooks_.report(ReplicaReady{info_.key});
}

void Replica::describe(api::ReplicaView& view) const {
  view = {.name = info_.name, .in_flight = in_flight_};
  if (!tunnel_ || !tunnel_->is_open()) {
    if (info_.ready) view.state = "unreachable";
  } else if (const Check* check = first_failing_check()) {
    if (info_.ready) view.state = "failing";
    view.reason =
        !check->failure.empty() || !check->probe
            ? check->failure
            : fmt::format("{} of {} successes in a row", check->consecutive_successes, check->probe->ready_after);
  }
}

}  // namespace inspan::proxy
