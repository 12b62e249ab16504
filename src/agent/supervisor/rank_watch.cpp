#include "agent/supervisor/rank_watch.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "agent/attempt/process_roles.h"
#include "agent/supervisor/exit_text.h"
#include "base/os/process.h"
#include "core/model/recovery.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxWatchedRanks = 256;
// A job that goes on for this long after its launcher has ended does not end because of that launcher's ranks.
constexpr Duration kFailureForgottenAfter = 5s;
constexpr Duration kMaxPauseOfLauncher = 10min;

}  // namespace

int RankFailure::exit_code() const {
  return os::exit_code_of(wait_status);
}

std::string RankFailure::text() const {
  return fmt::format("{} {}{}", rank_label(rank), WIFSIGNALED(wait_status) ? "was " : "", exit_text(wait_status));
}

void RankWatch::discover() {
  if (job_.service_port || job_.is_environment) return;
  const std::vector<pid_t> pids = runtime_.processes();
  if (std::ranges::count(pids, launcher_) > 0) launcher_seen_at_ = os::Steady::now();
  if (os::Steady::now() - launcher_seen_at_ > kFailureForgottenAfter) first_failure_.reset();
  // A process gets a rank's variables only when it executes its program, so a new one is looked at twice.
  const bool is_same = std::exchange(known_pids_, pids) == pids;
  if (std::exchange(is_settled_, is_same) && is_same) return;

  const attempt::ProcessTable table = attempt::read_processes(pids, attempt::Detail::basic);
  const std::vector<attempt::Role> roles = attempt::roles_of(table);
  for (const attempt::Process& process : table) {
    const attempt::Process* parent = attempt::find_process(table, process.parent);
    const bool is_launched = parent != nullptr && roles[parent - table.data()] == attempt::Role::launcher;
    const auto is_this = [&](const Rank& rank) { return rank.process.pid == process.pid; };
    if (!is_launched || !attempt::starts_rank(table, process) || std::ranges::any_of(ranks_, is_this)) continue;
    if (ranks_.size() == kMaxWatchedRanks) return;
    ExitWatch exit(process.pid);
    if (!exit.pidfd()) continue;
    const bool is_sibling_of_failed = first_failure_ && first_failure_->is_final && process.parent == launcher_;
    if (ranks_.empty() && !is_sibling_of_failed) first_failure_.reset();
    ranks_.push_back({process, std::move(exit)});
  }
}

void RankWatch::add_poll_fds(std::vector<pollfd>& watched) const {
  for (const Rank& rank : ranks_) watched.push_back({rank.exit.pidfd().get(), POLLIN, 0});
}

bool RankWatch::check() {
  std::vector<pollfd> watched;
  add_poll_fds(watched);
  if (watched.empty() || ::poll(watched.data(), watched.size(), 0) <= 0) return false;
  const bool had_failure = first_failure_.has_value();
  for (std::size_t i = 0; i < ranks_.size(); ++i) {
    if (watched[i].revents == 0) continue;
    const attempt::Process& process = ranks_[i].process;
    const int status = ranks_[i].exit.wait_status().value_or(0);
    ranks_[i].has_ended = true;
    // Among ranks that ended together, one that a signal killed is the likelier cause, since it could not have reacted.
    const bool is_likelier = first_failure_ && WIFSIGNALED(status) && !WIFSIGNALED(first_failure_->wait_status);
    if (status == 0 || had_failure || (first_failure_ && !is_likelier)) continue;
    launcher_ = process.parent;
    launcher_seen_at_ = wrote_at_ = os::Steady::now();
    first_failure_ = {*process.rank, status, os::Steady::now(), process.max_restarts == 0};
  }
  std::erase_if(ranks_, [](const Rank& rank) { return rank.has_ended; });
  return first_failure_ && !had_failure;
}

void RankWatch::protect_saving_ranks(bool is_stopping, Bytes output) {
  const bool has_others =
      std::ranges::any_of(ranks_, [&](const Rank& rank) { return rank.process.parent == launcher_; });
  const bool should_pause =
      first_failure_ && has_others &&
      (is_stopping || (first_failure_->exit_code() == kUnfinishedExitCode && others_may_be_saving(output)));
  if (std::exchange(is_launcher_paused_, should_pause) == should_pause) return;
  if (std::ranges::count(runtime_.processes(), launcher_) > 0)
    runtime_.signal(launcher_, should_pause ? SIGSTOP : SIGCONT);
}

// The other ranks have the job's `stop_duration`, and more for as long as they keep writing.
bool RankWatch::others_may_be_saving(Bytes output) {
  const os::Steady::time_point now = os::Steady::now();
  if (now - sampled_at_ >= 500ms) {
    sampled_at_ = now;
    const attempt::ProcessTable table = attempt::read_processes(runtime_.processes(), attempt::Detail::open_files);
    if (meter_.sample(table, attempt::roles_of(table), output).writes) wrote_at_ = now;
  }
  const auto waited = now - first_failure_->at;
  return waited < job_.stop_duration.value_or(kMaxPauseOfLauncher) ||
         (now - wrote_at_ < 2s && waited < kMaxPauseOfLauncher);
}

}  // namespace inspan::supervisor
