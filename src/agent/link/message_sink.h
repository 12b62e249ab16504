// The sending side of the agent's connection to its server.
#pragma once

#include <string_view>

#include "protocol/api/link.h"

namespace inspan::agent {

// What the senders of logs, samples and lease requests need of the ServerLink. Tests put a recorder in its place.
class MessageSink {
 public:
  virtual ~MessageSink() = default;

  virtual bool connected() const = 0;

  // Sends a message and the bytes that follow it, or drops both while there is no connection.
  virtual void send(const char* channel, api::FromAgent message, std::string_view bytes = {}) = 0;
};

}  // namespace inspan::agent
