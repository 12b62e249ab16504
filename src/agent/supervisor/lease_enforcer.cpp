#include "agent/supervisor/lease_enforcer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "agent/attempt/lease_pipe.h"
#include "base/os/clock.h"

namespace inspan::supervisor {

Result<> LeaseEnforcer::open(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job) {
  if (::mkfifo(folder.lease().c_str(), 0600) != 0 && errno != EEXIST)
    return os::system_failure("create", folder.lease());
  INSPAN_TRY(pipe, os::open_file(folder.lease(), O_RDWR | O_NONBLOCK));
  pipe_ = std::move(pipe);
  alarm_ = os::Fd(::timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!alarm_) return os::system_failure("create", "a timer");
  if (record.is_fenced()) {
    if (!job.gang || job.gang->rank < 0 || job.gang->rank >= std::ssize(job.gang->peers))
      return fail(ErrorKind::invalid, "it is fenced, but has no place in a gang");
    gang_.emplace(*job.gang, os::uptime());
  }
  StatusWriter::wake_agent();
  return {};
}

void LeaseEnforcer::leave_gang() {
  if (!gang_) return;
  gang_->leave();
  status_writer_.progress.left_gang = true;
  status_writer_.progress.unreachable.clear();
}

Result<> LeaseEnforcer::wait_for_lease(const std::function<bool()>& stop_requested) {
  constexpr Duration kPollInterval = std::chrono::milliseconds(200);
  for (const Duration began = os::uptime(); pipe_;) {
    read_renewals();
    if (stop_requested() || os::uptime() < runs_until()) break;
    if (is_orphaned()) return fail(ErrorKind::failed, "its folder on the node was deleted");
    if (os::uptime() - began >= kPollInterval) {
      status_writer_.progress.preparing = "waiting for the server to renew its lease";
      status_writer_.publish();
    }
    pollfd watched{pipe_.get(), POLLIN, 0};
    ::poll(&watched, 1, kPollInterval.count());
  }
  has_lapsed_ = false;
  return {};
}

void LeaseEnforcer::read_renewals() {
  if (!pipe_) return;
  using Kind = attempt::LeaseMessage::Kind;
  has_lapsed_ |= os::uptime() >= runs_until();
  if (gang_) gang_->note_time(lease_.ends_at(), os::uptime());
  while (const std::optional<attempt::LeaseMessage> message = attempt::read_lease_message(pipe_)) {
    if (const std::optional<LeaseRenewal> renewal = message->renewal()) {
      lease_.renew(*renewal, os::uptime());
      last_renewal_thaws_ = renewal->thaws;
    } else if (message->kind == Kind::server_contact && gang_) {
      gang_->on_server_contact(message->until, std::exchange(last_renewal_thaws_, false), os::uptime());
    } else if (message->kind == Kind::frozen) {
      has_lapsed_ = true;
    }
  }
  if (gang_) gang_->exchange_heartbeats(os::uptime());
}

Duration LeaseEnforcer::enforce() {
  if (!pipe_) return {};
  const Duration now = os::uptime();
  const Duration frozen_for = now - frozen_since_.value_or(now);
  total_frozen_ += frozen_for;
  if (gang_) gang_->note_time(lease_.ends_at(), now);
  Duration wake = gang_ ? gang_->next_round() : Duration::max();
  if (now < runs_until()) {
    // The agent freezes a job whose supervisor is stuck, so any lapse of the lease may have left the job frozen.
    if (std::exchange(has_lapsed_, false) || is_frozen()) attempt::thaw(job());
    if (std::exchange(frozen_since_, std::nullopt)) add_freeze_notice();
    wake = std::min(wake, runs_until());
  } else {
    attempt::freeze(job());
    frozen_since_ = now;
  }
  itimerspec alarm{};
  if (wake != Duration::max()) alarm.it_value = {wake.count() / 1000, wake.count() % 1000 * 1'000'000};
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &alarm, nullptr);
  status_writer_.progress.frozen = is_frozen();
  if (gang_) report_on_peers(now);
  return frozen_for;
}

void LeaseEnforcer::arm_dead_mans_switch() {
  if (pipe_) switch_.set_targets(runtime_.processes());
}

void LeaseEnforcer::stop_enforcing() {
  if (!pipe_) return;
  leave_gang();
  read_renewals();
  if (is_frozen() || has_lapsed_) {
    for (const pid_t pid : runtime_.processes()) runtime_.signal(pid, SIGKILL);
    attempt::thaw(job());
  }
  pipe_.close();
  alarm_.close();
  frozen_since_.reset();
  status_writer_.progress.frozen = false;
}

bool LeaseEnforcer::is_orphaned() const {
  struct stat status{};
  return pipe_ && ::fstat(pipe_.get(), &status) == 0 && status.st_nlink == 0;
}

void LeaseEnforcer::add_poll_fds(std::vector<pollfd>& watched) const {
  if (!pipe_) return;
  watched.push_back({pipe_.get(), POLLIN, 0});
  watched.push_back({alarm_.get(), POLLIN, 0});
  if (gang_) watched.push_back({gang_->poll_fd(), POLLIN, 0});
}

attempt::FreezeTarget LeaseEnforcer::job() const {
  return {runtime_.group(), [this] { return runtime_.processes(); },
          [this](pid_t pid, int number) { runtime_.signal(pid, number); }};
}

Duration LeaseEnforcer::runs_until() const {
  return gang_ ? gang_->runs_until(lease_.ends_at()) : lease_.ends_at();
}

void LeaseEnforcer::report_on_peers(Duration now) {
  if (status_writer_.progress.left_gang) return;
  status_writer_.progress.unreachable = gang_->unreachable(now);
  replace_notice(peers_notice_, gang_->problem(now));
}

void LeaseEnforcer::add_freeze_notice() {
  replace_notice(freeze_notice_,
                 fmt::format("it was frozen for {}, while its node could not renew its lease with the server",
                             to_text(total_frozen_)));
}

void LeaseEnforcer::replace_notice(std::string& shown, std::string text) {
  if (text == shown) return;
  std::vector<std::string>& notices = status_writer_.progress.notices;
  std::erase(notices, shown);
  shown = std::move(text);
  if (!shown.empty()) notices.push_back(shown);
}

}  // namespace inspan::supervisor
