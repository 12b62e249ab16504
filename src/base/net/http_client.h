// An HTTP client for a cluster's servers, which finds the leader among them and fails over when the leader changes.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "base/net/http.h"

namespace inspan::net {

class HttpWire;

// A standby server sets this header on its responses. The value is the leader's address, or `unknown`.
inline constexpr const char* kStandbyHeader = "inspan-standby";

// Makes one request at a time, on a connection that it keeps alive. Only the loop's thread may use it.
class HttpClient {
 public:
  using ResponseHandler = std::function<void(Result<Response>)>;

  // The addresses are tried in turn until one accepts the connection and is not a standby.
  HttpClient(Loop& loop, std::vector<Address> addresses, std::string fingerprint = {});

  ~HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;

  // Sends a request and calls `done` with the response. Fails as `unavailable`, or as `unauthorized` if the server's
  // certificate does not match the fingerprint.
  void send(Request request, Duration timeout, ResponseHandler done);

  // Probes the other servers, and calls `found` if one of them leads while the server in use no longer answers as
  // leader, as when that server is paused. The next request then goes to the new leader. A slow request makes this
  // check by itself.
  void look_for_leader(const Callback& found);

  // Returns whether the last request may have reached the server.
  bool reached() const { return reached_; }

  // Makes the request in flight fail, if there is one.
  void cancel();

  // Hands over the connection after a 101 response.
  Upgraded upgrade();

 private:
  void dial();
  void exchange();
  void try_next(Result<Response> outcome);
  void follow_leader_hint(const std::string& url);
  void schedule_leader_check();
  void probe_health(std::size_t address, const std::function<void(bool)>& leads);
  void finish(Result<Response> result);

  Loop& loop_;
  std::vector<Address> addresses_;
  std::string fingerprint_;
  // The number of addresses that were given. After them comes the address that a standby last named.
  std::size_t given_count_;
  std::size_t current_ = 0;
  std::set<std::size_t> tried_;
  std::optional<Response>
      standby_response_;           // A standby's response, kept because it says more than a failure to connect.
  std::shared_ptr<bool> attempt_;  // Callbacks hold this weakly, so that those of an earlier try are ignored.
  // The clients for health checks, by index of address.
  std::map<std::size_t, std::unique_ptr<HttpClient>> probes_;
  bool is_probe_ = false;
  Timer leader_check_timer_;
  std::shared_ptr<HttpWire> wire_;
  Timer timeout_timer_;
  Request request_;
  Duration request_timeout_{};
  ResponseHandler done_;
  bool reached_ = false;
};

}  // namespace inspan::net
