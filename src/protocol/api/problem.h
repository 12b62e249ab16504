// Converts errors to HTTP responses, and back.
#pragma once

#include <string>

#include "base/net/http.h"
#include "base/types/describe.h"
#include "base/types/result.h"

namespace inspan {
INSPAN_VALUES(ErrorKind, invalid, too_large, unauthorized, forbidden, not_found, conflict, unfit, would_rent, no_space,
              unavailable, damaged, failed)
}

namespace inspan::api {

// The body of every answer that is not a success.
struct Problem {
  ErrorKind kind = ErrorKind::failed;
  std::string message;
};
INSPAN_FIELDS(Problem, kind, message)

net::Response response_of(const Error& error);
Error error_of(const net::Response& response);

}  // namespace inspan::api
