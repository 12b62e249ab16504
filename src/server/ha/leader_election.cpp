#include "server/ha/leader_election.h"

#include <utility>

#include "base/os/log.h"

namespace inspan::server {

using namespace std::chrono_literals;

Succession::Succession(const store::Store& store, std::string holder, std::string url,
                       std::function<void(std::int64_t)> on_lead, std::function<void()> on_standby)
    : store_(store),
      holder_(std::move(holder)),
      url_(std::move(url)),
      on_lead_(std::move(on_lead)),
      on_standby_(std::move(on_standby)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Succession::Standing Succession::standing() const {
  const std::scoped_lock lock(mutex_);
  return standing_;
}

std::optional<std::string> Succession::lapse() const {
  const std::scoped_lock lock(mutex_);
  if (!good_until_ || os::Steady::now() < *good_until_) return std::nullopt;
  return "its lease has run out" + (trouble_.empty() ? "" : ": " + trouble_);
}

Result<> Succession::try_to_lead(store::Database& db) {
  INSPAN_TRY(taken, store::take_lease(db, holder_, url_));
  if (taken) {
    INSPAN_CHECK(renew(db, *taken));
    leader_ = taken;
    on_lead_(*taken);
    return {};
  }
  INSPAN_TRY(cluster, store::read_cluster(db));
  {
    const std::scoped_lock lock(mutex_);
    standing_ = {cluster.url, "it stands by for the one at " + cluster.url};
  }
  if (on_standby_) std::exchange(on_standby_, nullptr)();
  return {};
}

Result<> Succession::renew(store::Database& db, std::int64_t leader) {
  // The lease is counted from before the request, so it ends here no later than it does in the database.
  const auto asked_at = os::Steady::now();
  INSPAN_TRY(is_ours, store::renew_lease(db, leader));
  const std::scoped_lock lock(mutex_);
  good_until_ = is_ours ? asked_at + store::kLease : asked_at;
  standing_ = {"", "it is taking the lead"};
  return {};
}

void Succession::run(const std::stop_token& stop) {
  store::Database db = store_.connect();
  for (bool failing = false; !stop.stop_requested();) {
    const Result<> outcome = leader_ ? renew(db, *leader_) : try_to_lead(db);
    if (!outcome && !failing) log::warn("{}", outcome.error().message);
    failing = !outcome;
    std::unique_lock lock(mutex_);
    trouble_ = failing ? outcome.error().message : "";
    if (failing) standing_ = {"", trouble_};
    sleep_.wait_for(lock, stop, leader_ && !failing ? 1000ms : 300ms, [] { return false; });
  }
  if (leader_) std::ignore = store::renew_lease(db, *leader_, -1ms);
}

}  // namespace inspan::server
