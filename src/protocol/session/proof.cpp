#include "protocol/session/proof.h"

#include <nettle/memops.h>

#include <fmt/core.h>

#include "base/os/digest.h"
#include "base/os/system.h"

namespace inspan::session {

std::string make_nonce() {
  return os::random_hex(kNonceSize / 2);
}

std::string proof(Prover prover, const std::string& secret, const Challenge& challenge) {
  return os::hmac_hex(secret, fmt::format("{} {} {} {}", prover == Prover::caller ? "caller" : "supervisor",
                                          challenge.rank, challenge.supervisors_nonce, challenge.callers_nonce));
}

std::string refusal() {
  return fmt::format("{:{}}", "refused", kProofSize);
}

bool constant_time_equals(std::string_view given, std::string_view expected) {
  return given.size() == expected.size() && memeql_sec(given.data(), expected.data(), given.size()) != 0;
}

}  // namespace inspan::session
