// The command `inspan doctor`, which checks that this machine has what an agent needs.
#pragma once

#include "term/flags/doctor.h"

namespace inspan::agent {

// Prints a line for each check, and returns the exit code.
Result<int> run_doctor(const flags::DoctorFlags& given);

}  // namespace inspan::agent
