// Reads HTTP/1 messages piece by piece, for whoever passes them on without waiting for their end.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::net {

struct Head {
  struct Field {
    std::string name;  // in lower case
    std::string value;
  };

  std::string method;  // of a request
  std::string target;
  int status = 0;  // of a response
  std::string reason;
  bool is_old = false;  // HTTP/1.0
  std::vector<Field> fields;
  std::optional<std::uint64_t> length;
  bool chunked = false;
  bool keep_alive = false;

  // The first with that name, or else nothing.
  std::string_view operator[](std::string_view name) const;
};

// One message.
class MessageReader {
 public:
  enum class Kind : std::uint8_t { request, response, response_to_head };

  static std::unique_ptr<MessageReader> make(Kind kind);
  virtual ~MessageReader() = default;

  // Drops from `bytes` what it has read. It stops at the end of the head, and at the end of the message. What it reads
  // of the body is added to `body`, without the chunks' framing. A head past the limit is `too_large`.
  virtual Result<> read(std::string_view& bytes, std::string& body) = 0;

  virtual bool has_head() const = 0;
  virtual bool is_done() const = 0;
  virtual bool ends_with_connection() const = 0;

  Head head;
};

std::string_view reason_for(int status);

}  // namespace inspan::net
