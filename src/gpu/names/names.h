// The short names by which users ask for GPUs.
#pragma once

#include <string>
#include <string_view>

namespace inspan::gpus {

// Returns the short name of a product: "NVIDIA A100-SXM4-40GB" is A100, and "NVIDIA RTX 6000 Ada Generation" is
// RTX6000Ada. It follows rules and has no list of models, so that a card newer than this program gets a sensible name.
std::string compact_name(std::string_view product);

}  // namespace inspan::gpus
