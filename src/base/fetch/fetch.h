// Blocking HTTP requests to outside services, through the system's libcurl. The library is loaded at the first request,
// so a program that makes none neither needs it nor pays for loading it.
#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::fetch {

struct Request {
  std::string method = "GET";
  std::string url;
  std::map<std::string, std::string> headers;
  std::string body;
  Duration timeout = std::chrono::seconds(30);
  std::string aws_scope;  // REGION:SERVICE. If set, the request is signed with `aws_keys` (AWS SigV4).
  std::string aws_keys;   // ID:SECRET.
  bool follow_redirects = false;
  bool bypass_proxy = false;
  std::stop_token stop;

  struct Tls {  // The certificates and the key are PEM text, and each may be empty.
    std::string authority;
    std::string certificate;
    std::string key;
    bool skip_verify = false;
    std::string server_name;  // Replaces the URL's host in SNI and in the check of the certificate.
  };
  Tls tls;
  // Keeps the connection open for this thread's next request. If a reused connection has broken, the request may be
  // sent twice.
  bool keeps_connection = false;

  // If set, this callback gets each line of a 200 response as it arrives, and the lines are not kept in the body.
  std::function<void(std::string_view)> on_line;

  // A proxy's URL. If set, it overrides both the proxy that the environment names and the environment's exceptions.
  std::string proxy;
};

struct Response {
  int status = 0;
  std::string body;
};

// Sends a request and waits for the response. Fails as `unavailable` if nothing was sent, and as `failed` if something
// may have been sent.
Result<Response> send(const Request& request);

// Sends a request and returns the response's body. Any status but 200 is an error.
Result<std::string> body_of(const Request& request);

// Returns the fields percent-encoded, for a form's body or a query string.
std::string encoded(const std::map<std::string, std::string>& fields);

}  // namespace inspan::fetch
