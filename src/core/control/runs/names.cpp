#include "core/control/runs/names.h"

#include <array>
#include <string_view>

#include <fmt/core.h>

namespace inspan::control {

std::string generated_name(RunId id, int variant) {
  // The lengths of the two lists are coprime, so neighbouring runs differ in both words.
  constexpr auto kAdjectives = std::to_array<std::string_view>(
      {"able",  "bold", "brave",  "brisk", "calm",   "clever", "deft",  "eager",  "fair",  "fleet", "gentle", "hardy",
       "jolly", "keen", "lively", "merry", "nimble", "proud",  "quiet", "steady", "swift", "tough", "wise"});
  constexpr auto kAnimals = std::to_array<std::string_view>(
      {"alpaca", "bison", "camel", "crane", "donkey", "eland",  "falcon", "gecko", "heron", "husky",
       "ibex",   "kudu",  "lemur", "llama", "lynx",   "marten", "moose",  "mule",  "oryx",  "otter",
       "ox",     "pony",  "raven", "sable", "tapir",  "vole",   "wren",   "yak",   "zebra"});
  const auto seed = static_cast<std::size_t>(id.value());
  const std::string name = fmt::format("{}-{}-{}", kAdjectives.at(seed * 7 % kAdjectives.size()),
                                       kAnimals.at(seed * 11 % kAnimals.size()), id);
  return variant == 0 ? name : fmt::format("{}-{}", name, variant);
}

}  // namespace inspan::control
