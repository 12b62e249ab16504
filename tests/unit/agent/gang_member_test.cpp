#include "agent/supervisor/gang_member.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "agent/supervisor/gang_heartbeats.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

attempt::Gang gang_as(int rank, std::vector<api::Peer> peers = {}) {
  return {std::move(peers), rank, "the secret"};
}

TEST(GangHeartbeat, OnlyItsReceiverInItsOwnGangAcceptsIt) {
  const std::string datagram = encode_heartbeat(gang_as(0), 1, {3s, 2s, 1s});
  const ReceivedHeartbeat received = decode_heartbeat(gang_as(1), datagram).value();
  EXPECT_EQ(received.sender, 0);
  EXPECT_EQ(received.heartbeat.sent_at, 3s);
  EXPECT_EQ(received.heartbeat.echo, 2s);
  EXPECT_EQ(received.heartbeat.vouches, 1s);
  EXPECT_FALSE(decode_heartbeat(gang_as(0), datagram));
  EXPECT_FALSE(decode_heartbeat(gang_as(2), datagram));
  EXPECT_FALSE(decode_heartbeat({.rank = 1, .secret = "another secret"}, datagram));
}

TEST(GangHeartbeat, ADamagedOneIsRefused) {
  const std::string datagram = encode_heartbeat(gang_as(0), 1, {3s, 2s, 1s});
  for (std::size_t at = 0; at < datagram.size(); ++at) {
    std::string damaged = datagram;
    damaged[at] ^= 1;
    EXPECT_FALSE(decode_heartbeat(gang_as(1), damaged));
    EXPECT_FALSE(decode_heartbeat(gang_as(1), datagram.substr(0, at)));
  }
}

// Two jobs on loopback, with a clock that the test sets.
class GangMemberTest : public testing::Test {
 protected:
  void SetUp() override {
    std::array<os::Fd, 2> reserved;
    for (os::Fd& socket : reserved) {
      socket = os::Fd(::socket(AF_INET, SOCK_DGRAM, 0));
      sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
      socklen_t size = sizeof address;
      ASSERT_EQ(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
      ASSERT_EQ(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
      peers.push_back({"127.0.0.1", ntohs(address.sin_port)});
    }
    reserved = {};
    for (const int rank : {0, 1}) {
      jobs.emplace_back(gang_as(rank, peers), now);
      jobs.back().on_server_contact(now + kContactLength, true, now);
    }
  }

  // Lets the time pass, while the jobs of those ranks do as their supervisors would.
  void pass(Duration length, const std::vector<int>& ranks, std::optional<int> with_server = std::nullopt) {
    for (const Duration end = now + length; now < end; now += 250ms) {
      for (const int rank : ranks) {
        jobs[rank].note_time(lease_end, now);
        if (rank == with_server) jobs[rank].on_server_contact(now + kContactLength, true, now);
        jobs[rank].exchange_heartbeats(now);
        pollfd other{jobs[1 - rank].poll_fd(), POLLIN, 0};
        ::poll(&other, 1, 1);
      }
    }
  }

  bool may_run(int rank) const { return now < jobs[rank].runs_until(lease_end); }

  Duration now = 100s;
  Duration lease_end = now + 30s;
  std::vector<api::Peer> peers;
  std::vector<GangMember> jobs;
};

TEST_F(GangMemberTest, WithoutTheServerTheJobsRunUntilTheirLeasesEnd) {
  pass(29s, {0, 1});
  EXPECT_TRUE(may_run(0) && may_run(1));
  EXPECT_EQ(jobs[0].problem(now), "");
  pass(1s, {0, 1});
  EXPECT_FALSE(may_run(0) || may_run(1));
}

TEST_F(GangMemberTest, AJobThatHasLeftKeepsNoPeerRunning) {
  pass(10s, {0, 1});
  jobs[0].leave();
  pass(kContactLength, {0, 1});
  EXPECT_FALSE(may_run(1));
  EXPECT_EQ(jobs[1].unreachable(now), std::vector{0});
}

TEST_F(GangMemberTest, OnlyFreshWordFromAServerThatThawsEndsAFreeze) {
  pass(10s, {0, 1});
  pass(kContactLength + 1s, {1});
  pass(2s, {0, 1}, 0);
  EXPECT_FALSE(may_run(1));
  jobs[1].on_server_contact(now + kContactLength, false, now);
  EXPECT_FALSE(may_run(1));
  jobs[1].on_server_contact(now, true, now);
  EXPECT_FALSE(may_run(1));
  jobs[1].on_server_contact(now + kContactLength, true, now);
  EXPECT_TRUE(may_run(1));
}

TEST_F(GangMemberTest, AFrozenJobAnswersNoHeartbeatUntilItIsThawed) {
  pass(kContactLength + 1s, {1});
  jobs[0].on_server_contact(now + kContactLength, true, now);
  pass(10s, {0, 1}, 0);
  EXPECT_FALSE(may_run(1));
  EXPECT_EQ(jobs[0].unreachable(now), std::vector{1});
  jobs[1].on_server_contact(now + kContactLength, true, now);
  pass(1s, {0, 1}, 0);
  EXPECT_EQ(jobs[0].unreachable(now), std::vector<int>());
}

TEST_F(GangMemberTest, APeerThatHasNeverAnsweredIsNamedWithItsPortUntilItDoes) {
  pass(11s, {0}, 0);
  EXPECT_NE(jobs[0].problem(now).find(fmt::format("UDP port {} of 127.0.0.1", peers[1].port)), std::string::npos);
  jobs[1].on_server_contact(now + kContactLength, true, now);
  pass(1s, {0, 1}, 0);
  EXPECT_EQ(jobs[0].problem(now), "");
}

TEST_F(GangMemberTest, AJobWhosePortIsTakenSaysSoAndRunsWhileItHasTheServer) {
  GangMember job(gang_as(1, peers), now);
  job.on_server_contact(now + kContactLength, true, now);
  EXPECT_NE(job.problem(now).find(fmt::format("UDP port {}", peers[1].port)), std::string::npos);
  EXPECT_EQ(job.runs_until(lease_end), now + kContactLength);
}

}  // namespace
}  // namespace inspan::supervisor
