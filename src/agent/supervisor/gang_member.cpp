#include "agent/supervisor/gang_member.h"

#include <utility>

namespace inspan::supervisor {
namespace {

// A peer may start this much later before its silence is worth a notice.
constexpr Duration kStrangerNoticeAfter = std::chrono::seconds(10);

}  // namespace

GangMember::GangMember(const attempt::Gang& gang, Duration now)
    : peers_(gang.peers),
      fence_(gang.rank, static_cast<int>(gang.peers.size()), now),
      own_port_(gang.peers.at(gang.rank).port) {
  for (const int peer : fence_.peers()) strangers_.insert(peer);
  if (Result<GangHeartbeats> opened = GangHeartbeats::open(gang)) {
    heartbeats_ = std::move(*opened);
  } else {
    socket_error_ = opened.error().message;
  }
}

void GangMember::on_server_contact(Duration until, bool thaws, Duration now) {
  fence_.on_server_contact(until);
  // The message may have waited for a stuck supervisor, while the server gave the job up.
  if (thaws && now < until) is_cut_off_ = false;
}

void GangMember::exchange_heartbeats(Duration now) {
  if (!heartbeats_) return;
  // A frozen job is silent. The server may have given it up, and then counts on its peers' losing contact with it.
  const auto send_to = [&](int peer) {
    if (!is_cut_off_) heartbeats_->send(peer, fence_.heartbeat_for(peer, now));
  };
  for (const auto& [sender, heartbeat] : heartbeats_->receive()) {
    if (heartbeat.echo > Duration()) strangers_.erase(sender);
    if (fence_.on_heartbeat(sender, heartbeat, now)) send_to(sender);
  }
  if (now < next_round()) return;
  next_round_ = now + kGangHeartbeatInterval;
  first_round_ = first_round_.value_or(now);
  for (const int peer : fence_.peers()) send_to(peer);
}

std::string GangMember::problem(Duration now) const {
  constexpr const char* kConsequence =
      "so this job is frozen whenever its node is without the server for a few seconds";
  if (!socket_error_.empty()) return fmt::format("it cannot send heartbeats ({}), {}", socket_error_, kConsequence);
  if (strangers_.empty() || !first_round_ || now - *first_round_ < kStrangerNoticeAfter) return "";
  const int rank = *strangers_.begin();
  return fmt::format(
      "job {} has answered no heartbeat, {}; if that job is running, check that no firewall blocks UDP port {} of {} "
      "or UDP port {} of this node",
      rank, kConsequence, peers_.at(rank).port, peers_.at(rank).address, own_port_);
}

}  // namespace inspan::supervisor
