// A request on its way to a replica, and its response on the way back. Both are streamed, and neither is held whole.
#pragma once

#include <memory>
#include <string>

#include "server/proxy/rewrite.h"
#include "server/proxy/service.h"

namespace inspan::proxy {

class Visit;

// Forwards one request through a tunnel, and relays the response. If the replica fails before it responds, the request
// is retried where that is safe. Only the proxy's thread may use it.
class Exchange : public Tunnel::Traveller, public std::enable_shared_from_this<Exchange> {
 public:
  // The client's connection owns the exchange, and calls `cancel` if it closes first. `whole_body` is a body that has
  // been read already.
  Exchange(Visit& visit, std::shared_ptr<Served> service, const net::Head& request, Passage passage,
           const std::optional<std::string>& whole_body);

  void add_body(std::string_view bytes, bool is_last);
  bool wants_body() const;
  bool is_websocket() const { return framing_ == Framing::websocket; }
  const std::optional<Credential>& credential() const { return passage_.credential; }
  void on_caller_drained();
  void cancel();

  // Enforces the service's timeouts. It is called once a second.
  void tend(os::Steady::time_point now);

  void go_to(const std::shared_ptr<Replica>& replica);
  // Ends the exchange with an error response, or by closing the connection if the response has begun.
  void give_up(int status, const std::string& message);

 private:
  void on_data(std::string_view bytes) override;
  void on_room() override;
  void on_end(End end) override;

  Result<> relay(std::string_view& bytes, std::string& out);
  void begin_answer(std::string& out);
  void finish(bool lane_is_reusable);
  void leave_replica(bool lane_is_reusable);
  Visit& depart(bool failed);

  Visit* visit_;  // This is null once the exchange is over.
  std::shared_ptr<Served> service_;
  Passage passage_;
  bool is_head_;
  bool is_safe_;  // The method is safe in HTTP's sense, so the request may be retried even if a replica got it.
  bool is_old_;
  bool sends_chunks_;
  bool asks_for_websocket_;

  // The bytes for the replica. The first `sent_` of them have been sent.
  std::string request_;
  std::size_t sent_ = 0;
  bool request_is_whole_;
  bool can_repeat_ = true;  // `request_` still begins with its head, and no response has arrived.
  int tries_ = 0;

  std::shared_ptr<Replica> replica_;
  std::shared_ptr<Tunnel> tunnel_;
  Tunnel::LaneId lane_ = 0;
  std::unique_ptr<net::MessageReader> answer_;
  std::string unread_;
  bool has_answered_ = false;
  bool keeps_caller_ = false;
  Framing framing_ = Framing::as_it_came;

  os::Steady::time_point arrived_at_ = os::Steady::now();
  os::Steady::time_point heard_at_ = arrived_at_;
};

}  // namespace inspan::proxy
