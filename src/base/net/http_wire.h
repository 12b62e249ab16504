// Reads and writes HTTP/1.1 messages on a stream, for both the server and the client.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/net/http.h"

namespace inspan::net {

// A request or a response that has been read.
struct IncomingMessage {
  std::string method;  // Set only for a request, as is `target`.
  std::string target;
  int status = 0;  // Set only for a response.
  Headers headers;
  std::string body;
  bool keep_alive = false;
  bool hijacked = false;  // If true, no other field is filled in, and none of the request has been consumed.
  // Set if a request's body did not arrive with its headers. The body has at most this size.
  std::optional<Bytes> unread_body;
};

// The HTTP/1.1 framing of one stream, with its read buffer. It must be owned by a shared_ptr, and used on the stream's
// loop.
class HttpWire : public std::enable_shared_from_this<HttpWire> {
 public:
  using Received = std::function<void(Result<IncomingMessage>)>;

  explicit HttpWire(StreamPtr stream, std::string unread = {}, HijackPredicate should_hijack = nullptr)
      : stream_(std::move(stream)), unread_(std::move(unread)), should_hijack_(std::move(should_hijack)) {}

  // These functions read one message. A broken connection is `unavailable`, a malformed message is `invalid`, and a
  // message past the limits is `too_large`.
  // A request may arrive with `unread_body` set, and then no memory has been allocated for the body. `read_body`
  // delivers that request again, with its body.
  void read_request(Received done);
  void read_body(Received done);
  void read_response(Received done);

  void write_request(const Request& request, Stream::Done done);
  void write_response(const Response& response, Stream::Done done);

  // Reads and drops all further input. Closing with unread input would reset the connection and lose our last response.
  void discard_input();

  Upgraded upgrade() { return {stream_, std::move(unread_)}; }
  void end_output() { stream_->end_output(); }
  void close() { stream_->close(); }

 private:
  template <class Parser>
  void parse(const std::shared_ptr<Parser>& parser, Received done);
  template <class Parser>
  void stop_before_body(const std::shared_ptr<Parser>& parser, const Received& done);
  void fill(std::size_t max_bytes, Stream::Done done);
  void write(std::string start_line, const Headers& headers, std::string_view body, Stream::Done done);

  StreamPtr stream_;
  std::string unread_;
  HijackPredicate should_hijack_;
  std::string head_;  // The consumed part of the headers of a request that may yet be hijacked.
  std::function<void(HttpWire&, Received)> read_body_;
};

}  // namespace inspan::net
