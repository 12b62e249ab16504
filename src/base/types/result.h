// Expected failures as values, and the check for broken invariants.
#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <utility>

#include <fmt/core.h>
#include <tl/expected.hpp>

namespace inspan {

// Decides the HTTP status, the exit code, and whether trying again can help.
enum class ErrorKind : std::uint8_t {
  invalid,       // a bad flag, file or request
  too_large,     // past a stated limit of size
  unauthorized,  // no token, or a wrong one
  forbidden,     // the token is good, but its holder may not do this
  not_found,
  conflict,     // at odds with what exists, such as a name in use
  unfit,        // no node could ever hold the run; on a node, that this one does not suit the job
  would_rent,   // the run may rent a machine, and the caller wanted to be asked first
  no_space,     // a disk is full; trying again can help
  unavailable,  // the other side cannot answer now; trying again can help
  damaged,      // stored data cannot be trusted
  failed,       // anything else
};

struct Error {
  ErrorKind kind = ErrorKind::failed;
  std::string message;  // one sentence for a person, with no capital and no full stop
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

// Aborts, in every build, when our own bookkeeping is wrong. Never for input.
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
