#include "server/proxy/replica.h"

#include <algorithm>

#include "base/net/messages.h"
#include "base/text/text.h"
#include "core/control/services/services.h"
#include "protocol/session/sockets.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;
using End = Tunnel::Traveller::End;

constexpr Duration kRedialAfter = 250ms;
constexpr Duration kKnockEvery = 100ms;
constexpr Duration kRetryEvery = 1s;

std::string request_of(const Probe& probe, int port) {
  // A variable's value may contain line breaks, which must not become new headers.
  const auto one_line = [](const std::string& text) { return text.substr(0, text.find_first_of("\r\n")); };
  std::string text = fmt::format("{} {} HTTP/1.1\r\nconnection: close\r\n", probe.method, one_line(probe.url));
  for (const Header& header : probe.headers) text += fmt::format("{}: {}\r\n", header.name, one_line(header.value));
  if (std::ranges::none_of(probe.headers, [](const Header& header) { return same_letters(header.name, "host"); }))
    text += fmt::format("host: localhost:{}\r\n", port);
  const std::string body = probe.body.value_or("");
  if (probe.method != "GET" && probe.method != "HEAD") text += fmt::format("content-length: {}\r\n", body.size());
  return text + "\r\n" + body;
}

}  // namespace

// A single execution of a health check. It reports no result if the tunnel is lost, since that says nothing about the
// replica.
class Replica::Trial : public Tunnel::Traveller {
 public:
  using Done = std::function<void(const Result<>&)>;

  static void start(net::Loop& loop, Tunnel& tunnel, const std::optional<Probe>& probe, int port, Done done) {
    const auto trial = std::make_shared<Trial>(loop, tunnel, probe ? request_of(*probe, port) : "", std::move(done));
    trial->port_ = port;
    trial->lane_ = tunnel.board(trial, false);
    const Duration timeout = probe.value_or(Probe()).timeout;
    trial->timeout_.set(timeout, [self = trial.get(), timeout] {
      self->finish(fail(ErrorKind::failed, "no answer within {}", to_text(timeout)));
    });
  }

  Trial(net::Loop& loop, Tunnel& tunnel, std::string request, Done done)
      : tunnel_(tunnel), timeout_(loop), unsent_(std::move(request)), done_(std::move(done)) {}

  void on_connected() override { unsent_.empty() ? finish({}) : on_room(); }
  void on_room() override { unsent_.erase(0, tunnel_.send(lane_, unsent_)); }

  // The response is read to its end, because hanging up on a server makes it log an error.
  void on_data(std::string_view bytes) override {
    tunnel_.consumed(lane_);
    std::string_view rest = unread_.append(bytes);
    for (std::size_t before = 0; !reader_->is_done() && std::exchange(before, rest.size()) != rest.size();) {
      std::string body;
      if (const Result<> read = reader_->read(rest, body); !read) return finish(read);
    }
    unread_.erase(0, unread_.size() - rest.size());
    if (reader_->is_done()) finish(verdict());
  }

  void on_end(End end) override {
    if (end == End::refused) return finish(fail(ErrorKind::failed, "nothing listens on port {}", port_));
    if (end != End::lost) finish(reader_->has_head() ? verdict() : fail(ErrorKind::failed, "it hung up"));
  }

 private:
  Result<> verdict() const {
    const int status = reader_->head.status;
    return status / 100 == 2 ? Result<>() : fail(ErrorKind::failed, "it answers {}", status);
  }

  void finish(const Result<>& outcome) {
    const Done done = std::move(done_);
    tunnel_.close(lane_);  // Closing the stream may destroy this object.
    done(outcome);
  }

  Tunnel& tunnel_;
  Tunnel::LaneId lane_ = 0;
  int port_ = 0;
  net::Timer timeout_;
  std::string unsent_;
  std::string unread_;
  std::unique_ptr<net::MessageReader> reader_ = net::MessageReader::make(net::MessageReader::Kind::response);
  Done done_;
};

Replica::Replica(net::Loop& loop, const Hooks& hooks, ReplicaFacts facts, net::Callback on_usable)
    : loop_(loop), hooks_(hooks), facts_(std::move(facts)), on_usable_(std::move(on_usable)), redial_(loop) {
  checks_.emplace_back(loop);
  for (const Probe& probe : facts_.probes) {
    Check& check = checks_.emplace_back(loop);
    check.probe = probe;
    check.number = checks_.size() - 1;
  }
  // A replica that an earlier server found to be ready starts with all checks passing.
  for (Check& check : checks_) check.passes = facts_.ready;
}

void Replica::dial() {
  auto ends = session::socket_pair();
  if (!ends) return redial_.set(kRedialAfter, [this] { dial(); });
  hooks_.join_session(facts_, std::move(ends->second));
  tunnel_ = Tunnel::start(loop_, std::move(ends->first), facts_.port, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->on_tunnel_changed();
  });
}

void Replica::on_tunnel_changed() {
  for (Check& check : checks_) {
    check.timer.cancel();
    check.failing_since.reset();
  }
  if (dismissed_) return;
  if (!tunnel_->is_open()) return redial_.set(kRedialAfter, [this] { dial(); });
  reachable_since_ = os::Steady::now();
  for (Check& check : checks_) {
    const bool goes_on = check.probe && !check.probe->until_ready;
    if (&check == &checks_.front() ? !check.passes : checks_.front().passes && (goes_on || !check.passes))
      try_after(check, {});
  }
  on_usable_();
}

void Replica::try_after(Check& check, Duration delay) {
  check.timer.set(delay, [this, &check] {
    if (!tunnel_->is_open() || dismissed_) return;
    Trial::start(loop_, *tunnel_, check.probe, facts_.port, [weak = weak_from_this(), &check](const Result<>& outcome) {
      if (const auto self = weak.lock()) self->on_tried(check, outcome);
    });
  });
}

void Replica::on_tried(Check& check, const Result<>& outcome) {
  const Probe terms = check.probe.value_or(Probe{.until_ready = true});
  if (!outcome) {
    check.streak = 0;
    check.passes = false;
    check.failing_since = check.failing_since.value_or(os::Steady::now());
    check.failure =
        check.probe ? fmt::format("probe {}: {}", check.number, outcome.error().message) : outcome.error().message;
    return try_after(check, check.probe ? kRetryEvery : kKnockEvery);
  }
  check.failing_since.reset();
  check.failure.clear();
  const bool had_passed = std::exchange(check.passes, check.passes || ++check.streak >= terms.ready_after);
  if (!check.passes || !terms.until_ready) try_after(check, terms.interval);
  if (had_passed) return;
  // The probes begin once the port check has passed.
  for (Check& other : checks_) {
    if (!check.probe && other.probe && !other.passes && other.streak == 0 && !other.failing_since) try_after(other, {});
  }
  if (failing() != nullptr) return;
  if (facts_.ready) return on_usable_();
  hooks_.tell([key = facts_.key](control::State& state, Time now) { control::on_ready(state, key, now); });
}

const Replica::Check* Replica::failing() const {
  const auto found = std::ranges::find(checks_, false, &Check::passes);
  return found == checks_.end() ? nullptr : &*found;
}

void Replica::on_refusal() {
  if (std::exchange(checks_.front().passes, false)) try_after(checks_.front(), {});
}

std::optional<double> Replica::busy_gpus() {
  if (!std::exchange(is_reading_gpus_, true)) {
    hooks_.busy_gpus(facts_.key, [&loop = loop_, weak = weak_from_this()](std::optional<double> busy) {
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
  return facts_.ready && !facts_.drains && tunnel_ && tunnel_->is_open() && failing() == nullptr;
}

void Replica::update(const ReplicaFacts& facts) {
  facts_.ready = facts.ready;
  if (std::exchange(facts_.drains, facts.drains) || !facts.drains) return;
  draining_since_ = os::Steady::now();
  tell_if_drained(false);
}

void Replica::dismiss() {
  dismissed_ = true;
  redial_.cancel();
  tell_if_drained(false);
}

void Replica::on_request_ended() {
  --in_flight_;
  tell_if_drained(false);
}

void Replica::tell_if_drained(bool out_of_time) {
  if (in_flight_ > 0 && !out_of_time) return;
  if (dismissed_ && tunnel_) return loop_.post([tunnel = tunnel_] { tunnel->end(); });
  if (facts_.drains)
    hooks_.tell([key = facts_.key](control::State& state, Time now) { control::on_drained(state, key, now); });
}

// Each report to the control loop is repeated until its effect shows, since the engine can roll a step back.
void Replica::tend(Duration drain_timeout) {
  const auto now = os::Steady::now();
  if (facts_.drains) tell_if_drained(now - draining_since_ >= drain_timeout);
  if (!tunnel_ || !tunnel_->is_open()) return;
  tunnel_->close_stale_lanes();
  std::string reason;
  for (const Check& check : checks_) {
    const Duration limit = check.probe.value_or(Probe()).fail_after;
    if (facts_.ready && check.failing_since && now - *check.failing_since >= limit)
      reason = fmt::format("it failed for {}; {}", to_text(limit), check.failure);
  }
  const Check* check = failing();
  if (!facts_.ready && check != nullptr && now - reachable_since_ >= facts_.start_timeout) {
    reason = fmt::format("it was not ready within its start_timeout of {}{}{}", to_text(facts_.start_timeout),
                         check->failure.empty() ? "" : "; ", check->failure);
  }
  if (!reason.empty())
    hooks_.tell(
        [key = facts_.key, reason](control::State& state, Time at) { control::on_unfit(state, key, reason, at); });
  if (!facts_.ready && check == nullptr)
    hooks_.tell([key = facts_.key](control::State& state, Time at) { control::on_ready(state, key, at); });
}

void Replica::describe(api::ReplicaView& view) const {
  view = {.name = facts_.name, .in_flight = in_flight_};
  if (!tunnel_ || !tunnel_->is_open()) {
    if (facts_.ready) view.state = "unreachable";
  } else if (const Check* check = failing()) {
    if (facts_.ready) view.state = "failing";
    view.reason = !check->failure.empty() || !check->probe
                      ? check->failure
                      : fmt::format("{} of {} successes in a row", check->streak, check->probe->ready_after);
  }
}

}  // namespace inspan::proxy
