// Makes HTTP requests to whichever of a cluster's servers leads, one at a time, on a connection that it keeps.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "base/net/http.h"

namespace inspan::net {

class HttpWire;

// On the answers of a server that does not lead. It has the address of the one that does, or `unknown`.
inline constexpr const char* kStandbyHeader = "inspan-standby";

class HttpClient {
 public:
  using Answered = std::function<void(Result<Response>)>;

  // The addresses are tried in turn until one takes the connection and is no standby.
  HttpClient(Loop& loop, std::vector<Address> addresses, std::string fingerprint = {});

  ~HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;

  // Fails as `unavailable` or, if the server is not the one that the fingerprint names, `unauthorized`.
  void send(Request request, Duration timeout, Answered done);

  // Calls `found` if another server leads and the last one that it used does not answer, as when that is paused. The
  // next request goes there. A request that takes long does this by itself.
  void look_for_leader(const Callback& found);

  // Whether the last request may have reached the server.
  bool reached() const { return reached_; }

  // Makes a request that is under way fail.
  void cancel();

  // After an answer of 101.
  Upgraded upgrade();

 private:
  void dial();
  void exchange();
  void try_next(Result<Response> outcome);
  void take_hint(const std::string& url);
  void keep_looking();
  void ask_health(std::size_t address, const std::function<void(bool)>& leads);
  void finish(Result<Response> result);

  Loop& loop_;
  std::vector<Address> addresses_;
  std::string fingerprint_;
  std::size_t given_count_;  // after those comes the one that a standby last named
  std::size_t current_ = 0;
  std::set<std::size_t> tried_;
  std::optional<Response> refusal_;  // a standby's, which says more than a failure to connect
  std::shared_ptr<bool> attempt_;    // what was begun for an earlier one is ignored
  std::map<std::size_t, std::unique_ptr<HttpClient>> probes_;
  bool is_probe_ = false;
  Timer look_;
  std::shared_ptr<HttpWire> wire_;
  Timer timeout_;
  Request request_;
  Duration patience_{};
  Answered done_;
  bool reached_ = false;
};

}  // namespace inspan::net
