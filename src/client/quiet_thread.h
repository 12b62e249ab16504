// Work that goes on beside the main thread.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace inspan::cli {

// Signals go to other threads. Nothing waits for it, since it may be stuck on a reader or a server when the program
// should end; so it must own all that it uses.
inline void start_quiet_thread(std::function<void()> work) {
  std::thread([work = std::move(work)] {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGPIPE}) sigaddset(&signals, signal);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    work();
  }).detach();
}

}  // namespace inspan::cli
