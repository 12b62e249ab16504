#include "server/proxy/exchange.h"

#include "server/proxy/client_connection.h"

namespace inspan::proxy {
namespace {

constexpr std::size_t kMostUnsent = 1 << 16;
constexpr int kMostTries = 3;

}  // namespace

Exchange::Exchange(Visit& visit, std::shared_ptr<Served> service, const net::Head& request, Passage passage,
                   const std::optional<std::string>& whole_body)
    : visit_(&visit),
      service_(std::move(service)),
      passage_(std::move(passage)),
      is_head_(request.method == "HEAD"),
      is_safe_(is_head_ || request.method == "GET" || request.method == "OPTIONS"),
      is_old_(request.is_old),
      sends_chunks_(request.chunked && !whole_body),
      asks_for_websocket_(asks_for_websocket(request)),
      request_(head_for_replica(request, passage_, visit.caller(),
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
  heard_at_ = os::Steady::now();
  sent_ += tunnel_->send(lane_, std::string_view(request_).substr(sent_));
}

bool Exchange::wants_body() const {
  return request_.size() - sent_ < kMostUnsent;
}

void Exchange::on_room() {
  // Once the replica has taken much of the request, it will not be retried, so the part that was sent can be freed.
  can_repeat_ = can_repeat_ && sent_ < session::kLaneWindow / 4;
  if (!can_repeat_ && sent_ > request_.size() / 2) request_.erase(0, std::exchange(sent_, 0));
  add_body("", false);
  visit_->proceed();
}

void Exchange::go_to(const std::shared_ptr<Replica>& replica) {
  if (visit_ == nullptr) return;
  replica_ = replica;
  replica_->on_request_begun();
  tunnel_ = replica->tunnel();
  lane_ = tunnel_->board(shared_from_this(), tries_++ == 0);
  answer_.reset();
  unread_.clear();
  sent_ = 0;
  const bool was_held = !wants_body();
  add_body("", false);
  if (was_held) visit_->proceed_soon();
}

void Exchange::begin_answer(std::string& out) {
  const net::Head& head = answer_->head;
  const bool has_known_end = answer_->is_done() || head.length;
  if (head.status == 101) {
    framing_ = Framing::websocket;
  } else if (!has_known_end && !is_old_) {
    framing_ = Framing::chunked;
  }
  keeps_caller_ = visit_->may_stay() && head.status != 101 && (has_known_end || !is_old_);
  has_answered_ = true;
  service_->meter.on_answer(heard_at_ - arrived_at_);
  append_head_for_caller(out, head, passage_, framing_, keeps_caller_);
}

Result<> Exchange::relay(std::string_view& bytes, std::string& out) {
  using Kind = net::MessageReader::Kind;
  std::string body;
  while (!has_answered_) {
    if (!answer_) answer_ = net::MessageReader::make(is_head_ ? Kind::response_to_head : Kind::response);
    INSPAN_CHECK(answer_->read(bytes, body));
    if (!answer_->has_head()) return {};
    const int status = answer_->head.status;
    if (status == 101 && !asks_for_websocket_) return fail(ErrorKind::invalid, "it changed protocols unasked");
    if (status == 101 || status >= 200) {
      begin_answer(out);
    } else {
      answer_.reset();
    }
  }
  if (is_websocket()) {
    out += std::exchange(bytes, {});
    return {};
  }
  INSPAN_CHECK(answer_->read(bytes, framing_ == Framing::chunked ? body : out));
  if (framing_ == Framing::chunked) append_chunk(out, body, answer_->is_done());
  return {};
}

void Exchange::on_data(std::string_view bytes) {
  heard_at_ = os::Steady::now();
  can_repeat_ = false;
  const bool was_websocket = is_websocket();
  std::string_view rest = unread_.empty() ? bytes : unread_.append(bytes);
  const Result<> relayed = relay(rest, visit_->output());
  unread_ = std::string(rest);
  if (!relayed)
    return give_up(502, fmt::format("{} answered badly: {}", replica_->facts().name, relayed.error().message));
  if (has_answered_ && !is_websocket() && answer_->is_done())
    return finish(answer_->head.keep_alive && unread_.empty() && request_is_whole_ && sent_ == request_.size());
  if (visit_->flush()) tunnel_->consumed(lane_);
  if (is_websocket() && !was_websocket) visit_->proceed();
}

void Exchange::on_caller_drained() {
  heard_at_ = os::Steady::now();
  if (replica_) tunnel_->consumed(lane_);
}

void Exchange::on_end(End end) {
  const std::string name = replica_->facts().name;
  if (has_answered_ && end != End::lost && (is_websocket() || answer_->ends_with_connection())) {
    if (framing_ == Framing::chunked) append_chunk(visit_->output(), "", true);
    return finish(false);
  }
  if (end == End::refused) replica_->on_refusal();
  const bool was_unheard = end == End::refused || end == End::unheard;
  if (!can_repeat_ || !(was_unheard || is_safe_) || tries_ >= kMostTries) {
    return give_up(502, end == End::lost ? fmt::format("the connection to {} was lost", name)
                                         : name + " closed the connection before it had answered");
  }
  // A refused connection resets the count of tries. This cannot loop, because a replica that refuses gets no more
  // requests until its port check passes again.
  if (end == End::refused) tries_ = 1;
  leave_replica(false);
  service_->dispatch(shared_from_this());
}

void Exchange::leave_replica(bool lane_is_reusable) {
  if (!replica_) return;
  lane_is_reusable ? tunnel_->rest(lane_) : tunnel_->close(lane_);
  std::exchange(replica_, nullptr)->on_request_ended();
}

Visit& Exchange::depart(bool failed) {
  service_->meter.on_departure(failed);
  return *std::exchange(visit_, nullptr);
}

void Exchange::finish(bool lane_is_reusable) {
  leave_replica(lane_is_reusable);
  depart(answer_->head.status >= 500).on_answered(keeps_caller_);
}

void Exchange::give_up(int status, const std::string& message) {
  if (visit_ == nullptr) return;
  const auto self = shared_from_this();
  leave_replica(false);
  // Closing the connection before the message ends is how a client learns that the response is incomplete.
  if (has_answered_) return depart(true).on_answered(false);
  net::Response response = problem(status, message);
  if (status == 503) response.headers["retry-after"] = "5";
  depart(true).answer(response);
}

void Exchange::cancel() {
  if (visit_ == nullptr) return;
  leave_replica(false);
  depart(false);
}

void Exchange::tend(os::Steady::time_point now) {
  const ServiceFacts& facts = service_->facts();
  if (!replica_ && now - heard_at_ >= facts.spec.wait_timeout) {
    give_up(503, fmt::format("{0} had no ready replica within its wait_timeout of {1}; `inspan show {0}` says why",
                             facts.name, to_text(facts.spec.wait_timeout)));
  } else if (is_websocket() && facts.is_stopping) {
    // A WebSocket is ended at once, because a page that was left open would keep the service's GPUs for the whole of
    // its drain_timeout.
    give_up(503, "");
  } else if (replica_ && !is_websocket() && now - heard_at_ >= facts.spec.response_timeout) {
    give_up(504, fmt::format("{} sent nothing for its response_timeout of {}", replica_->facts().name,
                             to_text(facts.spec.response_timeout)));
  }
}

}  // namespace inspan::proxy
