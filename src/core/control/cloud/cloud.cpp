#include "core/control/cloud/cloud.h"

#include <algorithm>

#include "base/text/text.h"

namespace inspan::control {

Cause Cause::of(const Answer& answer) {
  const auto our_words = [&]() -> std::string {
    switch (answer.kind) {
      case Answer::Kind::done:
        return "";
      case Answer::Kind::unavailable:
        for (const char* known : {"no capacity", "the quota is used up"}) {
          if (answer.message.starts_with(known)) return known;
        }
        return "the backend refused that offer";
      case Answer::Kind::denied:
        return "the backend denied the request";
      case Answer::Kind::busy:
        return "the backend is busy or out of reach";
      case Answer::Kind::unknown:
        return "the call to the backend failed";
    }
    return "";
  };
  return {our_words(), answer.message};
}

// A backend starts such a message with inspan's words, and puts a colon before the cloud's.
Cause Cause::of(const Sighting& seen) {
  return {printable(seen.message.substr(0, seen.message.find(": "))), printable(seen.message)};
}

void Calls::wait(Time now) {
  next = now + std::chrono::seconds(std::min(1 << std::min(failures++, 6), 60));
}

bool Cloud::awaits_peers(const std::string& node) const {
  const RentalState* rental = rental_of(node);
  return rental != nullptr && rental->awaits_peers;
}

RentalState* Cloud::rental_of(const std::string& node) {
  const auto id = by_node.find(node);
  return id == by_node.end() ? nullptr : &rentals.at(id->second);
}

const RentalState* Cloud::rental_of(const std::string& node) const {
  const auto id = by_node.find(node);
  return id == by_node.end() ? nullptr : &rentals.at(id->second);
}

}  // namespace inspan::control
