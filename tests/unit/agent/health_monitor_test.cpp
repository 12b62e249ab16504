#include "agent/node/health_monitor.h"

#include <atomic>

#include <gmock/gmock.h>

#include "unit/agent/support.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

class HealthMonitorTest : public OnLoop {
 protected:
  using Answer = std::optional<std::optional<std::string>>;

  // Returns the monitor of a node that has only the check of its data disk, and the script if there is one. `disk` gets
  // the number of the call, from 1.
  HealthMonitor monitor_with(HealthSettings settings, const std::function<CheckResult(int)>& disk) {
    host.hardware.pods = PodMode::only;
    return {loop,
            std::move(settings),
            {.host = host,
             .data_folder = "/data",
             .jobs = [] { return 0; },
             .on_change = [] {},
             .check_disks = [disk, calls = disk_calls](auto&&... /*unused*/) { return disk(++*calls); }}};
  }

  // Returns a disk that hangs until `hung` is released, and fails only its first check if `first_failure` is given.
  std::function<CheckResult(int)> slow_disk(const std::optional<std::string>& first_failure = std::nullopt) const {
    return [first_failure, wait = hung.call()](int call) {
      wait();
      return CheckResult{.failure = call == 1 ? first_failure : std::nullopt};
    };
  }

  static void examine(HealthMonitor& monitor, Answer& answer) {
    monitor.examine(false, false, [&answer](const std::optional<std::string>& fault) { answer.emplace(fault); });
  }

  HostInfo host;
  HungDisk hung;
  std::shared_ptr<std::atomic<int>> disk_calls = std::make_shared<std::atomic<int>>();
};

TEST_F(HealthMonitorTest, AHungDiskIsAFaultThatTakesOneCallAndEndsWhenTheDiskAnswers) {
  HealthMonitor monitor = monitor_with({.stall_timeout = 20ms}, slow_disk());
  Answer waited;
  examine(monitor, waited);
  ASSERT_TRUE(eventually([&] { return waited.has_value(); }));
  EXPECT_THAT(waited->value_or(""), testing::StartsWith("its data disk (/data) has not answered for"));
  EXPECT_EQ(monitor.hung_disk(), *waited);

  Answer at_once;
  examine(monitor, at_once);
  monitor.tick();
  EXPECT_EQ(at_once, waited);

  hung.release();
  ASSERT_TRUE(eventually([&] { return !monitor.fault(); }));
  EXPECT_FALSE(monitor.hung_disk());
  EXPECT_EQ(*disk_calls, 1);
}

TEST_F(HealthMonitorTest, AnExaminationIsNotAnsweredByACheckThatBeganBeforeIt) {
  HealthMonitor monitor = monitor_with({.stall_timeout = 1h}, slow_disk("it was full"));
  monitor.tick();
  EXPECT_FALSE(monitor.is_ready());
  Answer answer;
  examine(monitor, answer);
  hung.release();
  ASSERT_TRUE(eventually([&] { return answer.has_value(); }));
  EXPECT_EQ(*answer, std::nullopt);
  EXPECT_TRUE(monitor.is_ready());
}

TEST_F(HealthMonitorTest, AJobsEndDoesNotWaitForADiskThatHasBegunToHang) {
  HealthMonitor monitor = monitor_with({.stall_timeout = 1h}, slow_disk());
  int answers = 0;
  monitor.read_disks([&] { ++answers; });
  ASSERT_TRUE(eventually([&] { return answers > 0; }));
  hung.release();
  ASSERT_TRUE(eventually([&] { return monitor.is_ready(); }));
  EXPECT_EQ(answers, 1);
}

TEST_F(HealthMonitorTest, TheNextJobWaitsForTheScriptThatFollowsTheLast) {
  HealthMonitor monitor = monitor_with({.script = "echo $INSPAN_HEALTH_REASON; exit 3"}, slow_disk());
  monitor.on_job_ended();
  Answer seen_by_next_job;
  monitor.after_script([&] { seen_by_next_job.emplace(monitor.fault()); });
  ASSERT_TRUE(eventually([&] { return seen_by_next_job.has_value(); }));
  EXPECT_EQ(*seen_by_next_job, "its health check exited with code 3: job-ended");
}

TEST_F(HealthMonitorTest, AThoroughTrialRunsTheScript) {
  HealthMonitor monitor = monitor_with({.script = "echo $INSPAN_HEALTH_REASON; exit 3"}, slow_disk());
  hung.release();
  Answer answer;
  monitor.take_trial(true, [&](const std::optional<std::string>& fault) { answer.emplace(fault); });
  ASSERT_TRUE(eventually([&] { return answer.has_value(); }));
  EXPECT_EQ(*answer, "its health check exited with code 3: suspected");
}

}  // namespace
}  // namespace inspan::agent
