// The command line of inspan-simulate, which `inspan simulate` shares.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "term/flags/command.h"

namespace inspan::flags {

struct SimulateFlags {
  std::optional<std::string> nodes;
  std::vector<std::string> catalogs;
  std::optional<std::string> fleet;
  std::optional<std::string> boot_time;
  std::string jobs;
  std::optional<std::string> projects;
  std::optional<std::string> sharing;
  std::optional<std::string> checkpoint;
  bool compare = false;
  bool fill = false;
  std::optional<std::string> placements;
  std::optional<std::string> waits;
  bool json = false;
};

Command simulate_command(SimulateFlags& flags);

}  // namespace inspan::flags
