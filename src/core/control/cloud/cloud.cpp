#include "core/control/cloud/cloud.h"

#include <algorithm>

#include "base/text/text.h"

namespace inspan::control {

BackendFailure BackendFailure::of(const BackendAnswer& answer) {
  const auto our_words = [&]() -> std::string {
    switch (answer.kind) {
      case BackendAnswer::Kind::done:
        return "";
      case BackendAnswer::Kind::unavailable:
        for (const char* known : {"no capacity", "the quota is used up"}) {
          if (answer.message.starts_with(known)) return known;
        }
        return "the backend refused that offer";
      case BackendAnswer::Kind::denied:
        return "the backend denied the request";
      case BackendAnswer::Kind::busy:
        return "the backend is busy or out of reach";
      case BackendAnswer::Kind::unknown:
        return "the call to the backend failed";
    }
    return "";
  };
  return {our_words(), answer.message};
}

// A backend starts such a message with inspan's words, and puts a colon before the cloud's.
BackendFailure BackendFailure::of(const ListedInstance& seen) {
  return {printable(seen.message.substr(0, seen.message.find(": "))), printable(seen.message)};
}

void CallState::wait(Time now) {
  next = now + std::chrono::seconds(std::min(1 << std::min(failures++, 6), 60));
}

bool Cloud::awaits_peers(const std::string& node) const {
  const InstanceState* instance = instance_of(node);
  return instance != nullptr && instance->awaits_peers;
}

InstanceState* Cloud::instance_of(const std::string& node) {
  const auto id = by_node.find(node);
  return id == by_node.end() ? nullptr : &instances.at(id->second);
}

const InstanceState* Cloud::instance_of(const std::string& node) const {
  const auto id = by_node.find(node);
  return id == by_node.end() ? nullptr : &instances.at(id->second);
}

}  // namespace inspan::control
