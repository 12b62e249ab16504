// Mutual challenge-response authentication with HMAC. A job and a peer job's supervisor show each other that they know
// their run's secret, without sending it. Each message has a fixed size, so that no byte of the session that follows is
// read with it.
//
//   1. The supervisor sends its nonce.
//   2. The caller sends its nonce and its proof.
//   3. The supervisor sends its proof, or a refusal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace inspan::session {

inline constexpr std::size_t kNonceSize = 32;
inline constexpr std::size_t kProofSize = 64;

enum class Prover : std::uint8_t { caller, supervisor };

struct Challenge {
  int rank = 0;  // The rank of the job that is called, so that a proof cannot be replayed to another job.
  std::string supervisors_nonce;
  std::string callers_nonce;
};

std::string make_nonce();
std::string proof(Prover prover, const std::string& secret, const Challenge& challenge);
std::string refusal();

// Compares two proofs in a time that does not depend on where they differ.
bool constant_time_equals(std::string_view given, std::string_view expected);

}  // namespace inspan::session
