// The short names that users ask for GPUs by.
#pragma once

#include <string>
#include <string_view>

namespace inspan::gpus {

// "NVIDIA A100-SXM4-40GB" is A100 and "NVIDIA RTX 6000 Ada Generation" is RTX6000Ada. It goes by rules and not by a
// list of models, so that a card newer than this program gets a sensible name.
std::string compact_name(std::string_view product);

}  // namespace inspan::gpus
