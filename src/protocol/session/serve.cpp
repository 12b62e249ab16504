#include "protocol/session/serve.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/os/process.h"
#include "protocol/session/command.h"
#include "protocol/session/pump.h"
#include "protocol/session/recording.h"
#include "protocol/session/sftp.h"
#include "protocol/session/sockets.h"
#include "protocol/session/streams.h"

namespace inspan::session {
namespace {

constexpr Duration kConnectTimeout = std::chrono::seconds(30);

// Blocks all signals and returns a signalfd for them. Every signal that is meant for the job's processes reaches this
// process too, so none may end it.
os::Fd take_signals() {
  sigset_t signals;
  sigfillset(&signals);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  return os::Fd(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

Program program_for(const Frame& request) {
  if (request.kind == Kind::sftp) return serve_sftp;
  if (request.kind == Kind::line) return program_of({shell(), "-c", request.bytes});
  return program_of(request.bytes.empty() ? std::vector{shell()} : unpack_arguments(request.bytes));
}

class Session {
 public:
  explicit Session(os::Fd socket) : recorder_(socket), pump_(std::move(socket)) {}

  void run() {
    const std::optional<Frame> request = read_request();
    if (!request) return;
    if (request->kind == Kind::tunnel)
      return serve_tunnel(pump_.release(), static_cast<std::uint16_t>(number_in(request->bytes)), signals_);
    const auto code = request->kind == Kind::port ? forward(number_in(request->bytes)) : execute(program_for(*request));
    if (code && !*code) return;
    code ? pump_.send(Kind::exit, number(**code)) : pump_.send(Kind::failure, code.error().message);
    // The caller hangs up first. Closing with its last frames unread would reset the connection and lose our own last
    // frames.
    while (pump_.connected()) step();
  }

 private:
  // The exit code to report. It is absent if the caller has gone, or if the job is stopping and there is no time to
  // report.
  using SessionResult = Result<std::optional<int>>;

  std::vector<Frame> step() {
    std::vector<Frame> frames = pump_.step(signals_.get());
    for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;) {
      job_stopping_ |= signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM;
    }
    return frames;
  }

  std::optional<Frame> read_request() {
    std::optional<Frame> request;
    while (!request && pump_.connected() && !job_stopping_) {
      for (Frame& each : step()) {
        if (each.kind == Kind::resize && terminal_) terminal_->size = number_in(each.bytes);
        if (request) continue;
        if (each.kind == Kind::exit) pump_.on_read = [this](std::string_view shown) { recorder_.record(shown); };
        if (each.kind == Kind::terminal && each.bytes.size() >= kNumberSize) {
          terminal_ = {number_in(each.bytes), each.bytes.substr(kNumberSize)};
        }
        if (each.kind <= Kind::tunnel && each.kind != Kind::terminal) request = std::move(each);
      }
    }
    return request;
  }

  SessionResult forward(std::uint32_t number) {
    const int port = static_cast<std::uint16_t>(number);
    Result<os::Fd> service = connect_to("127.0.0.1", port, kConnectTimeout);
    if (!service) {
      Result<os::Fd> other = connect_to("::1", port, kConnectTimeout);
      if (!other)
        return fail(ErrorKind::failed, "nothing answers on the job's port {} ({})", port, service.error().message);
      service = std::move(other);
    }
    pump_.read_from(Kind::output, service->get());
    pump_.write_to(Kind::input, service->get(), [fd = service->get()] { ::shutdown(fd, SHUT_WR); });
    while (pump_.has_sources() || pump_.has_sinks()) {
      if (!pump_.connected() || job_stopping_) return std::nullopt;
      step();
    }
    return 0;
  }

  SessionResult execute(const Program& program) {
    INSPAN_TRY(started, start_command(program, terminal_));
    command_ = std::move(started);
    pump_.read_from(Kind::output, command_.output.get());
    if (command_.errors) pump_.read_from(Kind::errors, command_.errors.get());
    pump_.write_to(Kind::input, command_.input.get(), [this] {
      if (terminal_) std::ignore = os::write_all(command_.input.get(), "the terminal", "\x04");
      command_.input.close();
    });

    std::optional<int> code;
    while (!code || pump_.has_sources()) {
      // A shell on a terminal ignores the signal that stops a job, and would sit out the whole grace period, so it gets
      // SIGHUP. Any other command, such as a rank that saves a checkpoint, has the same grace period as the job.
      if (!pump_.connected() || (job_stopping_ && terminal_)) {
        for (const int signal : {SIGHUP, SIGCONT}) {
          // The child may not have called setsid yet.
          if (::kill(-command_.pid, signal) != 0 && !code) ::kill(command_.pid, signal);
        }
        return std::nullopt;
      }
      for (const Frame& each : step()) {
        if (each.kind == Kind::resize && terminal_) resize(command_.output, number_in(each.bytes));
      }
      if (int status = 0; !code && ::waitpid(command_.pid, &status, WNOHANG) > 0) {
        code = os::exit_code_of(status);
        // Processes that the command left in the background keep a terminal open, but nobody expects to wait for them.
        if (terminal_) pump_.drain();
      }
    }
    return code;
  }

  os::Fd signals_ = take_signals();
  Recorder recorder_;
  Pump pump_;
  std::optional<Terminal> terminal_;
  Command command_;
  bool job_stopping_ = false;
};

}  // namespace

int serve(os::Fd socket) {
  Session(std::move(socket)).run();
  return 0;
}

}  // namespace inspan::session
