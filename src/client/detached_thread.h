// Starts a background thread that the program does not wait for.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace inspan::client {

// Runs `work` on a detached thread that blocks signals, so that they go to other threads. Nothing joins the thread,
// since it may be stuck on a reader or a server when the program should end. So `work` must own all that it uses.
inline void start_detached_thread(std::function<void()> work) {
  std::thread([work = std::move(work)] {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGPIPE}) sigaddset(&signals, signal);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    work();
  }).detach();
}

}  // namespace inspan::client
