// A client's HTTP/1 connection to the proxy.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/net/connection_budget.h"
#include "server/proxy/exchange.h"
#include "server/proxy/service_directory.h"

namespace inspan::proxy {

// Reads a client's requests one at a time, routes each, and runs an `Exchange` for it. If a request is for the API, the
// connection goes back to the server. The proxy owns the object, and only the proxy's thread may use it.
class ClientConnection : public std::enable_shared_from_this<ClientConnection> {
 public:
  // `own_port` is the id of the service whose own port accepted the connection, if one did.
  ClientConnection(net::Loop& loop, ServiceDirectory& directory, net::Upgraded connection,
                   std::optional<RunId> own_port);

  // Reads and forwards as much input as there is room for. `proceed_soon` does so from a later turn of the loop.
  void proceed();
  void proceed_soon();

  // Enforces the timeouts, and checks the client's access again. It is called once a second.
  void tick(os::Steady::time_point now);
  void close();
  bool is_closed() const { return !stream_; }

  // These are for the connection's `Exchange`. `flush` starts writing the output, and returns whether there is room for
  // more.
  const Caller& caller() const { return caller_; }
  std::string& output() { return output_; }
  bool flush();
  bool can_keep_alive() const;
  void on_response_done(bool keep_alive);
  void respond(const net::Response& response);

 private:
  bool step(std::string_view& input);
  void on_head();
  void route_request();
  void route_to_model();
  void authorize_then(const Credential& credential, void (ClientConnection::*again)());
  void recheck_access();
  void begin(Destination destination, const std::optional<std::string>& whole_body);
  void buffer_body(std::string_view piece);
  void drop_buffered_body();
  void read();
  bool awaits_caller() const;

  net::Loop& loop_;
  ServiceDirectory& directory_;
  net::StreamPtr stream_;
  net::ConnectionSlot& slot_;  // The connection's slot in the connection budget. The stream owns it.
  // The name under which the budget counts the current request, once it is no longer anonymous.
  std::string budget_name_;
  Caller caller_;
  std::optional<RunId> own_port_;

  std::string buffer_;
  std::string input_;
  std::string output_;
  std::string writing_;
  bool is_reading_ = false;
  bool is_proceeding_ = false;
  bool is_closing_ = false;  // The connection closes once its output is written.
  bool is_for_api_ = false;
  bool is_checking_ = false;  // The request waits for the store to check its credential.

  std::unique_ptr<net::MessageReader> request_;
  // The raw head of the request, which goes back with the connection if it is for the API.
  std::string head_bytes_;
  std::optional<std::string> model_project_;  // This is set while the body is buffered, to see which model it names.
  std::string buffered_body_;
  std::shared_ptr<Exchange> exchange_;
  os::Steady::time_point last_progress_at_ = os::Steady::now();
};

}  // namespace inspan::proxy
