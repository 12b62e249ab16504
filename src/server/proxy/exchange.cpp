#include "server/proxy/exchange.h"

#include "server/proxy/client_connection.h"

namespace inspan::proxy {
namespace {

constexpr std::size_t kMaxUnsentBytes = 1 << 16;
constexpr int kMaxTries = 3;

}  // namespace

Exchange::Exchange(ClientConnection& client, std::shared_ptr<ProxiedService> service, const net::Head& request,
                   Route route, const std::optional<std::string>& whole_body)
    : client_(&client),
      service_(std::move(service)),
      route_(std::move(route)),
      is_head_(request.method == "HEAD"),
      is_safe_(is_head_ || request.method == "GET" || request.method == "OPTIONS"),
      is_http_1_0_(request.is_http_1_0),
      sends_chunks_(request.chunked && !whole_body),
      asks_for_websocket_(asks_for_websocket(request)),
      request_(head_for_replica(request, route_, client.caller(),
                                whole_body ? std::optional(whole_body->size()) : std::nullopt)),
      request_is_whole_(whole_body || (!request.chunked && request.length.value_or(0) == 0)) {
  if (whole_body) request_ += *whole_body;
  service_->meter.on_arrival();
}

void Exchange::add_body(std::string_view bytes, bool is_last) {
  if (sends_chunks_) {
    append_chunk(request_, bytes, is_last);
  } else {
    request_ += bytes;
  }
  request_is_whole_ |= is_last;
  if (!replica_) return;
  last_activity_at_ = os::Steady::now();
  sent_ += tunnel_->send(stream_id_, std::string_view(request_).substr(sent_));
}

bool Exchange::wants_body() const {
  return request_.size() - sent_ < kMaxUnsentBytes;
}

void Exchange::on_writable() {
  // Once the replica has taken much of the request, it will not be retried, so the part that was sent can be freed.
  can_retry_ = can_retry_ && sent_ < session::kStreamWindow / 4;
  if (!can_retry_ && sent_ > request_.size() / 2) request_.erase(0, std::exchange(sent_, 0));
  add_body("", false);
  client_->proceed();
}

void Exchange::send_to(const std::shared_ptr<Replica>& replica) {
  if (client_ == nullptr) return;
  replica_ = replica;
  replica_->on_request_begun();
  tunnel_ = replica->tunnel();
  stream_id_ = tunnel_->acquire_stream(shared_from_this(), tries_++ == 0);
  response_.reset();
  unread_.clear();
  sent_ = 0;
  const bool was_held = !wants_body();
  add_body("", false);
  if (was_held) client_->proceed_soon();
}

void Exchange::begin_response(std::string& out) {
  const net::Head& head = response_->head;
  const bool has_known_end = response_->is_done() || head.length;
  if (head.status == 101) {
    framing_ = Framing::websocket;
  } else if (!has_known_end && !is_http_1_0_) {
    framing_ = Framing::chunked;
  }
  keep_alive_ = client_->can_keep_alive() && head.status != 101 && (has_known_end || !is_http_1_0_);
  has_response_head_ = true;
  service_->meter.on_response(last_activity_at_ - arrived_at_);
  append_head_for_caller(out, head, route_, framing_, keep_alive_);
}

Result<> Exchange::relay(std::string_view& bytes, std::string& out) {
  using Kind = net::MessageReader::Kind;
  std::string body;
  while (!has_response_head_) {
    if (!response_) response_ = net::MessageReader::make(is_head_ ? Kind::response_to_head : Kind::response);
    INSPAN_CHECK(response_->read(bytes, body));
    if (!response_->has_head()) return {};
    const int status = response_->head.status;
    if (status == 101 && !asks_for_websocket_) return fail(ErrorKind::invalid, "it changed protocols unasked");
    if (status == 101 || status >= 200) {
      begin_response(out);
    } else {
      response_.reset();
    }
  }
  if (is_websocket()) {
    out += std::exchange(bytes, {});
    return {};
  }
  INSPAN_CHECK(response_->read(bytes, framing_ == Framing::chunked ? body : out));
  if (framing_ == Framing::chunked) append_chunk(out, body, response_->is_done());
  return {};
}

void Exchange::on_data(std::string_view bytes) {
  last_activity_at_ = os::Steady::now();
  can_retry_ = false;
  const bool was_websocket = is_websocket();
  std::string_view rest = unread_.empty() ? bytes : unread_.append(bytes);
  const Result<> relayed = relay(rest, client_->output());
  unread_ = std::string(rest);
  if (!relayed)
    return fail_with(502, fmt::format("{} answered badly: {}", replica_->info().name, relayed.error().message));
  if (has_response_head_ && !is_websocket() && response_->is_done())
    return finish(response_->head.keep_alive && unread_.empty() && request_is_whole_ && sent_ == request_.size());
  if (client_->flush()) tunnel_->consumed(stream_id_);
  if (is_websocket() && !was_websocket) client_->proceed();
}

void Exchange::on_caller_drained() {
  last_activity_at_ = os::Steady::now();
  if (replica_) tunnel_->consumed(stream_id_);
}

void Exchange::on_end(End end) {
  const std::string name = replica_->info().name;
  if (has_response_head_ && end != End::lost && (is_websocket() || response_->ends_with_connection())) {
    if (framing_ == Framing::chunked) append_chunk(client_->output(), "", true);
    return finish(false);
  }
  if (end == End::refused) replica_->on_connection_refused();
  const bool was_undelivered = end == End::refused || end == End::undelivered;
  if (!can_retry_ || !(was_undelivered || is_safe_) || tries_ >= kMaxTries) {
    return fail_with(502, end == End::lost ? fmt::format("the connection to {} was lost", name)
                                           : name + " closed the connection before it had answered");
  }
  // A refused connection resets the count of tries. This cannot loop, because a replica that refuses gets no more
  // requests until its port check passes again.
  if (end == End::refused) tries_ = 1;
  leave_replica(false);
  service_->dispatch(shared_from_this());
}

void Exchange::leave_replica(bool stream_is_reusable) {
  if (!replica_) return;
  stream_is_reusable ? tunnel_->rest(stream_id_) : tunnel_->close(stream_id_);
  std::exchange(replica_, nullptr)->on_request_ended();
}

ClientConnection& Exchange::detach(bool failed) {
  service_->meter.on_departure(failed);
  return *std::exchange(client_, nullptr);
}

void Exchange::finish(bool stream_is_reusable) {
  leave_replica(stream_is_reusable);
  detach(response_->head.status >= 500).on_response_done(keep_alive_);
}

void Exchange::fail_with(int status, const std::string& message) {
  if (client_ == nullptr) return;
  const auto self = shared_from_this();
  leave_replica(false);
  // Closing the connection before the message ends is how a client learns that the response is incomplete.
  if (has_response_head_) return detach(true).on_response_done(false);
  net::Response response = error_response(status, message);
  if (status == 503) response.headers["retry-after"] = "5";
  detach(true).respond(response);
}

void Exchange::cancel() {
  if (client_ == nullptr) return;
  leave_replica(false);
  detach(false);
}

void Exchange::tick(os::Steady::time_point now) {
  const ServiceInfo& info = service_->info();
  if (!replica_ && now - last_activity_at_ >= info.spec.wait_timeout) {
    fail_with(503, fmt::format("{0} had no ready replica within its wait_timeout of {1}; `inspan show {0}` says why",
                               info.name, to_text(info.spec.wait_timeout)));
  } else if (is_websocket() && info.is_stopping) {
    // A WebSocket is ended at once, because a page that was left open would keep the service's GPUs for the whole of
    // its drain_timeout.
    fail_with(503, "");
  } else if (replica_ && !is_websocket() && now - last_activity_at_ >= info.spec.response_timeout) {
    fail_with(504, fmt::format("{} sent nothing for its response_timeout of {}", replica_->info().name,
                               to_text(info.spec.response_timeout)));
  }
}

}  // namespace inspan::proxy
