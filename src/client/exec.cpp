#include "client/exec.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include "base/os/process.h"
#include "base/os/system.h"
#include "client/detached_thread.h"
#include "client/follow.h"
#include "protocol/api/sessions.h"
#include "protocol/session/splice/splice.h"
#include "term/terminal.h"

namespace inspan::client {
namespace {

using namespace std::chrono_literals;

// How long to wait for the reason why a session was cut off. A session ends before its node has told the server why.
constexpr Duration kEndReportTimeout = 5s;

// A guard that puts the terminal in raw mode, in which every key, even Ctrl-C, is passed on as typed.
class RawTerminal {
 public:
  explicit RawTerminal(bool wanted) {
    if (termios modes{}; wanted && ::tcgetattr(STDIN_FILENO, &modes) == 0) {
      before_ = modes;
      ::cfmakeraw(&modes);
      ::tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
  }
  ~RawTerminal() {
    if (before_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*before_);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;

 private:
  std::optional<termios> before_;
};

// The state that the main thread shares with a session's I/O thread. The standard streams are shared with other
// programs and must stay blocking, so a separate thread works on them while the loop keeps the connection alive.
struct SessionThreadState {
  os::Fd socket;
  os::Pipe resized;
  int signal = 0;

  std::mutex mutex;
  net::Loop* to_wake = nullptr;
  std::optional<Result<std::optional<int>>> ending;
};

// Runs the session to its end. Returns nothing if the session was cut off.
Result<std::optional<SessionEnd>> run_session(Client& client, net::Link& link, session::CallOptions calling) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return os::system_failure("open", "a session");
  const auto shared = std::make_shared<SessionThreadState>();
  shared->socket = os::Fd(ends[0]);
  shared->to_wake = &client.loop();
  session::splice(client.loop(), link.open("exec"), os::Fd(ends[1]));
  INSPAN_TRY(resized, os::make_pipe());
  for (const os::Fd* end : {&resized.read, &resized.write}) ::fcntl(end->get(), F_SETFL, O_NONBLOCK);
  shared->resized = std::move(resized);

  std::signal(SIGPIPE, SIG_IGN);
  const std::vector<int> fatal{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  client.loop().on_signals(fatal, [shared](int signal) { shared->signal = signal; });
  client.catch_signals(fatal);
  client.loop().on_signals({SIGWINCH},
                           [shared](int /*unused*/) { std::ignore = ::write(shared->resized.write.get(), "", 1); });

  const RawTerminal raw(calling.terminal);
  calling.resized = shared->resized.read.get();
  start_detached_thread([shared, calling] {
    auto ending = session::call(std::move(shared->socket), calling);
    const std::scoped_lock lock(shared->mutex);
    shared->ending = std::move(ending);
    if (shared->to_wake != nullptr) shared->to_wake->post([] {});
  });
  client.loop().run_until([&] {
    const std::scoped_lock lock(shared->mutex);
    return shared->ending || (shared->signal != 0 && client.take_signal());
  });
  const std::scoped_lock lock(shared->mutex);
  shared->to_wake = nullptr;
  if (!shared->ending) return SessionEnd{128 + shared->signal, true};
  return shared->ending->map(
      [](std::optional<int> code) { return code ? std::optional(SessionEnd{*code}) : std::nullopt; });
}

std::string name_of_job(const api::RunView& run, int job) {
  return run.jobs.size() == 1 ? run.name : fmt::format("job {} of {}", job, run.name);
}

// Says what has happened to the attempt that was running in `before`. It polls for up to `retry_timeout`, and returns
// nothing if the attempt still runs or the server cannot say.
std::optional<std::string> why_job_ended(Client& client, const api::RunView& before, int job, Duration retry_timeout) {
  const std::string name = name_of_job(before, job);
  for (const auto deadline = os::Steady::now() + retry_timeout;; client.sleep(100ms)) {
    const auto run =
        client.call(api::kShowRun, {.run = to_text(before.id)}, {}, {.retry_timeout = 0s, .interruptible = true});
    if (!run && (run.error().kind == ErrorKind::unauthorized || run.error().kind == ErrorKind::forbidden))
      return run.error().message;
    if (!run) return std::nullopt;
    if (job >= std::ssize(run->jobs)) return name + " has ended, and the run goes on with fewer nodes";
    const api::JobView& view = run->jobs[job];
    if (view.status == Status::unknown) return view.reason.value_or("its node is silent");
    if (view.status == Status::terminating) return name + " is being stopped";
    if (view.attempts != before.jobs[job].attempts) return name + " has ended, and is being retried";
    if (view.status != Status::running) return name + " has ended" + (view.reason ? " (" + *view.reason + ")" : "");
    if (os::Steady::now() >= deadline) return std::nullopt;
  }
}

}  // namespace

Result<api::RunView> wait_until_started(Client& client, api::RunView run, int job) {
  for (bool has_reported = false;;) {
    INSPAN_CHECK(require_live_job(run, job));
    const api::JobView& view = run.jobs[job];
    const std::string name = name_of_job(run, job);
    if (view.status == Status::running || (view.status == Status::terminating && view.started_at)) return run;
    if (view.status == Status::unknown) {
      return fail(ErrorKind::unavailable, "{} cannot be reached: {}", name, view.reason.value_or("its node is silent"));
    }
    if (is_final(view.status) && run.status == Status::running) return fail(ErrorKind::conflict, "{} has ended", name);
    const bool takes_a_while = (run.status == Status::pending && run.reason) || view.status == Status::pulling;
    if (takes_a_while && !std::exchange(has_reported, true)) {
      term::note(fmt::format("waiting for {} to start: {}", name, run.reason.value_or("its image is being pulled")));
    }
    INSPAN_TRY(changed, wait_for_change(client, run));
    run = std::move(changed);
  }
}

Result<> require_live_job(const api::RunView& run, int job) {
  if (is_final(run.status)) {
    return fail(ErrorKind::conflict, "{0} is over ({1}{2}); `inspan logs {0}` has its output", run.name,
                name_of(run.status), run.reason ? ": " + *run.reason : "");
  }
  if (run.elements)
    return fail(ErrorKind::conflict, "{0} has no job of its own; `inspan ps --of {0}` lists its {1}", run.name,
                run.service ? "replicas" : "elements");
  return require_job(run, job);
}

Result<SessionEnd> exec_in(Client& client, api::RunView run, int job, const session::CallOptions& calling) {
  const Result<api::RunView> started = wait_until_started(client, std::move(run), job);
  if (client.take_signal()) return SessionEnd{128 + SIGINT, true};
  if (!started) return fail(started.error());
  INSPAN_TRY(connection, client.upgrade(api::kSessions, {.run = to_text(started->id), .job = job}));
  const auto link = net::Link::start(client.loop(), std::move(connection), net::Link::Role::opens_channels);
  const auto lost = std::make_shared<std::optional<std::string>>();
  link->on_closed = [lost](const std::string& reason) { *lost = reason; };
  const Result<std::optional<SessionEnd>> ended = run_session(client, *link, calling);
  link->close("the session is over");
  if (!ended) return fail(ended.error());

  if (const std::optional<SessionEnd>& end = *ended) {
    // The signals that end a job reach its sessions' commands too.
    const int signal = end->code - 128;
    if (!end->hung_up && (signal == SIGINT || signal == SIGTERM || signal == SIGKILL)) {
      if (const auto cause = why_job_ended(client, *started, job, 0s))
        term::note("the session ended because " + *cause);
    }
    return *end;
  }
  if (*lost) {
    return fail(ErrorKind::unavailable, "the session ended because the server was lost ({}){}", **lost,
                calling.recorded ? "" : "; the job keeps running");
  }
  return fail(ErrorKind::unavailable, "the session ended because {}",
              why_job_ended(client, *started, job, kEndReportTimeout)
                  .value_or("the job is ending, or its node's connection broke"));
}

}  // namespace inspan::client
