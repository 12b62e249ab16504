#include "server/agents/local_agent.h"

#include <unistd.h>

#include <csignal>

#include "base/os/log.h"
#include "base/os/process.h"
#include "base/os/system.h"

namespace inspan::server {

LocalAgent::LocalAgent(net::Loop& loop, std::vector<std::string> arguments, std::function<void(const Error&)> refused)
    : loop_(loop), argv_(std::move(arguments)), refused_(std::move(refused)), restart_(loop) {
  argv_.insert(argv_.begin(), {os::sibling_program("inspan-agent"), "--parent", std::to_string(::getpid())});
  start();
}

LocalAgent::~LocalAgent() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGTERM);
  os::wait_for(pid_);
}

void LocalAgent::start() {
  auto process =
      os::spawn({.argv = argv_, .descriptors = {-1, -1, 2}, .own_session = true}).and_then([this](pid_t pid) {
        return os::watch_process(pid_ = pid);
      });
  if (!process) return refused_(process.error());
  process_ = std::move(*process);
  watch_.emplace(loop_, process_.get()).when_readable([this] { on_exit(); });
}

void LocalAgent::on_exit() {
  watch_.reset();
  const int code = os::wait_for(std::exchange(pid_, 0));
  const bool gave_up = code > 0 && code < 128;
  if (gave_up)
    refused_({ErrorKind::failed, "this machine's agent cannot start; its own message is in the server's log"});
  log::warn("this machine's agent ended with code {}; starting it again", code);
  restart_.set(gave_up ? std::chrono::seconds(5) : Duration(100), [this] { start(); });
}

}  // namespace inspan::server
