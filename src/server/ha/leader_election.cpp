#include "server/ha/leader_election.h"

#include <utility>

#include "base/os/log.h"

namespace inspan::server {

using namespace std::chrono_literals;

LeaderElection::LeaderElection(const store::Store& store, std::string holder, std::string url,
                               std::function<void(std::int64_t)> on_lead, std::function<void()> on_standby)
    : store_(store),
      holder_(std::move(holder)),
      url_(std::move(url)),
      on_lead_(std::move(on_lead)),
      on_standby_(std::move(on_standby)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

LeaderElection::LeaderStatus LeaderElection::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

std::optional<std::string> LeaderElection::why_lease_expired() const {
  const std::scoped_lock lock(mutex_);
  if (!lease_valid_until_ || os::Steady::now() < *lease_valid_until_) return std::nullopt;
  return "its lease has run out" + (last_error_.empty() ? "" : ": " + last_error_);
}

Result<> LeaderElection::try_to_lead(store::Database& db) {
  INSPAN_TRY(taken, store::acquire_lease(db, holder_, url_));
  if (taken) {
    INSPAN_CHECK(renew(db, *taken));
    leader_ = taken;
    on_lead_(*taken);
    return {};
  }
  INSPAN_TRY(cluster, store::read_cluster(db));
  {
    const std::scoped_lock lock(mutex_);
    status_ = {cluster.url, "it stands by for the one at " + cluster.url};
  }
  if (on_standby_) std::exchange(on_standby_, nullptr)();
  return {};
}

Result<> LeaderElection::renew(store::Database& db, std::int64_t leader) {
  // The lease is counted from before the request, so it ends here no later than it does in the database.
  const auto asked_at = os::Steady::now();
  INSPAN_TRY(is_ours, store::renew_lease(db, leader));
  const std::scoped_lock lock(mutex_);
  lease_valid_until_ = is_ours ? asked_at + store::kLeaderLeaseDuration : asked_at;
  status_ = {"", "it is taking the lead"};
  return {};
}

void LeaderElection::run(const std::stop_token& stop) {
  store::Database db = store_.connect();
  for (bool failing = false; !stop.stop_requested();) {
    const Result<> outcome = leader_ ? renew(db, *leader_) : try_to_lead(db);
    if (!outcome && !failing) log::warn("{}", outcome.error().message);
    failing = !outcome;
    std::unique_lock lock(mutex_);
    last_error_ = failing ? outcome.error().message : "";
    if (failing) status_ = {"", last_error_};
    sleep_.wait_for(lock, stop, leader_ && !failing ? 1000ms : 300ms, [] { return false; });
  }
  if (leader_) std::ignore = store::renew_lease(db, *leader_, -1ms);
}

}  // namespace inspan::server
