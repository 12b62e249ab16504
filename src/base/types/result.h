// Result<T>, which returns expected failures as values, and the check for broken invariants.
#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <utility>

#include <fmt/core.h>
#include <tl/expected.hpp>

namespace inspan {

// The class of an error. It decides the HTTP status, the exit code, and whether trying again can help.
enum class ErrorKind : std::uint8_t {
  invalid,       // A flag, a file or a request is bad.
  too_large,     // The input is past a stated limit of size.
  unauthorized,  // There is no token, or a wrong one.
  forbidden,     // The token is good, but its holder may not do this.
  not_found,
  conflict,     // The request is at odds with what exists, such as a name in use.
  unfit,        // No node could ever hold the run. On a node, it means that this node does not suit the job.
  would_rent,   // The run may rent a machine, and the caller wanted to be asked first.
  no_space,     // A disk is full. Trying again can help.
  unavailable,  // The other side cannot answer now. Trying again can help.
  damaged,      // Stored data cannot be trusted.
  failed,       // Any other failure.
};

struct Error {
  ErrorKind kind = ErrorKind::failed;
  std::string message;  // One sentence for a person, with no capital and no full stop.
};

template <class T = void>
using Result = tl::expected<T, Error>;

template <class... Args>
tl::unexpected<Error> fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Error{kind, fmt::format(format, std::forward<Args>(args)...)});
}

inline tl::unexpected<Error> fail(Error error) {
  return tl::unexpected(std::move(error));
}

// Aborts, in every build, if a condition on our own state does not hold. Never use it to check input.
void invariant(bool holds, const char* what, std::source_location where = std::source_location::current());

}  // namespace inspan

// Returns the error of a Result<> from the enclosing function.
#define INSPAN_CHECK(expression)                                                                                   \
  do {                                                                                                             \
    if (const auto& inspan_checked = (expression); !inspan_checked) return ::inspan::fail(inspan_checked.error()); \
  } while (false)

// Declares `name` as the value of a Result<T>, or returns its error from the enclosing function.
#define INSPAN_TRY(name, expression)                                \
  auto name##_result = (expression);                                \
  if (!name##_result) return ::inspan::fail(name##_result.error()); \
  [[maybe_unused]] auto& name = *name##_result
