#include "protocol/api/problem.h"

#include "base/json/codec.h"
#include "base/text/text.h"

namespace inspan::api {
namespace {

int status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid:
      return 400;
    case ErrorKind::unauthorized:
      return 401;
    case ErrorKind::would_rent:
      return 402;
    case ErrorKind::forbidden:
      return 403;
    case ErrorKind::not_found:
      return 404;
    case ErrorKind::conflict:
      return 409;
    case ErrorKind::too_large:
      return 413;
    case ErrorKind::unfit:
      return 422;
    case ErrorKind::unavailable:
      return 503;
    case ErrorKind::no_space:
      return 507;
    case ErrorKind::damaged:
    case ErrorKind::failed:
      break;
  }
  return 500;
}

}  // namespace

net::Response response_of(const Error& error) {
  net::Response response{status_of(error.kind),
                         {{"content-type", "application/json"}},
                         json::encode(Problem{error.kind, printable(error.message)})};
  if (error.kind == ErrorKind::unauthorized) response.headers["www-authenticate"] = "Bearer";
  return response;
}

Error error_of(const net::Response& response) {
  const auto problem = json::decode<Problem>(response.body);
  if (problem && !problem->message.empty()) return {problem->kind, printable(problem->message)};
  return {ErrorKind::failed, fmt::format("what answered with HTTP status {} is not an inspan server", response.status)};
}

}  // namespace inspan::api
