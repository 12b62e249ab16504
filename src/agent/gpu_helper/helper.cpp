#include "agent/gpu_helper/helper.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "base/json/codec.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/session/sockets.h"

namespace inspan::gpu_helper {

Environment helper_environment() {
  Environment environment = os::environment();
  std::vector<std::string> folders;
  if (const auto given = os::variable("LD_LIBRARY_PATH")) boost::split(folders, *given, boost::is_any_of(":"));
  for (std::string& folder : folders) folder = os::absolute(folder.empty() ? "." : folder);
  folders.insert(folders.end(), {"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"});
  environment["LD_LIBRARY_PATH"] = joined(folders, ":");
  return environment;
}

Helper::Helper(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment,
               Handlers handlers)
    : handlers_(std::move(handlers)), failed_(loop) {
  if (const Result<> started = start(loop, arguments, environment); !started) {
    start_failure_ = started.error().message;
    failed_.set(Duration(), [this] { report_exit(); });
  }
}

Result<> Helper::start(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return os::system_failure("create", "a socket");
  socket_ = os::Fd(ends[0]);
  const os::Fd theirs(ends[1]);
  // This path leads to the very program that is running, also after an upgrade has replaced its file.
  std::vector<std::string> argv{"/proc/self/exe", kCommand};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  INSPAN_TRY(pid, os::spawn({argv, environment, {-1, -1, STDERR_FILENO, theirs.get()}, /*own_session=*/true}));
  pid_ = pid;
  watch_.emplace(loop, socket_.get()).when_readable([this] { read(); });
  return {};
}

void Helper::send(const Request& request) const {
  const std::string line = json::encode(request) + "\n";
  ::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Helper::kill() {
  if (std::exchange(is_killed_, true) || pid_ == 0) return;
  // The process id cannot have been reused while the helper still has its end of the socket open. The signal goes to
  // its process group, which holds the programs that it has started.
  if (!session::ready_within(socket_, POLLRDHUP, Duration())) ::kill(-pid_, SIGKILL);
}

void Helper::read() {
  std::array<char, 65536> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init): it is only read into
  const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (count <= 0 && !session::would_block(count)) return report_exit();
  watch_->when_readable([this] { read(); });
  unread_.append(bytes.data(), std::max<ssize_t>(count, 0));
  for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
    Result<Message> message = json::decode<Message>(std::string_view(unread_).substr(0, end));
    if (message && !is_killed_) handlers_.on_message(*message);
  }
}

void Helper::report_exit() {
  const net::Callback on_exit = std::move(handlers_.on_exit);
  on_exit();
}

TimedHelper::TimedHelper(net::Loop& loop, const std::vector<std::string>& arguments, const Environment& environment,
                         Duration timeout, std::function<void(const HelperResult&)> on_outcome)
    : on_outcome_(std::move(on_outcome)),
      timeout_(loop),
      helper_(loop, arguments, environment,
              {[this](Message& message) { outcome_ = std::move(message.outcome); },
               [this] {
                 has_exited_ = true;
                 if (!helper_.start_failure().empty()) return finish({HelperStatus::skipped, helper_.start_failure()});
                 finish(outcome_.value_or(HelperResult{HelperStatus::failed, "the process crashed"}));
               }}) {
  timeout_.set(timeout, [this, timeout] {
    helper_.kill();
    finish({HelperStatus::failed, "it did not finish within " + to_text(timeout)});
  });
}

void TimedHelper::cancel() {
  on_outcome_ = nullptr;
  helper_.kill();
}

// The handler may destroy this object.
void TimedHelper::finish(const HelperResult& outcome) {
  timeout_.cancel();
  if (const auto on_outcome = std::exchange(on_outcome_, nullptr)) on_outcome(outcome);
}

}  // namespace inspan::gpu_helper
