#include "server/proxy/client_connection.h"

#include "base/text/text.h"
#include "server/proxy/models.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSmallRead = 4096;
constexpr std::size_t kLargeRead = 1 << 16;
constexpr std::size_t kMaxInputBytes = 1 << 17;
constexpr std::size_t kMaxOutputBytes = 1 << 16;

// The timeout for the whole of a request's head, and for any progress in sending a body or in reading a response.
constexpr Duration kClientTimeout = 2min;
// How long a closing connection waits for the client to close its side (a lingering close).
constexpr Duration kLinger = 2s;

}  // namespace

ClientConnection::ClientConnection(net::Loop& loop, ServiceDirectory& directory, net::Upgraded connection,
                                   std::optional<RunId> own_port)
    : loop_(loop),
      directory_(directory),
      stream_(std::move(connection.stream)),
      slot_(*net::slot_of(*stream_)),
      caller_{stream_->peer(), stream_->is_secure()},
      own_port_(own_port),
      buffer_(kSmallRead, '\0'),
      input_(std::move(connection.early_bytes)) {}

void ClientConnection::close() {
  if (const auto exchange = std::exchange(exchange_, nullptr)) exchange->cancel();
  drop_buffered_body();
  if (const auto stream = std::exchange(stream_, nullptr)) stream->close();
}

void ClientConnection::proceed_soon() {
  loop_.post([self = shared_from_this()] { self->proceed(); });
}

void ClientConnection::proceed() {
  if (is_closed() || std::exchange(is_proceeding_, true)) return;
  std::string_view rest = input_;
  while (!is_closed() && !is_closing_ && !is_for_api_ && !is_checking_ && step(rest)) {
  }
  input_.erase(0, is_closing_ ? input_.size() : input_.size() - rest.size());
  is_proceeding_ = false;
  if (is_closed()) return;
  if (!is_for_api_) return read();
  // Only a client that pipelines its requests can have a read under way here.
  if (is_reading_) return close();
  if (writing_.empty()) directory_.hooks().return_to_api({std::exchange(stream_, nullptr), head_bytes_ + input_});
}

// Handles the next part of `input`, and returns whether there may be more to do.
bool ClientConnection::step(std::string_view& input) {
  if (exchange_ && exchange_->is_websocket()) {
    if (!input.empty() && exchange_->wants_body()) exchange_->add_body(std::exchange(input, {}), false);
    return false;
  }
  if (input.empty() || (request_ ? request_->is_done() : output_.size() >= kMaxOutputBytes)) return false;
  if (exchange_ && !exchange_->wants_body()) return false;
  if (!request_) request_ = net::MessageReader::make(net::MessageReader::Kind::request);

  const std::string_view before = input;
  const bool had_head = request_->has_head();
  std::string body;
  if (const Result<> read = request_->read(input, body); !read) {
    if (exchange_) {
      close();
    } else {
      request_->head.keep_alive = false;
      respond(error_response(read.error().kind == ErrorKind::too_large ? 431 : 400, read.error().message));
    }
    return false;
  }
  if (!had_head) {
    head_bytes_.append(before.substr(0, before.size() - input.size()));
    if (request_->has_head()) on_head();
  } else if (exchange_) {
    if (request_->is_done()) slot_.begin_request(budget_name_, SIZE_MAX);
    exchange_->add_body(body, request_->is_done());
  } else {
    buffer_body(body);
  }
  return input.size() < before.size();
}

void ClientConnection::on_head() {
  net::Head& head = request_->head;
  last_progress_at_ = os::Steady::now();
  is_for_api_ = !own_port_ && !directory_.handles(head.target, head["host"]);
  if (is_for_api_) return;
  head_bytes_.clear();
  if (const std::string_view coding = head["transfer-encoding"];
      !coding.empty() && !equals_ignore_case(coding, "chunked")) {
    head.keep_alive = false;
    return respond(error_response(501, "the only Transfer-Encoding that is taken is chunked"));
  }
  route_request();
}

// Has the store check a credential, and then calls `again` with the result in the caller's `checked`.
void ClientConnection::authorize_then(const Credential& credential, void (ClientConnection::*again)()) {
  is_checking_ = true;
  directory_.access().check(credential, [weak = weak_from_this(), credential, again](const Result<>& authorized) {
    const auto self = weak.lock();
    if (!self || self->is_closed()) return;
    self->is_checking_ = false;
    self->caller_.checked.insert_or_assign(credential, authorized);
    (*self.*again)();
    self->proceed();
  });
}

void ClientConnection::route_request() {
  const net::Head& head = request_->head;
  Routing routing = directory_.route_request(head, caller_, own_port_);
  if (const auto* credential = std::get_if<Credential>(&routing))
    return authorize_then(*credential, &ClientConnection::route_request);
  caller_.checked.clear();
  if (const auto* response = std::get_if<net::Response>(&routing)) return respond(*response);
  if (!request_->is_done() && equals_ignore_case(head["expect"], "100-continue")) {
    output_ += "HTTP/1.1 100 Continue\r\n\r\n";
    flush();
  }
  if (auto* destination = std::get_if<Destination>(&routing)) return begin(std::move(*destination), std::nullopt);
  model_project_ = std::get<NeedsBody>(routing).project;
  buffer_body("");
}

void ClientConnection::buffer_body(std::string_view piece) {
  buffered_body_ += piece;
  directory_.buffered_bytes += piece.size();
  if (const auto refusal = check_model_body(
          std::max<std::uint64_t>(buffered_body_.size(), request_->head.length.value_or(0)), directory_.buffered_bytes))
    return respond(*refusal);
  if (request_->is_done()) route_to_model();
}

void ClientConnection::route_to_model() {
  Routing routing = route_by_model(directory_, *model_project_, request_->head, buffered_body_, caller_);
  if (const auto* credential = std::get_if<Credential>(&routing))
    return authorize_then(*credential, &ClientConnection::route_to_model);
  caller_.checked.clear();
  if (const auto* response = std::get_if<net::Response>(&routing)) return respond(*response);
  begin(std::get<Destination>(std::move(routing)), buffered_body_);
}

void ClientConnection::drop_buffered_body() {
  directory_.buffered_bytes -= std::exchange(buffered_body_, {}).size();
  model_project_.reset();
}

void ClientConnection::begin(Destination destination, const std::optional<std::string>& whole_body) {
  // The budget counts a request that needs no token as anonymous until all of it has arrived.
  const ServiceInfo& info = destination.service->info();
  budget_name_ = fmt::format("service {}", info.id);
  if (info.spec.auth || request_->is_done()) slot_.begin_request(budget_name_, SIZE_MAX);
  const auto exchange = exchange_ =
      std::make_shared<Exchange>(*this, destination.service, request_->head, std::move(destination.route), whole_body);
  destination.service->dispatch(exchange);
}

bool ClientConnection::can_keep_alive() const {
  return request_->head.keep_alive && request_->is_done();
}

void ClientConnection::respond(const net::Response& response) {
  const bool keep_alive = can_keep_alive();
  output_ += serialize_response(response, request_->head.method != "HEAD", keep_alive);
  on_response_done(keep_alive);
}

void ClientConnection::on_response_done(bool keep_alive) {
  exchange_.reset();
  request_.reset();
  if (model_project_) drop_buffered_body();
  is_closing_ = !keep_alive;
  last_progress_at_ = os::Steady::now();
  flush();
  if (!input_.empty() || !is_reading_) proceed();
}

bool ClientConnection::flush() {
  if (!writing_.empty()) return output_.size() < kMaxOutputBytes;
  if (output_.empty()) {
    // Only the sending side is shut down, because closing with unread input would reset the connection and lose the
    // response.
    if (is_closing_) stream_->end_output();
    return true;
  }
  std::swap(writing_, output_);
  last_progress_at_ = os::Steady::now();
  stream_->write(writing_, [self = shared_from_this()](const Result<std::size_t>& written) {
    if (!written || self->is_closed()) return self->close();
    self->writing_.clear();
    if (!self->exchange_ && self->output_.empty()) self->slot_.end_request();
    self->last_progress_at_ = os::Steady::now();
    if (self->flush() && self->exchange_) self->exchange_->on_caller_drained();
    if (!self->input_.empty() || self->is_for_api_) self->proceed();
  });
  return true;
}

// A read is also kept pending during a response, which is how a client's disconnection is noticed.
void ClientConnection::read() {
  if (is_reading_ || input_.size() >= kMaxInputBytes) return;
  is_reading_ = true;
  stream_->read(buffer_, [self = shared_from_this()](const Result<std::size_t>& count) {
    self->is_reading_ = false;
    if (!count) return self->close();
    self->input_.append(self->buffer_, 0, *count);
    if (*count == kSmallRead) self->buffer_.resize(kLargeRead);
    if (self->request_ && self->request_->has_head() && self->writing_.empty())
      self->last_progress_at_ = os::Steady::now();
    self->proceed();
  });
}

bool ClientConnection::awaits_caller() const {
  return !writing_.empty() || !exchange_ || (!request_->is_done() && exchange_->wants_body());
}

// Ends a request whose client has lost the right to make it. While the store cannot answer, the request goes on.
void ClientConnection::recheck_access() {
  if (!exchange_ || !exchange_->credential()) return;
  const Credential& credential = *exchange_->credential();
  if (const std::optional<Result<>> known = directory_.access().find(credential); known && *known) return;
  directory_.access().check(credential, [weak = std::weak_ptr(exchange_)](const Result<>& authorized) {
    const auto exchange = weak.lock();
    if (exchange && !authorized && is_denial(authorized.error()))
      exchange->fail_with(error_response(authorized.error()).status, authorized.error().message);
  });
}

void ClientConnection::tick(os::Steady::time_point now) {
  if (is_closed()) return;
  recheck_access();
  if (!awaits_caller()) {
    last_progress_at_ = now;
    return slot_.is_open() ? std::shared_ptr(exchange_)->tick(now) : close();
  }
  if (now - last_progress_at_ >= (is_closing_ && writing_.empty() ? kLinger : kClientTimeout)) close();
}

}  // namespace inspan::proxy
