// A request on its way to a replica, and its response on the way back. Both are streamed, and neither is held whole.
#pragma once

#include <memory>
#include <string>

#include "server/proxy/proxied_service.h"
#include "server/proxy/rewrite.h"

namespace inspan::proxy {

class ClientConnection;

// Forwards one request through a tunnel, and relays the response. If the replica fails before it responds, the request
// is retried where that is safe. Only the proxy's thread may use it.
class Exchange : public Tunnel::StreamHandler, public std::enable_shared_from_this<Exchange> {
 public:
  // The client's connection owns the exchange, and calls `cancel` if it closes first. `whole_body` is a body that has
  // been read already.
  Exchange(ClientConnection& client, std::shared_ptr<ProxiedService> service, const net::Head& request, Route route,
           const std::optional<std::string>& whole_body);

  void add_body(std::string_view bytes, bool is_last);
  bool wants_body() const;
  bool is_websocket() const { return framing_ == Framing::websocket; }
  const std::optional<Credential>& credential() const { return route_.credential; }
  void on_caller_drained();
  void cancel();

  // Enforces the service's timeouts. It is called once a second.
  void tick(os::Steady::time_point now);

  void send_to(const std::shared_ptr<Replica>& replica);
  // Ends the exchange with an error response, or by closing the connection if the response has begun.
  void fail_with(int status, const std::string& message);

 private:
  void on_data(std::string_view bytes) override;
  void on_writable() override;
  void on_end(End end) override;

  Result<> relay(std::string_view& bytes, std::string& out);
  void begin_response(std::string& out);
  void finish(bool stream_is_reusable);
  void leave_replica(bool stream_is_reusable);
  ClientConnection& detach(bool failed);

  ClientConnection* client_;  // This is null once the exchange is over.
  std::shared_ptr<ProxiedService> service_;
  Route route_;
  bool is_head_;
  bool is_safe_;  // The method is safe in HTTP's sense, so the request may be retried even if a replica got it.
  bool is_http_1_0_;
  bool sends_chunks_;
  bool asks_for_websocket_;

  // The bytes for the replica. The first `sent_` of them have been sent.
  std::string request_;
  std::size_t sent_ = 0;
  bool request_is_whole_;
  bool can_retry_ = true;  // `request_` still begins with its head, and no response has arrived.
  int tries_ = 0;

  std::shared_ptr<Replica> replica_;
  std::shared_ptr<Tunnel> tunnel_;
  Tunnel::StreamId stream_id_ = 0;
  std::unique_ptr<net::MessageReader> response_;
  std::string unread_;
  bool has_response_head_ = false;
  bool keep_alive_ = false;
  Framing framing_ = Framing::unchanged;

  os::Steady::time_point arrived_at_ = os::Steady::now();
  os::Steady::time_point last_activity_at_ = arrived_at_;
};

}  // namespace inspan::proxy
