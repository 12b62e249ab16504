#include "agent/supervisor/writer_watch.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "protocol/bundle/open_files.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

// A launcher can outlive its rank by several seconds, so the sighting from before that rank's death must still be here.
constexpr std::size_t kSightingsKept = 10;

// Returns whether a process of the job died at a moment that it could not choose.
bool ended_violently(const ExitStatus& ending) {
  constexpr std::array kFatalSignals{SIGKILL, SIGSEGV, SIGABRT, SIGBUS};
  return ending.kind == ExitKind::out_of_memory || ending.found_no_space ||
         ending.detail.find("signal") != std::string::npos ||
         std::ranges::count(kFatalSignals, ending.exit_code.value_or(128 + SIGKILL) - 128) > 0;
}

}  // namespace

WriterWatch::Sighting WriterWatch::sight(const std::vector<pid_t>& processes) const {
  Sighting sighting{os::now()};
  for (const auto& [path, writing] : bundle::files_being_written(processes)) {
    if (writing == bundle::Writing::appends) continue;
    const bool was_open = !recent_.empty() && recent_.back().open_since.contains(path);
    sighting.open_since[path] = was_open ? recent_.back().open_since.at(path) : sighting.at;
  }
  return sighting;
}

void WriterWatch::look(const std::vector<pid_t>& processes) {
  const auto began = os::Steady::now();
  recent_.push_back(sight(processes));
  if (recent_.size() > kSightingsKept) recent_.pop_front();
  next_look_ = began + std::max<os::Steady::duration>(900ms, (os::Steady::now() - began) * 100);
}

void WriterWatch::on_stop(const std::vector<pid_t>& processes) {
  if (!at_stop_) at_stop_ = sight(processes);
}

void WriterWatch::on_kill(const std::vector<pid_t>& processes) {
  if (!at_kill_) at_kill_ = sight(processes);
}

void WriterWatch::suspect(const Sighting& sighting, std::optional<Time> written_until,
                          std::vector<bundle::Suspicion>& suspicions) const {
  for (const auto& [path, since] : sighting.open_since)
    suspicions.push_back({.path = path, .until = written_until, .is_log = sighting.at - since >= log_age_});
}

std::vector<bundle::Suspicion> WriterWatch::suspicions(const ExitStatus& ending) const {
  std::vector<bundle::Suspicion> found;
  if (at_kill_) {
    suspect(*at_kill_, std::nullopt, found);
    // A file can be opened between the look and the kill.
    found.push_back({.from = at_kill_->at});
  }
  if (ending.exit_code == 0 || ending.exit_code == kUnfinishedExitCode) return found;
  // A program that does not handle the stop signal drops its save where it stands. One that does goes on writing.
  if (at_stop_) suspect(*at_stop_, at_stop_->at + 100ms, found);
  const Time died_at = ending.failed_at();
  const auto last =
      std::ranges::find_if(recent_.rbegin(), recent_.rend(), [&](const Sighting& each) { return each.at <= died_at; });
  // Where the supervisor did the killing, it has just seen exactly what was open.
  const bool was_sudden =
      ended_violently(ending) && (!at_kill_ || at_kill_->at > died_at || ending.kind == ExitKind::out_of_memory);
  if (last != recent_.rend() && died_at - last->at < 5s) suspect(*last, was_sudden ? died_at + 50ms : last->at, found);
  if (was_sudden) found.push_back({.from = died_at - 100ms, .until = died_at + 20ms});
  return found;
}

}  // namespace inspan::supervisor
