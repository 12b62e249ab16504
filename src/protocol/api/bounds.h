// The bounds on the values in an agent's messages. The agent clamps each message as it sends it. The server clamps it
// again on receipt, since an older agent does not know the bounds.
//
// The bounds are chosen by the type of each field, so a new field is bounded without any change here.
#pragma once

#include <cstddef>
#include <string>

#include "protocol/api/link.h"

namespace inspan::api {

inline constexpr std::size_t kMaxTextLength = 8 << 10;
inline constexpr std::size_t kMaxNoticesLength = 12 << 10;  // The total length of one attempt's notices.

// Truncates texts and lists, clamps amounts so that their sums cannot overflow, and drops figures that cannot have been
// measured. No attempt is ever dropped. A GPU that cannot be scheduled is left out, and named among the node's
// problems.
void clamp_to_bounds(FromAgent& message);

// Clamps and encodes the message, and truncates it further if it would be too large for the link.
std::string encode_within_bounds(FromAgent message);

// Returns how many of the message's optional fields are set.
int count_parts(const FromAgent& message);

// Returns whether the hardware has cores, memory and an IP address, which is always true after clamping.
bool is_valid_hardware(const Hardware& hardware);

}  // namespace inspan::api
