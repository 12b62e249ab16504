#include "agent/link/lease_renewer.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "agent/attempt/lease_pipe.h"
#include "agent/attempt/processes.h"
#include "base/os/clock.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr int kRequestsPerLease = 5;
constexpr Duration kMinRequestInterval = 50ms;
constexpr Duration kMaxRequestInterval = 20s;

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
    Holder& holder = holders_[key] = {std::move(*pipe)};
    if (!killed_.contains(key) && lease_.holds(os::uptime())) forward_renewal(holder, lease_.as_renewal());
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
  server_link_.send(api::kControlChannel, {.lease = LeaseRequest{os::uptime(), has_renewed_}});
  const Duration pause = length_ ? *length_ / kRequestsPerLease : kMaxRequestInterval;
  if (server_link_.connected())
    next_request_.set(std::clamp(pause, kMinRequestInterval, kMaxRequestInterval), [this] { request_renewal(); });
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
  const bool holds = holder.lease.holds(os::uptime());
  holder.has_held |= holds;
  if (holds && std::exchange(holder.frozen_here, false)) attempt::thaw(holder.job());
  return attempt::write_renewal(holder.pipe, renewal);
}

// Freezes the jobs whose leases have expired. Their supervisors do that too, but a supervisor may be stopped, or stuck
// on its disk, just when the link is cut.
void LeaseRenewer::freeze_overdue() {
  const Duration now = os::uptime();
  Duration next = Duration::max();
  for (auto& [key, holder] : holders_) {
    if (holder.lease.holds(now)) {
      next = std::min(next, holder.lease.ends_at());
    } else if (holder.has_held && !killed_.contains(key) && !std::exchange(holder.frozen_here, true)) {
      attempt::freeze(holder.job());
    }
  }
  next == Duration::max() ? next_expiry_.cancel() : next_expiry_.set(next - now, [this] { freeze_overdue(); });
}

}  // namespace inspan::agent
