// Tries on this machine what an agent would need of it.
#pragma once

#include "term/flags/doctor.h"

namespace inspan::agent {

// Prints a line for each check, and gives the exit code.
Result<int> examine(const flags::DoctorFlags& given);

}  // namespace inspan::agent
