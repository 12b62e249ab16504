#include "agent/link/lease_renewer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "agent/attempt/lease_pipe.h"
#include "base/os/clock.h"
#include "base/os/process.h"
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
    const std::optional<LeaseRenewal> renewal = attempt::read_renewal(fifo);
    return renewal ? std::optional(renewal->length) : std::nullopt;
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
  while (attempt::write_renewal(fifo, {})) {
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

}  // namespace
}  // namespace inspan::agent
