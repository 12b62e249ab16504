// A streaming parser of HTTP/1 messages, for a proxy that passes them on without waiting for their end.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::net {

// The start line and the headers of a request or a response.
struct Head {
  struct Field {
    std::string name;  // In lower case.
    std::string value;
  };

  std::string method;  // Set only for a request, as is `target`.
  std::string target;
  int status = 0;  // Set only for a response, as is `reason`.
  std::string reason;
  bool is_http_1_0 = false;
  std::vector<Field> fields;
  std::optional<std::uint64_t> length;
  bool chunked = false;
  bool keep_alive = false;

  // Returns the value of the first header with this name, or an empty view.
  std::string_view operator[](std::string_view name) const;
};

// Parses one message incrementally. Each message needs a new reader.
class MessageReader {
 public:
  enum class Kind : std::uint8_t { request, response, response_to_head };

  static std::unique_ptr<MessageReader> make(Kind kind);
  virtual ~MessageReader() = default;

  // Parses the front of `bytes`, and removes what it has parsed. It stops at the end of the head, and at the end of the
  // message. Body bytes are appended to `body` without the chunked framing. A head past the limit fails as `too_large`.
  virtual Result<> read(std::string_view& bytes, std::string& body) = 0;

  virtual bool has_head() const = 0;
  virtual bool is_done() const = 0;
  virtual bool ends_with_connection() const = 0;

  Head head;
};

std::string_view reason_phrase(int status);

}  // namespace inspan::net
