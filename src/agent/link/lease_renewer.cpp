#include "agent/link/lease_renewer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "agent/attempt/lease_pipe.h"
#include "agent/attempt/processes.h"
#include "base/os/clock.h"
#include "core/policy/gang_fence.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr int kRequestsPerLease = 5;
constexpr Duration kMinRequestInterval = 50ms;
constexpr Duration kMaxRequestInterval = 20s;
// A stuck supervisor's job is frozen up to two of these later than `kSupervisorPatience` says.
constexpr Duration kProbeInterval = 250ms;
static_assert(kContactLength + kSupervisorPatience + 2 * kProbeInterval < kFenceWait);

// Returns whether the FIFO's reader has left messages unread. A supervisor closes the FIFO when its job is over.
bool is_reader_behind(const os::Fd& pipe) {
  pollfd state{pipe.get(), POLLOUT, 0};
  if (::poll(&state, 1, 0) > 0 && (state.revents & POLLERR) != 0) return false;
  int unread = 0;
  return ::ioctl(pipe.get(), FIONREAD, &unread) != 0 || unread > 0;
}

// Returns the record's provenance. An older agent's record has enough to name the attempt, and too little for the
// server to adopt it.
Provenance provenance_in(const attempt::Record& record) {
  return record.provenance.value_or(Provenance{.name = record.run, .project = record.project, .jobs = 0});
}

}  // namespace

attempt::FreezeTarget LeaseRenewer::Holder::job() const {
  // A record that names no supervisor must not stand for every process of the machine.
  const auto processes = [this] {
    return attempt::with_cgroup_members(supervisor > 0 ? attempt::descendants(supervisor) : std::vector<pid_t>(),
                                        group);
  };
  return {group, processes, [](pid_t pid, int number) { ::kill(pid, number); }};
}

void LeaseRenewer::on_message(const api::FromServer& message) {
  if (message.welcome) {
    length_.reset();
    has_renewed_ = false;
    message.welcome->gives_leases ? request_renewal() : next_request_.cancel();
  }
  if (message.lease) on_renewal(*message.lease);
  if (!message.orders) return;
  for (const auto& [key, desired_state, cause] : message.orders->attempts) {
    if (desired_state == DesiredState::kill && origins_.contains(key)) killed_.insert(key);
    if (desired_state != DesiredState::forget) continue;
    killed_.erase(key);
    origins_.erase(key);
  }
}

void LeaseRenewer::on_attempt_changed(const LocalAttempt& attempt) {
  const AttemptKey& key = attempt.key;
  const auto [origin, is_new] = origins_.try_emplace(key);
  if (is_new) origin->second = {key, provenance_in(attempt.record), attempt.record.leased};
  if (attempt.progress.ending) holders_.erase(key);
  if (attempt.progress.ending || !origin->second.leased) return;
  if (!holders_.contains(key)) {
    Result<os::Fd> pipe = os::open_file(attempt.folder.lease(), O_WRONLY | O_NONBLOCK);
    // A supervisor that has started its job without making the FIFO is too old to keep a lease.
    if (!pipe && pipe.error().kind == ErrorKind::not_found && attempt.progress.started_at)
      origin->second.leased = false;
    if (!pipe) return;
    Holder& holder = holders_[key] = {.pipe = std::move(*pipe), .is_fenced = attempt.record.is_fenced()};
    if (holder.is_fenced) {
      // The node's last renewal may be too old to count as contact.
      if (length_) request_renewal();
      probe_supervisors();
    } else if (!killed_.contains(key) && lease_.holds(os::uptime())) {
      forward_renewal(holder, lease_.as_renewal());
    }
    freeze_overdue();
  }
  Holder& holder = holders_.at(key);
  holder.group = attempt.group;
  holder.supervisor = attempt.progress.started_at ? attempt.supervisor : 0;
}

void LeaseRenewer::fill_hello(Hello& hello) const {
  hello.version = INSPAN_VERSION;
  hello.keeps_leases = true;
  for (const auto& [key, origin] : origins_) hello.origins.push_back(origin);
}

void LeaseRenewer::request_renewal() {
  const bool is_frequent = has_fenced_job();
  server_link_.send(api::kControlChannel, {.lease = LeaseRequest{os::uptime(), has_renewed_, is_frequent}});
  const Duration longest = is_frequent ? kGangHeartbeatInterval : kMaxRequestInterval;
  const Duration pause = length_ ? *length_ / kRequestsPerLease : longest;
  if (server_link_.connected())
    next_request_.set(std::clamp(pause, kMinRequestInterval, longest), [this] { request_renewal(); });
}

void LeaseRenewer::on_renewal(const LeaseRenewal& renewal) {
  lease_.renew(renewal, os::uptime());
  bool all_have_it = renewal.thaws;
  for (auto& [key, holder] : holders_) {
    if (!killed_.contains(key)) all_have_it &= forward_renewal(holder, renewal);
  }
  freeze_overdue();
  // The server waits to hear that the supervisors have their first renewal, or a renewal of a new length.
  const bool is_first = all_have_it && !std::exchange(has_renewed_, true);
  if (std::exchange(length_, renewal.length) != renewal.length || is_first) request_renewal();
}

bool LeaseRenewer::forward_renewal(Holder& holder, const LeaseRenewal& renewal) {
  holder.lease.renew(renewal, os::uptime());
  if (holder.is_fenced) {
    holder.contact_until = renewal.sent_at + kContactLength;
    const bool is_wanted = renewal.thaws && os::uptime() < holder.contact_until;
    if (is_wanted && std::exchange(holder.frozen_here, false)) attempt::thaw(holder.job());
    return attempt::write_lease_message(holder.pipe, attempt::LeaseMessage::of(renewal)) &&
           attempt::write_lease_message(holder.pipe,
                                        {holder.contact_until, attempt::LeaseMessage::Kind::server_contact});
  }
  const bool holds = holder.lease.holds(os::uptime());
  holder.has_held |= holds;
  if (holds && std::exchange(holder.frozen_here, false)) attempt::thaw(holder.job());
  return attempt::write_lease_message(holder.pipe, attempt::LeaseMessage::of(renewal));
}

// Freezes the jobs whose leases have expired. Their supervisors do that too, but a supervisor may be stopped, or stuck
// on its disk, just when the link is cut.
void LeaseRenewer::freeze_overdue() {
  const Duration now = os::uptime();
  Duration next = Duration::max();
  for (auto& [key, holder] : holders_) {
    if (holder.is_fenced) continue;
    if (holder.lease.holds(now)) {
      next = std::min(next, holder.lease.ends_at());
    } else if (holder.has_held && !killed_.contains(key) && !std::exchange(holder.frozen_here, true)) {
      attempt::freeze(holder.job());
    }
  }
  next == Duration::max() ? next_expiry_.cancel() : next_expiry_.set(next - now, [this] { freeze_overdue(); });
}

bool LeaseRenewer::has_fenced_job() const {
  return std::ranges::any_of(holders_, [](const auto& entry) { return entry.second.is_fenced; });
}

void LeaseRenewer::probe_supervisors() {
  for (auto& [key, holder] : holders_) {
    // Until it has started its job, a supervisor may rightly read nothing for a long time.
    if (holder.is_fenced && holder.supervisor > 0) probe(holder);
  }
  if (has_fenced_job()) next_probe_.set(kProbeInterval, [this] { probe_supervisors(); });
}

// A supervisor holds its job to the fence each time that it has read its FIFO, so an empty FIFO is its sign of life.
void LeaseRenewer::probe(Holder& holder) {
  using Kind = attempt::LeaseMessage::Kind;
  const Duration now = os::uptime();
  if (!holder.probed_at || !is_reader_behind(holder.pipe)) {
    // A supervisor that is back has read of the freeze, and decides by itself whether to thaw.
    if (!holder.owes_news_of_freeze) holder.frozen_here = false;
    holder.probed_at = now;
    attempt::write_lease_message(holder.pipe, {.kind = Kind::probe});
  } else if (now - *holder.probed_at >= kSupervisorPatience &&
             now >= std::min(holder.contact_until, holder.lease.ends_at()) &&
             !std::exchange(holder.frozen_here, true)) {
    attempt::freeze(holder.job());
    holder.owes_news_of_freeze = true;
  }
  if (holder.owes_news_of_freeze)
    holder.owes_news_of_freeze = !attempt::write_lease_message(holder.pipe, {.kind = Kind::frozen});
}

}  // namespace inspan::agent
