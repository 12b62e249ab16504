// One caller's connection, and its requests in turn.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/net/connection_budget.h"
#include "server/proxy/directory.h"
#include "server/proxy/exchange.h"

namespace inspan::proxy {

class Visit : public std::enable_shared_from_this<Visit> {
 public:
  // `door` is the service whose own port it came to, if it did.
  Visit(net::Loop& loop, Directory& directory, net::Upgraded connection, std::optional<RunId> door);

  // Reads and passes on as much as there is room for.
  void proceed();
  void proceed_soon();

  // Once a second.
  void tend(os::Steady::time_point now);
  void close();
  bool is_closed() const { return !stream_; }

  // For its exchange. `flush` gives whether there is room for more output.
  const Caller& caller() const { return caller_; }
  std::string& output() { return output_; }
  bool flush();
  bool may_stay() const;
  void on_answered(bool stays);
  void answer(const net::Response& response);

 private:
  bool step(std::string_view& input);
  void on_head();
  void route();
  void route_to_model();
  void check_then(const Credential& credential, void (Visit::*again)());
  void recheck_access();
  void begin(Destination destination, const std::optional<std::string>& whole_body);
  void gather(std::string_view piece);
  void drop_gathered();
  void read();
  bool awaits_caller() const;

  net::Loop& loop_;
  Directory& directory_;
  net::StreamPtr stream_;
  net::ConnectionSlot& slot_;  // The stream owns it.
  std::string budget_name_;    // This is whose the request under way is, once it no longer counts as a stranger's.
  Caller caller_;
  std::optional<RunId> door_;

  std::string buffer_;
  std::string input_;
  std::string output_;
  std::string writing_;
  bool is_reading_ = false;
  bool is_proceeding_ = false;
  bool is_leaving_ = false;  // after its output
  bool is_for_api_ = false;
  bool is_checking_ = false;  // Its request waits for the store's answer on its credential.

  std::unique_ptr<net::MessageReader> request_;
  std::string head_bytes_;
  std::optional<std::string> model_project_;  // while the body is gathered, to see which model it names
  std::string gathered_;
  std::shared_ptr<Exchange> exchange_;
  os::Steady::time_point moved_at_ = os::Steady::now();
};

}  // namespace inspan::proxy
