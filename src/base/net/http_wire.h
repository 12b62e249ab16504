// Reads and writes HTTP/1.1 messages on a stream, for both the server and the client.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/net/http.h"

namespace inspan::net {

struct Incoming {
  std::string method;  // of a request
  std::string target;
  int status = 0;  // of a response
  Headers headers;
  std::string body;
  bool keep_alive = false;
  bool claimed = false;              // and then nothing else is filled in, and none of it has been consumed
  std::optional<Bytes> unread_body;  // If a request's body did not come with its headers, it has at most this size.
};

class HttpWire : public std::enable_shared_from_this<HttpWire> {
 public:
  using Received = std::function<void(Result<Incoming>)>;

  explicit HttpWire(StreamPtr stream, std::string unread = {}, Claims claims = nullptr)
      : stream_(std::move(stream)), unread_(std::move(unread)), claims_(std::move(claims)) {}

  // A broken connection is `unavailable`, a malformed message `invalid`, and one past the limits `too_large`.
  // A request may come with an `unread_body`, for which nothing has been set aside. `read_body` gives it again, whole.
  void read_request(Received done);
  void read_body(Received done);
  void read_response(Received done);

  void write_request(const Request& request, Stream::Done done);
  void write_response(const Response& response, Stream::Done done);

  // Reads and drops whatever comes. Closing with unread input would reset the connection and lose our last answer.
  void discard_input();

  Upgraded upgrade() { return {stream_, std::move(unread_)}; }
  void end_output() { stream_->end_output(); }
  void close() { stream_->close(); }

 private:
  template <class Parser>
  void parse(const std::shared_ptr<Parser>& parser, Received done);
  template <class Parser>
  void stop_before_body(const std::shared_ptr<Parser>& parser, const Received& done);
  void fill(std::size_t most, Stream::Done done);
  void write(std::string start_line, const Headers& headers, std::string_view body, Stream::Done done);

  StreamPtr stream_;
  std::string unread_;
  Claims claims_;
  std::string head_;  // what has been consumed of a request that may yet be claimed
  std::function<void(HttpWire&, Received)> read_body_;
};

}  // namespace inspan::net
