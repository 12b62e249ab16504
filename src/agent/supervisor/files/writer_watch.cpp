#include "agent/supervisor/files/writer_watch.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iterator>
#include <string_view>

#include "agent/attempt/proc_files.h"
#include "agent/attempt/processes.h"
#include "agent/supervisor/exit_text.h"
#include "agent/supervisor/files/file_helper.h"
#include "base/os/process.h"
#include "protocol/bundle/snapshots/file_formats.h"
#include "protocol/bundle/snapshots/open_files.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxWatchedWriters = 128;
// A launcher or a script can outlive the program that saves, so earlier deaths than the job's own are remembered.
constexpr std::size_t kDeathsKept = 64;
constexpr std::size_t kFilesKept = 1024;
constexpr Duration kUnjudgedDeathsCountFor = 2min;

// No handler makes an orderly end of these.
bool is_fatal_signal(int signal) {
  constexpr std::array kFatalSignals{SIGKILL, SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE};
  return std::ranges::count(kFatalSignals, signal) > 0;
}

// Returns whether a process of the job died at a moment that it could not choose.
bool ended_violently(const ExitStatus& ending) {
  return ending.kind == ExitKind::out_of_memory || ending.found_no_space ||
         is_fatal_signal(ending.exit_code.value_or(128 + SIGKILL) - 128);
}

bool is_tool(const std::string& name) {
  constexpr std::array<std::string_view, 12> kTools{"cp",  "dd",    "cat",  "head", "mv",   "tee",
                                                    "tar", "rsync", "gzip", "zstd", "curl", "wget"};
  // A process has no name if it was gone straight after it was seen.
  return name.empty() || std::ranges::count(kTools, name) > 0;
}

// This is asked only of a file that is open for appending.
bool may_be_log(std::string_view path) {
  return bundle::has_name_of_log(path) || bundle::base_name(path).find("log") != std::string_view::npos ||
         path.ends_with(".txt") || path.ends_with(".err");
}

void keep_latest(auto& items, std::size_t most) {
  if (items.size() > most) items.erase(items.begin(), items.end() - static_cast<std::ptrdiff_t>(most));
}

}  // namespace

void WriterWatch::look() {
  const std::clock_t used_before = std::clock();
  Sighting seen{os::now()};
  for (const auto& [path, open] : bundle::files_being_written(processes_())) {
    if (path.starts_with("/dev/") || (!writers_.contains(open.pid) && is_snapshot_process(open.pid))) continue;
    const auto known = latest_.files.find(path);
    const bool is_new = known == latest_.files.end();
    const bool is_at_rest = !is_new && open.position - known->second.position < bundle::kGrowthOfSave &&
                            open.position >= known->second.position;
    OpenFile& file = seen.files[path] = is_at_rest ? known->second : OpenFile{0, seen.at, open.position};
    file.writer = open.pid;
    file.inode = static_cast<std::int64_t>(open.inode);
    if (seen.at - file.since >= log_age_)
      file.doubt = bundle::has_name_of_log(path) ? bundle::Doubt::none : bundle::Doubt::lingering;
    if (open.only_appends) file.doubt = may_be_log(path) ? bundle::Doubt::none : bundle::Doubt::lingering;
    if (file.doubt != bundle::Doubt::none) {
      logs_.erase(path);
      if (is_new || !writers_.contains(open.pid)) watch_writer(open.pid);
    } else if (logs_.size() < kFilesKept) {
      logs_.insert(path);
    }
  }
  note_deaths(os::now());
  latest_ = std::move(seen);
  const std::chrono::microseconds used((std::clock() - used_before) * (1'000'000 / CLOCKS_PER_SEC));
  next_look_ = os::Steady::now() + std::max<os::Steady::duration>(interval_, used * 100);
}

void WriterWatch::watch_writer(pid_t pid) {
  if (!writers_.contains(pid)) {
    if (writers_.size() == kMaxWatchedWriters) return;
    writers_.emplace(pid, Writer{ExitWatch(pid), attempt::process_name(pid)});
  }
  writers_.at(pid).caught = attempt::field_of(attempt::read_proc(pid, "status"), "SigCgt", 16);
}

void WriterWatch::note_deaths(Time now) {
  for (auto each = writers_.begin(); each != writers_.end();) {
    if (!each->second.exit.is_dead_or_dying()) {
      ++each;
      continue;
    }
    Death death{.before = {latest_.at}, .noticed_at = now, .is_of_tool = is_tool(each->second.name)};
    for (const auto& [path, file] : latest_.files) {
      if (file.writer == each->first) death.before.files[path] = file;
    }
    death.writer = std::move(each->second);
    unjudged_.push_back(std::move(death));
    each = writers_.erase(each);
  }
  for (auto death = unjudged_.begin(); death != unjudged_.end();)
    death = judge(*death) ? unjudged_.erase(death) : std::next(death);
  keep_latest(unjudged_, kDeathsKept);
  keep_latest(cuts_, kDeathsKept);
  keep_latest(torn_, kFilesKept);
}

// Returns whether the writer's status has settled what its death means.
bool WriterWatch::judge(Death& death) {
  if (!death.writer) return false;
  const std::optional<int> status = death.writer->exit.wait_status();
  if (!status) {
    if (os::now() - death.noticed_at > 1min) death.writer.reset();
    return false;
  }
  if (ExitStatus{.exit_code = os::exit_code_of(*status)}.is_clean()) return true;
  const int signal = WIFSIGNALED(*status) ? WTERMSIG(*status) : 0;
  const bool was_sudden = signal != 0 && (is_fatal_signal(signal) || (death.writer->caught >> (signal - 1) & 1) == 0);
  // A program that ends by itself may have finished its file since the look. A tool has nothing else to fail at.
  suspect(death.before, was_sudden || death.is_of_tool ? death.noticed_at : death.before.at, torn_);
  if (was_sudden) cuts_.push_back(death.noticed_at);
  if (was_sudden || !death.before.files.empty()) last_bad_death_ = os::now();
  if (is_fatal_signal(signal) && !at_stop_ && !at_kill_)
    killing_ = fmt::format("{} was {}", death.writer->name, exit_text(*status));
  return true;
}

Time WriterWatch::last_unexplained_death() const {
  Time last;
  const auto is_doubted = [](const auto& file) { return file.second.doubt != bundle::Doubt::none; };
  for (const Death& death : unjudged_) {
    if (!death.is_of_tool && std::ranges::any_of(death.before.files, is_doubted)) last = death.noticed_at;
  }
  return last;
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

void WriterWatch::suspect(const Sighting& sighting, std::optional<Time> written_until,
                          std::vector<bundle::Suspicion>& suspicions) {
  for (const auto& [path, file] : sighting.files) {
    if (file.doubt != bundle::Doubt::none)
      suspicions.push_back({.path = path, .until = written_until, .doubt = file.doubt, .inode = file.inode});
  }
}

void WriterWatch::add_doubts(bundle::SnapshotRequest& request) const {
  std::ranges::copy(torn_, std::back_inserter(request.suspicions));
  request.cuts = cuts_;
}

void WriterWatch::add_doubts(bundle::SnapshotRequest& request, const ExitStatus& ending, bool was_signalled) const {
  std::vector<bundle::Suspicion>& found = request.suspicions;
  for (const std::string& path : logs_) {
    const bool may_have_half_line = !ending.is_clean() && bundle::has_name_of_records(path);
    found.push_back({.path = path, .doubt = may_have_half_line ? bundle::Doubt::growing : bundle::Doubt::none});
  }
  if (at_kill_) {
    suspect(*at_kill_, std::nullopt, found);
    // A file can be opened between the look and the kill.
    found.push_back({.from = at_kill_->at});
  }
  if (ending.is_clean()) return;
  if (at_kill_) request.cuts.push_back(at_kill_->at);
  // A program that does not handle the stop signal drops its save where it stands. One that does goes on writing.
  if (at_stop_) {
    suspect(*at_stop_, at_stop_->at + 100ms, found);
    request.cuts.push_back(at_stop_->at);
  }
  const Time died_at = ending.failed_at();
  const bool was_killed_here = at_kill_ && at_kill_->at <= died_at && ending.kind != ExitKind::out_of_memory;
  const bool was_sudden = (was_signalled || ended_violently(ending)) && !was_killed_here;
  for (const Death& death : unjudged_) {
    if (ending.at - death.noticed_at <= kUnjudgedDeathsCountFor)
      suspect(death.before, was_sudden ? death.noticed_at : death.before.at, found);
  }
  if (!was_sudden) return;
  // A file can also be opened between the last look and the death.
  found.push_back({.from = died_at - 100ms, .until = died_at + 20ms});
  request.cuts.push_back(died_at);
}

}  // namespace inspan::supervisor
