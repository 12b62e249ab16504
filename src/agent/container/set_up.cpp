#include "agent/container/set_up.h"

#include <poll.h>
#include <unistd.h>

#include <ranges>

#include "base/text/text.h"

namespace inspan::container {
namespace {

// In these scripts, a line on stdout is a notice, and the end of stderr explains a failure.
constexpr const char* kInstallToolsScript = R"sh(
exec 3>&1 >&2
has() { command -v "$1" >/dev/null; }
missing=
for tool in bash git; do has $tool || missing="$missing $tool"; done
has uv || has curl || missing="$missing curl ca-certificates"
if [ -n "$missing" ] && [ "$(id -u)" = 0 ]; then
  if has apt-get; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
  elif has apk; then
    apk add --quiet --no-cache $missing
  fi
fi
has git || echo "the image has no git, and it could not be installed" >&3
)sh";

// pip comes from the package index if that answers, since Python's own copy takes seconds to unpack.
constexpr const char* kCreateVenvScript = R"sh(
exec 3>&1 >&2
has() { command -v "$1" >/dev/null; }
if ! has uv; then
  installer=https://astral.sh/uv/install.sh
  if has curl; then curl -fsSL $installer; else wget -qO- $installer; fi | UV_UNMANAGED_INSTALL=/inspan/bin sh
fi
has uv || echo "the image has no uv, and it could not be installed" >&3
{ has uv && uv venv --quiet --no-project --seed --python "$1" "$INSPAN_VENV_DIR"; } ||
  { has "python$1" && "python$1" -m venv --clear "$INSPAN_VENV_DIR"; }
)sh";

// Docker's own image has a script that prepares cgroups and mounts for dockerd. The socket is opened to any `user`.
constexpr const char* kStartDockerScript = R"sh(
command -v dockerd >/dev/null || { echo "the image has no dockerd" >&2; exit 1; }
mkdir -p /var/log
$(command -v dockerd-entrypoint.sh) dockerd --host=unix:///var/run/docker.sock >/var/log/dockerd.log 2>&1 &
tries=0
until docker --host=unix:///var/run/docker.sock version >/dev/null 2>&1; do
  tries=$((tries + 1))
  kill -0 $! 2>/dev/null && [ $tries -lt 600 ] || { tail -n 3 /var/log/dockerd.log >&2; exit 1; }
  sleep 0.2
done
chmod 666 /var/run/docker.sock
)sh";

// Appends one read to `kept`, of which only the end is kept. Returns whether anything was read.
bool read_tail(os::Fd& pipe, std::string& kept) {
  constexpr std::size_t kKept = 500;
  std::array<char, 16384> block{};
  const ssize_t count = pipe ? ::read(pipe.get(), block.data(), block.size()) : -1;
  if (count == 0) pipe.close();
  if (count <= 0) return false;
  kept.append(block.data(), count);
  kept.erase(0, kept.size() - std::min(kept.size(), kKept));
  return true;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  for (const auto line : std::views::split(text, '\n')) {
    if (!line.empty()) lines.push_back(printable({line.begin(), line.end()}));
  }
  return lines;
}

Result<> run_step(InitLink& link, const std::string& doing, const init::Command& command,
                  const attempt::PrepareContext& context) {
  context.progress.preparing = doing;
  context.publish();
  auto pipes = link.start(command);
  if (!pipes) return fail(ErrorKind::failed, "{} failed: {}", doing, pipes.error().detail);
  auto& [out, err] = *pipes;
  std::string notices;
  std::string complaints;
  // The reads after the step's end are limited, since a process that it leaves running may hold the pipes open and go
  // on writing.
  for (int reads_left = 16; reads_left > 0;) {
    if (context.stop_requested()) return fail(ErrorKind::failed, "stopped while {}", doing);
    link.read_reports();
    const bool ended = link.status() || link.has_ended();
    const bool had_notices = read_tail(out, notices);
    const bool had_any = read_tail(err, complaints) || had_notices;
    if (ended) reads_left = had_any ? reads_left - 1 : 0;
    std::array<pollfd, 3> watched{{{link.poll_fd(), POLLIN, 0}, {out.get(), POLLIN, 0}, {err.get(), POLLIN, 0}}};
    if (!ended) ::poll(watched.data(), watched.size(), 100);
  }
  context.progress.preparing.clear();
  std::ranges::move(lines_of(notices), std::back_inserter(context.progress.notices));
  if (link.status() == 0) return {};
  return fail(ErrorKind::failed, "{} failed: {}", doing,
              complaints.empty() ? "the image does not have what that takes" : joined(lines_of(complaints), "; "));
}

}  // namespace

void add_tool_variables(std::map<std::string, std::string>& variables) {
  const std::string environment = fmt::format("{}/venv", init::kWritableFolder);
  variables["DSTACK_VENV_DIR"] = variables["INSPAN_VENV_DIR"] = environment;
  variables.try_emplace("VIRTUAL_ENV", environment);
  variables.try_emplace("UV_PYTHON_INSTALL_DIR", fmt::format("{}/python", init::kWritableFolder));
  variables["PATH"] = fmt::format("{}/bin:{}/bin:{}", environment, init::kWritableFolder, variables["PATH"]);
}

Result<> set_up(InitLink& link, const attempt::Container& wanted, const attempt::PrepareContext& context) {
  if (wanted.is_default_image) {
    INSPAN_CHECK(run_step(link, "installing tools", {{"/bin/sh", "-c", kInstallToolsScript}, false}, context));
    const std::string version = wanted.python.value_or("3");
    const Result<> made =
        run_step(link, "setting up Python " + version, {{"/bin/sh", "-c", kCreateVenvScript, "sh", version}}, context);
    // A job that asked for Docker may well do without Python.
    if (!made && !wanted.docker) return fail(made.error());
    if (!made) context.progress.notices.push_back(made.error().message);
  }
  if (wanted.docker)
    return run_step(link, "starting Docker in the container", {{"/bin/sh", "-c", kStartDockerScript}, false}, context);
  return {};
}

}  // namespace inspan::container
