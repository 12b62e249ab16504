// Blocking HTTP requests to other people's services, through the system's libcurl. That is loaded at the first request,
// so a program that makes none neither needs it nor pays for it.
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
  std::string aws_scope;  // REGION:SERVICE, to sign it with `aws_keys`
  std::string aws_keys;   // ID:SECRET
  bool follows = false;   // redirects
  bool direct = false;    // through no proxy
  std::stop_token stop;

  struct Tls {  // as PEM, and each may be empty
    std::string authority;
    std::string certificate;
    std::string key;
    bool unchecked = false;
    std::string server_name;  // The certificate is asked for and checked by this name, in place of the URL's host.
  };
  Tls tls;
  bool keeps_connection = false;  // for its thread's next request. On one that has broken, it may be sent twice

  // Gets each line of an answer of 200 as it comes, in place of the body.
  std::function<void(std::string_view)> on_line;

  std::string proxy;  // This URL replaces the proxy that the environment names, and the exceptions to that one.
};

struct Response {
  int status = 0;
  std::string body;
};

// Fails as `unavailable` if nothing was sent, and as `failed` if something may have been.
Result<Response> send(const Request& request);

// The body of an answer of 200.
Result<std::string> body_of(const Request& request);

// For a form or a query.
std::string encoded(const std::map<std::string, std::string>& fields);

}  // namespace inspan::fetch
