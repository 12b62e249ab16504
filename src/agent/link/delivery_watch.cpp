#include "agent/link/delivery_watch.h"

#include <utility>

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

// Nearly every delivery is over within this time, and then costs the server no report of its own.
constexpr Duration kReportDelay = 100ms;

// A delivery is stuck once it has not moved for this long, while the server refuses it or does not answer.
constexpr Duration kRefusedTimeout = 2s;
constexpr Duration kUnansweredTimeout = 30s;

}  // namespace

void DeliveryWatch::watch(const AttemptKey& key) {
  const auto now = os::Steady::now();
  if (watched_.empty()) due_.set(kReportDelay, [this] { check(); });
  watched_.try_emplace(key, Watched{now, now});
}

void DeliveryWatch::check() {
  std::erase_if(watched_, [this](const auto& attempt) { return !dependencies_.ended.contains(attempt.first); });
  for (auto& [key, watched] : watched_) {
    if (os::Steady::now() - watched.ended_at < kReportDelay) continue;
    Progress progress = dependencies_.ended.at(key);
    progress.exit = std::exchange(progress.ending, std::nullopt);
    progress.exit->used.reset();
    if (dependencies_.transfers.is_under_way(key)) progress.exit->outputs = kUndeliveredOutputs;
    explain_delay(key, watched, progress);
    const Duration waited = std::chrono::floor<std::chrono::hours>(os::Steady::now() - watched.ended_at);
    if (!progress.held_up.empty() && waited > Duration())
      progress.held_up += fmt::format(" ({} so far)", to_text(waited));
    dependencies_.report(key, progress);
  }
  if (!watched_.empty()) due_.set(kReportDelay, [this] { check(); });
}

void DeliveryWatch::explain_delay(const AttemptKey& key, Watched& watched, Progress& progress) const {
  const auto now = os::Steady::now();
  const LogSender::SendStatus log = dependencies_.logs.send_status(key);
  const bool is_connected = dependencies_.server_link.connected();
  if (std::exchange(watched.log_stored, log.stored) != log.stored || !is_connected) watched.moved_at = now;
  progress.held_up.clear();
  if (!is_connected) return;
  const auto still_for = now - watched.moved_at;
  progress.log_is_stuck =
      still_for > (log.is_refused ? kRefusedTimeout : kUnansweredTimeout) && !dependencies_.logs.delivered(key);
  if (progress.log_is_stuck) {
    progress.held_up = "its log waits on its node, since the server does not take it";
  } else if (const std::string cause = dependencies_.transfers.why_stuck(key); !cause.empty()) {
    progress.held_up = "its outputs wait on its node, since " + cause;
  } else if (still_for > kUnansweredTimeout && !dependencies_.samples.delivered(key) &&
             !dependencies_.transfers.is_under_way(key)) {
    // An abort must not give up outputs that are moving for the sake of samples.
    progress.held_up = "its samples wait on its node, since the server does not take them";
  }
}

}  // namespace inspan::agent
