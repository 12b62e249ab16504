// How a job and a peer's supervisor show each other that they know their run's secret, without sending it. Each
// message has a fixed size, so that nothing of the session that follows is read with it.
//
//   supervisor   its nonce
//   caller       its nonce, and its proof
//   supervisor   its proof, or a refusal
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
  int rank = 0;  // of the job that is called, so that a proof is of no use at another
  std::string supervisors_nonce;
  std::string callers_nonce;
};

std::string make_nonce();
std::string proof(Prover prover, const std::string& secret, const Challenge& challenge);
std::string refusal();

// Takes as long wherever the two differ.
bool proves(std::string_view given, std::string_view expected);

}  // namespace inspan::session
