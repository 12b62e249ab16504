// `inspan purge` deletes finished runs' logs, files and working folders.
#pragma once

#include "term/flags/command.h"

namespace inspan::cli {

flags::Command purge_command();

}  // namespace inspan::cli
