#include "agent/supervisor/files/writer_watch.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>
#include <utility>

#include "agent/attempt/proc_files.h"
#include "agent/attempt/processes.h"
#include "protocol/bundle/open_files.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

// A launcher or a script can outlive the program that saves, so earlier deaths than the job's own are remembered.
constexpr std::size_t kDeathsKept = 64;
constexpr Duration kDeathsCountFor = 2min;

// Returns whether a process of the job died at a moment that it could not choose.
bool ended_violently(const ExitStatus& ending) {
  constexpr std::array kFatalSignals{SIGKILL, SIGSEGV, SIGABRT, SIGBUS};
  return ending.kind == ExitKind::out_of_memory || ending.found_no_space ||
         ending.detail.find("signal") != std::string::npos ||
         std::ranges::count(kFatalSignals, ending.exit_code.value_or(128 + SIGKILL) - 128) > 0;
}

// A dying process closes its files before it becomes a zombie.
bool is_dead_or_dying(pid_t pid) {
  constexpr int kFlagsField = 9;
  constexpr std::uint64_t kExitingFlag = 4;  // PF_EXITING, in the kernel's sched.h.
  const std::string stat = attempt::read_proc(pid, "stat");
  return stat.empty() || (attempt::stat_field(stat, kFlagsField) & kExitingFlag) != 0;
}

// These programs end the moment that they have written their file, so that is no sign of a crash.
bool is_tool(const std::string& name) {
  constexpr std::array<std::string_view, 12> kTools{"cp",  "dd",    "cat",  "head", "mv",   "tee",
                                                    "tar", "rsync", "gzip", "zstd", "curl", "wget"};
  return std::ranges::count(kTools, name) > 0;
}

bool has_name_of_log(std::string_view path) {
  constexpr std::array kEndings{".log", ".out", ".csv", ".tsv", ".jsonl"};
  return bundle::base_name(path).starts_with("events.out.tfevents") ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

}  // namespace

void WriterWatch::look() {
  const std::clock_t used_before = std::clock();
  Sighting seen{os::now()};
  for (const auto& [path, writer] : bundle::files_being_written(processes_())) {
    if (path.starts_with("/dev/")) continue;
    const auto known = latest_.files.find(path);
    OpenFile& file = seen.files[path] =
        known != latest_.files.end() && known->second.writer == writer.pid
            ? known->second
            : OpenFile{.writer = writer.pid,
                       .since = known == latest_.files.end() ? seen.at : known->second.since,
                       .is_of_tool = is_tool(attempt::process_name(writer.pid))};
    if (seen.at - file.since >= log_age_)
      file.doubt = has_name_of_log(path) ? bundle::Doubt::none : bundle::Doubt::lingering;
    if (writer.only_appends) file.doubt = bundle::Doubt::none;
    writers_.insert(writer.pid);
  }
  note_deaths(os::now());
  latest_ = std::move(seen);
  const std::chrono::microseconds used((std::clock() - used_before) * (1'000'000 / CLOCKS_PER_SEC));
  next_look_ = os::Steady::now() + std::max<os::Steady::duration>(interval_, used * 100);
}

void WriterWatch::note_deaths(Time now) {
  Death death{{latest_.at}, now};
  if (std::erase_if(writers_, is_dead_or_dying) == 0) return;
  for (const auto& [path, file] : latest_.files) {
    if (writers_.contains(file.writer)) continue;
    death.before.files[path] = file;
    if (file.doubt != bundle::Doubt::none && !file.is_of_tool) last_writer_death_ = now;
  }
  deaths_.push_back(std::move(death));
  if (deaths_.size() > kDeathsKept) deaths_.pop_front();
}

void WriterWatch::on_stop() {
  if (at_stop_) return;
  look();
  at_stop_ = latest_;
}

void WriterWatch::on_kill() {
  if (at_kill_) return;
  look();
  at_kill_ = latest_;
}

std::vector<bundle::Suspicion> WriterWatch::suspicions(const ExitStatus& ending) const {
  std::vector<bundle::Suspicion> found;
  const auto suspect = [&](const Sighting& sighting, std::optional<Time> written_until) {
    for (const auto& [path, file] : sighting.files)
      found.push_back({.path = path,
                       .until = file.doubt == bundle::Doubt::none ? std::nullopt : written_until,
                       .doubt = file.doubt});
  };
  if (at_kill_) {
    suspect(*at_kill_, std::nullopt);
    // A file can be opened between the look and the kill.
    found.push_back({.from = at_kill_->at});
  }
  if (ending.is_clean()) return found;
  // A program that does not handle the stop signal drops its save where it stands. One that does goes on writing.
  if (at_stop_) suspect(*at_stop_, at_stop_->at + 100ms);
  const Time died_at = ending.failed_at();
  const bool was_killed_here = at_kill_ && at_kill_->at <= died_at && ending.kind != ExitKind::out_of_memory;
  const bool was_sudden = ended_violently(ending) && !was_killed_here;
  for (const Death& death : deaths_) {
    if (ending.at - death.noticed_at > kDeathsCountFor) continue;
    // Otherwise a write after the look is taken for the end of the file, since a program often exits straight after it.
    suspect(death.before, was_sudden ? death.noticed_at : death.before.at);
  }
  // A file can also be opened between the last look and the death.
  if (was_sudden) found.push_back({.from = died_at - 100ms, .until = died_at + 20ms});
  return found;
}

}  // namespace inspan::supervisor
