// The seeds of a seeded test. INSPAN_SEEDS=N asks for so many, and INSPAN_SEED=N starts them there.
#pragma once

#include <cstdlib>
#include <string>

namespace inspan::testing {

inline int seed_setting(const char* name, int otherwise) {
  const char* wanted = std::getenv(name);
  return wanted == nullptr ? otherwise : std::stoi(wanted);
}

inline int first_seed() {
  return seed_setting("INSPAN_SEED", 1);
}

inline int last_seed(int usual_count) {
  return first_seed() + seed_setting("INSPAN_SEEDS", usual_count) - 1;
}

}  // namespace inspan::testing
