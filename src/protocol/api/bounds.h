// The bounds on what an agent tells its server. The agent keeps to them as it sends, and the server applies the same
// ones as it receives, since an older agent does not know them.
//
// They go by the types of a message's fields, so a new field is bounded without a word here.
#pragma once

#include <cstddef>
#include <string>

#include "protocol/api/link.h"

namespace inspan::api {

inline constexpr std::size_t kLongestText = 8 << 10;
inline constexpr std::size_t kLongestNotices = 12 << 10;  // those of one attempt together

// Cuts texts and lists short, brings amounts within what sums can hold, and drops figures that cannot have been
// measured. No attempt is ever dropped. A GPU that cannot be booked is left out, and named among the node's problems.
void fit_to_bounds(FromAgent& message);

// Fits the message, and cuts it shorter still if it would be too large for the link.
std::string encode_within_bounds(FromAgent message);

// How many of its optional parts the message has.
int count_parts(const FromAgent& message);

// Whether it has cores, memory and an address, as everything that has been fitted does.
bool can_exist(const Hardware& hardware);

}  // namespace inspan::api
