#include "agent/supervisor/dead_mans_switch.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <utility>

namespace inspan::supervisor {
namespace {

// Each process group takes two descriptors, and torchrun makes one group for each GPU.
constexpr std::size_t kMaxProcessGroups = 128;

// Both ends are armed, since the kernel may close either first.
void arm(const os::Pipe& pipe, pid_t group) {
  for (const int end : {pipe.read.get(), pipe.write.get()}) {
    ::fcntl(end, F_SETOWN, -group);
    ::fcntl(end, F_SETSIG, SIGKILL);
    ::fcntl(end, F_SETFL, O_ASYNC);
  }
}

void disarm(const os::Pipe& pipe) {
  for (const int end : {pipe.read.get(), pipe.write.get()}) ::fcntl(end, F_SETFL, 0);
}

}  // namespace

void DeadMansSwitch::set_targets(const std::vector<pid_t>& processes) {
  std::set<pid_t> groups;
  for (const pid_t pid : processes) {
    // A child that has only just been forked is still in the supervisor's group.
    if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp()) groups.insert(group);
  }
  std::erase_if(pipes_, [&](const auto& each) {
    const bool is_gone = !groups.contains(each.first);
    if (is_gone) disarm(each.second);
    return is_gone;
  });
  for (const pid_t group : groups) {
    if (pipes_.size() == kMaxProcessGroups || pipes_.contains(group)) continue;
    if (Result<os::Pipe> pipe = os::make_pipe()) arm(pipes_[group] = std::move(*pipe), group);
  }
}

}  // namespace inspan::supervisor
