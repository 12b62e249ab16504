#include "agent/supervisor/lease_enforcer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "agent/attempt/lease_pipe.h"
#include "base/os/clock.h"

namespace inspan::supervisor {

Result<> LeaseEnforcer::open(const attempt::Folder& folder, const attempt::Record&, const attempt::Job&) {
  if (::mkfifo(folder.lease().c_str(), 0600) != 0 && errno != EEXIST)
    return os::system_failure("create", folder.lease());
  INSPAN_TRY(pipe, os::open_file(folder.lease(), O_RDWR | O_NONBLOCK));
  pipe_ = std::move(pipe);
  alarm_ = os::Fd(::timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!alarm_) return os::system_failure("create", "a timer");
  StatusWriter::wake_agent();
  return {};
}

Result<> LeaseEnforcer::wait_for_lease(const std::function<bool()>& stop_requested) {
  for (bool has_waited = false; pipe_; has_waited = true) {
    read_renewals();
    if (stop_requested() || lease_.holds(os::uptime())) break;
    if (is_orphaned()) return fail(ErrorKind::failed, "its folder on the node was deleted");
    if (has_waited) {
      status_writer_.progress.preparing = "waiting for the server to renew its lease";
      status_writer_.publish();
    }
    pollfd watched{pipe_.get(), POLLIN, 0};
    ::poll(&watched, 1, 200);
  }
  has_lapsed_ = false;
  return {};
}

void LeaseEnforcer::read_renewals() {
  if (!pipe_) return;
  has_lapsed_ |= !lease_.holds(os::uptime());
  while (const std::optional<LeaseRenewal> renewal = attempt::read_renewal(pipe_)) lease_.renew(*renewal, os::uptime());
}

Duration LeaseEnforcer::enforce() {
  if (!pipe_) return {};
  const Duration now = os::uptime();
  const Duration frozen_for = now - frozen_since_.value_or(now);
  total_frozen_ += frozen_for;
  itimerspec alarm{};
  if (lease_.holds(now)) {
    // The agent freezes a job whose supervisor is stuck, so any lapse of the lease may have left the job frozen.
    if (std::exchange(has_lapsed_, false) || is_frozen()) attempt::thaw(job());
    if (std::exchange(frozen_since_, std::nullopt)) add_freeze_notice();
    alarm.it_value = {lease_.ends_at().count() / 1000, lease_.ends_at().count() % 1000 * 1'000'000};
  } else {
    attempt::freeze(job());
    frozen_since_ = now;
  }
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &alarm, nullptr);
  status_writer_.progress.frozen = is_frozen();
  return frozen_for;
}

void LeaseEnforcer::arm_dead_mans_switch() {
  if (pipe_) switch_.set_targets(runtime_.processes());
}

void LeaseEnforcer::stop_enforcing() {
  if (!pipe_) return;
  if (is_frozen() || has_lapsed_ || !lease_.holds(os::uptime())) {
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
}

attempt::FreezeTarget LeaseEnforcer::job() const {
  return {runtime_.group(), [this] { return runtime_.processes(); },
          [this](pid_t pid, int number) { runtime_.signal(pid, number); }};
}

void LeaseEnforcer::add_freeze_notice() {
  std::vector<std::string>& notices = status_writer_.progress.notices;
  if (!notice_.empty()) std::erase(notices, notice_);
  notice_ = fmt::format("it was frozen for {}, while its node could not renew its lease with the server",
                        to_text(total_frozen_));
  notices.push_back(notice_);
}

}  // namespace inspan::supervisor
