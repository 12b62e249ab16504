#include "agent/link/lease_renewer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <set>

#include "agent/attempt/lease_pipe.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "core/policy/gang_fence.h"
#include "unit/agent/support.h"
#include "unit/ids.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

// The test stands in for the server, and for the supervisor of one leased attempt.
class LeaseRenewerTest : public OnLoop {
 protected:
  void SetUp() override {
    OnLoop::SetUp();
    leased = {.key = {1_run}, .folder = {folder}, .record = {.leased = true}};
    ASSERT_EQ(::mkfifo(leased.folder.lease().c_str(), 0600), 0);
    fifo = os::open_file(leased.folder.lease(), O_RDWR | O_NONBLOCK).value();
    renewer.on_message({.welcome = api::Welcome{.gives_leases = true}});
  }

  void TearDown() override {
    if (job > 0 && ::kill(job, SIGKILL) == 0) os::wait_for(job);
    OnLoop::TearDown();
  }

  // Returns the time at which the renewed lease ends.
  Duration renew(Duration length, bool thaws = true) {
    const Duration now = os::uptime();
    renewer.on_message({.lease = LeaseRenewal{now, length, thaws}});
    return now + length;
  }

  std::optional<Duration> end_given_to_supervisor() const {
    const std::optional<attempt::LeaseMessage> message = attempt::read_lease_message(fifo);
    return message ? std::optional(message->until) : std::nullopt;
  }

  // Returns whether the job has been stopped (WUNTRACED) or continued (WCONTINUED) since the last call.
  bool job_has(int change) const { return ::waitpid(job, nullptr, change | WNOHANG) == job; }

  RecordingLink link;
  LeaseRenewer renewer{loop, link};
  LocalAttempt leased;
  os::Fd fifo;
  pid_t job = 0;
};

TEST_F(LeaseRenewerTest, TheServerIsToldOnceTheSupervisorsHaveTheirFirstRenewal) {
  renewer.on_attempt_changed(leased);
  EXPECT_FALSE(link.sent.back().message.lease->has_renewed);
  const Duration end = renew(1h);
  EXPECT_EQ(end_given_to_supervisor(), end);
  EXPECT_TRUE(link.sent.back().message.lease->has_renewed);
}

TEST_F(LeaseRenewerTest, TheServerIsNotToldWhileASupervisorReadsNothing) {
  renewer.on_attempt_changed(leased);
  while (attempt::write_lease_message(fifo, {})) {
  }
  renew(1h);
  EXPECT_FALSE(link.sent.back().message.lease->has_renewed);
}

TEST_F(LeaseRenewerTest, RequestsGoOnWithoutAnAnswer) {
  renew(100ms);
  link.take();
  EXPECT_TRUE(eventually([&] { return link.sent.size() >= 2; }));
}

TEST_F(LeaseRenewerTest, ANewAttemptGetsTheCurrentLeaseAtOnce) {
  const Duration end = renew(1h);
  renewer.on_attempt_changed(leased);
  EXPECT_EQ(end_given_to_supervisor(), end);
}

TEST_F(LeaseRenewerTest, AnAttemptThatWasOrderedKilledGetsNoRenewal) {
  renewer.on_attempt_changed(leased);
  renewer.on_message({.orders = Orders{.attempts = {{leased.key, DesiredState::kill}}}});
  renew(1h);
  EXPECT_EQ(end_given_to_supervisor(), std::nullopt);
}

TEST_F(LeaseRenewerTest, TheJobOfAStuckSupervisorIsFrozenAtExpiryUntilARenewalThawsIt) {
  job = os::spawn({.argv = {"sleep", "1000"}}).value();
  leased.supervisor = ::getpid();
  leased.progress.started_at = Time();
  renewer.on_attempt_changed(leased);
  renew(1h);
  renew(50ms);
  ASSERT_TRUE(eventually([&] { return job_has(WUNTRACED); }));

  renew(1h, false);
  EXPECT_FALSE(job_has(WCONTINUED));
  renew(1h);
  EXPECT_TRUE(eventually([&] { return job_has(WCONTINUED); }));
}

class FencedRenewerTest : public LeaseRenewerTest {
 protected:
  using Kind = attempt::LeaseMessage::Kind;

  void SetUp() override {
    LeaseRenewerTest::SetUp();
    job = os::spawn({.argv = {"sleep", "1000"}}).value();
    leased.record.provenance = Provenance{.fenced = true};
    leased.supervisor = ::getpid();
    leased.progress.started_at = Time();
    renewer.on_attempt_changed(leased);
  }

  std::set<Kind> read_as_supervisor() const {
    std::set<Kind> kinds;
    while (const auto message = attempt::read_lease_message(fifo)) kinds.insert(message->kind);
    return kinds;
  }
};

TEST_F(FencedRenewerTest, EachRenewalIsFollowedByContactThatCountsFromTheRequest) {
  const Duration asked_at = renew(1h) - 1h;
  EXPECT_EQ(end_given_to_supervisor(), asked_at + 1h);
  const attempt::LeaseMessage contact = attempt::read_lease_message(fifo).value();
  EXPECT_EQ(contact.kind, Kind::server_contact);
  EXPECT_EQ(contact.until, asked_at + kContactLength);
}

TEST_F(FencedRenewerTest, RequestsAreFrequentUntilTheJobHasEnded) {
  renew(1h);
  EXPECT_TRUE(link.take().back().message.lease->is_frequent);
  leased.progress.ending.emplace();
  renewer.on_attempt_changed(leased);
  ASSERT_TRUE(eventually([&] { return !link.sent.empty(); }));
  EXPECT_FALSE(link.sent.back().message.lease->is_frequent);
}

TEST_F(FencedRenewerTest, TheJobOutlastsItsLeaseUntilItsSupervisorIsStuck) {
  const Duration lease_end = renew(50ms);
  ASSERT_TRUE(eventually([&] {
    EXPECT_FALSE(read_as_supervisor().contains(Kind::frozen));
    return os::uptime() > lease_end + kSupervisorPatience + 1s;
  }));
  EXPECT_FALSE(job_has(WUNTRACED));

  ASSERT_TRUE(eventually([&] { return job_has(WUNTRACED); }));
  renew(1h, false);
  EXPECT_FALSE(job_has(WCONTINUED));
  renew(1h);
  EXPECT_TRUE(eventually([&] { return job_has(WCONTINUED); }));
  EXPECT_TRUE(read_as_supervisor().contains(Kind::frozen));
}

TEST_F(FencedRenewerTest, AJobThatWasOrderedKilledIsFrozenIfItsSupervisorIsStuck) {
  renewer.on_message({.orders = Orders{.attempts = {{leased.key, DesiredState::kill}}}});
  renew(1h);
  EXPECT_TRUE(eventually([&] { return job_has(WUNTRACED); }));
}

}  // namespace
}  // namespace inspan::agent
