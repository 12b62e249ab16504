// The words for a rank and for the end of a process, as reasons and logs have them.
#pragma once

#include <sys/wait.h>

#include <cstring>
#include <string>

#include <fmt/core.h>

#include "agent/attempt/process_table.h"

namespace inspan::supervisor {

inline std::string rank_label(const attempt::RankId& rank) {
  return rank.global ? fmt::format("rank {}", *rank.global) : fmt::format("local rank {}", rank.local);
}

inline std::string exit_text(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with code {}", WEXITSTATUS(wait_status));
  return fmt::format("killed by signal {} ({})", WTERMSIG(wait_status), ::strsignal(WTERMSIG(wait_status)));
}

}  // namespace inspan::supervisor
