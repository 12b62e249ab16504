// The command line of `inspan doctor`, which inspan-agent carries out.
#pragma once

#include "term/flags/command.h"

namespace inspan::flags {

struct DoctorFlags {
  std::optional<std::string> server;
  std::optional<std::string> token;
};

inline Command doctor_command(DoctorFlags& flags) {
  return {.name = "doctor",
          .summary = "Check that this machine can be a node, and say what to fix",
          .examples =
              "Run it as the user who will run the agent. It exits with 1 if anything needs fixing.\n\n"
              "Example:\n  sudo inspan doctor --server https://head:3000 --token inspan_join_...",
          .options = {{"--server", &flags.server, "URL", "The server's address (default: from your login)"},
                      {"--token", &flags.token, "TOKEN",
                       "Any token from that server, used to verify its certificate; the token is not sent"}}};
}

}  // namespace inspan::flags
