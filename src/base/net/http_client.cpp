#include "base/net/http_client.h"

#include <algorithm>
#include <utility>

#include "base/net/http_wire.h"
#include "base/net/tls.h"

namespace inspan::net {
namespace {

constexpr Duration kLeaderCheckInterval = std::chrono::seconds(1);

}  // namespace

HttpClient::HttpClient(Loop& loop, std::vector<Address> addresses, std::string fingerprint)
    : loop_(loop),
      addresses_(std::move(addresses)),
      fingerprint_(std::move(fingerprint)),
      given_count_(addresses_.size()),
      leader_check_timer_(loop),
      timeout_timer_(loop) {}

HttpClient::~HttpClient() {
  if (wire_) wire_->close();
}

void HttpClient::send(Request request, Duration timeout, ResponseHandler done) {
  request_ = std::move(request);
  request_timeout_ = timeout;
  done_ = std::move(done);
  reached_ = false;
  tried_.clear();
  standby_response_.reset();
  timeout_timer_.set(request_timeout_, [this] {
    finish(fail(ErrorKind::unavailable, "no answer in {}", inspan::to_text(request_timeout_)));
  });
  schedule_leader_check();
  wire_ ? exchange() : dial();
}

void HttpClient::dial() {
  const std::weak_ptr<bool> attempt = attempt_ = std::make_shared<bool>();
  const Connected take = [this, attempt](Result<StreamPtr> stream) {
    if (attempt.expired()) return;
    if (!stream) return try_next(fail(stream.error()));
    wire_ = std::make_shared<HttpWire>(std::move(*stream));
    exchange();
  };
  connect(loop_, addresses_[current_], [this, attempt, take](Result<StreamPtr> stream) {
    if (attempt.expired() || !stream || !addresses_[current_].tls) return take(std::move(stream));
    secure_client(loop_, std::move(*stream), addresses_[current_].host, fingerprint_, take);
  });
}

void HttpClient::try_next(Result<Response> outcome) {
  tried_.insert(current_);
  if (outcome) {
    standby_response_ = *outcome;
    follow_leader_hint(header(outcome->headers, kStandbyHeader));
  }
  for (std::size_t step = 0; step < addresses_.size(); ++step) {
    if (!tried_.contains(current_)) return dial();
    current_ = (current_ + 1) % addresses_.size();
  }
  finish(standby_response_ ? *standby_response_ : std::move(outcome));
}

// Switches to the leader that a standby has named. A plain http address is on loopback, so it names the same machine
// for us only if the standby's address is on loopback too.
void HttpClient::follow_leader_hint(const std::string& url) {
  const auto named = parse_server_urls(url);
  if (!named || named->front().tls != addresses_[current_].tls) return;
  const auto known =
      std::ranges::find(addresses_, to_text(named->front()), [](const Address& each) { return to_text(each); });
  if (known == addresses_.end() && tried_.contains(given_count_)) return;
  current_ = std::min<std::size_t>(known - addresses_.begin(), given_count_);
  if (known != addresses_.end()) return;
  addresses_.resize(given_count_);
  addresses_.push_back(named->front());
  probes_.erase(given_count_);
}

void HttpClient::exchange() {
  const std::weak_ptr<bool> attempt = attempt_ = std::make_shared<bool>();
  const bool reached_before = std::exchange(reached_, true);
  request_.headers["host"] = to_text(addresses_[current_]);
  const auto take = [this, attempt, reached_before](Result<IncomingMessage> incoming) {
    if (attempt.expired()) return;
    const bool is_standby = incoming && incoming->headers.contains(kStandbyHeader) && !is_probe_;
    if (!incoming || is_standby || (!incoming->keep_alive && incoming->status != 101)) wire_.reset();
    if (!incoming) return finish(fail(ErrorKind::unavailable, "{}", incoming.error().message));
    Response response{incoming->status, std::move(incoming->headers), std::move(incoming->body)};
    if (is_standby) reached_ = reached_before;
    is_standby ? try_next(std::move(response)) : finish(std::move(response));
  };
  // A server that refuses a request may answer and close before the request is all written, so the response is read
  // even if the write failed.
  wire_->write_request(request_, [this, attempt, take](const Result<std::size_t>& /*unused*/) {
    if (!attempt.expired()) wire_->read_response(take);
  });
}

void HttpClient::probe_health(std::size_t address, const std::function<void(bool)>& leads) {
  std::unique_ptr<HttpClient>& probe = probes_[address];
  if (!probe) probe = std::make_unique<HttpClient>(loop_, std::vector{addresses_[address]}, fingerprint_);
  probe->is_probe_ = true;
  if (probe->done_) return;
  probe->send({"GET", {{"healthz"}, {}}, {}, ""}, kLeaderCheckInterval,
              [leads](const Result<Response>& answer) { leads(answer && answer->status == 200); });
}

// Two addresses may belong to one server, so the address in use is probed too.
void HttpClient::look_for_leader(const Callback& found) {
  for (std::size_t other = 0; other < addresses_.size(); ++other) {
    if (other == current_) continue;
    probe_health(other, [this, other, found, used = current_](bool other_leads) {
      if (!other_leads) return;
      probe_health(used, [this, other, found, used](bool still_leads) {
        if (still_leads || current_ != used) return;
        current_ = other;
        if (wire_) std::exchange(wire_, nullptr)->close();
        attempt_.reset();
        if (!done_) return found();
        reached_ ? finish(fail(ErrorKind::unavailable, "another server has taken the lead")) : dial();
      });
    });
  }
}

void HttpClient::schedule_leader_check() {
  if (is_probe_) return;
  leader_check_timer_.set(kLeaderCheckInterval, [this] {
    look_for_leader([] {});
    schedule_leader_check();
  });
}

void HttpClient::finish(Result<Response> result) {
  timeout_timer_.cancel();
  leader_check_timer_.cancel();
  attempt_.reset();
  if (!result && wire_) std::exchange(wire_, nullptr)->close();
  std::exchange(done_, nullptr)(std::move(result));
}

void HttpClient::cancel() {
  if (done_) finish(fail(ErrorKind::unavailable, "it was interrupted"));
}

Upgraded HttpClient::upgrade() {
  return std::exchange(wire_, nullptr)->upgrade();
}

}  // namespace inspan::net
