#include "core/control/runs/backlog.h"

#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using ::testing::HasSubstr;

class Backlogs : public Cluster {
 protected:
  std::string outcome(const RunSpec& spec, const std::string& user = "ann", const std::string& project = "main") {
    const Result<RunId> id = try_submit(spec, "", user, project);
    return id ? "taken" : id.error().message;
  }

  // Gives how many were taken before the first refusal.
  int flood(const RunSpec& spec, const std::string& user = "ann", const std::string& project = "main") {
    int taken = 0;
    while (taken < 1000 && outcome(spec, user, project) == "taken") ++taken;
    return taken;
  }

  static RunSpec waiting() { return retried({}); }

  static RunSpec of_size(Bytes size) {
    RunSpec spec = waiting();
    spec.argv = {std::string(static_cast<std::size_t>(size.value), 'x')};
    return spec;
  }
};

TEST_F(Backlogs, UsersAndProjectsHaveLimitsOnWaitingRuns) {
  apply({{.name = "main",
          .limits = {.project = {.waiting_runs = 7},
                     .per_user = {.waiting_runs = 2},
                     .users = {{"bob", {.waiting_runs = 4}}, {"cy", {.runs = 1}}}}}});
  EXPECT_EQ(flood(waiting()), 2);
  EXPECT_THAT(outcome(waiting()), HasSubstr("user ann has 2 runs waiting, and the limit is 2"));
  EXPECT_EQ(flood(waiting(), "bob"), 4);
  EXPECT_EQ(flood(waiting(), "cy"), 1);
  EXPECT_THAT(outcome(waiting(), "cy"), HasSubstr("project main has 7 runs waiting"));
  EXPECT_EQ(outcome(waiting(), "ann", "other"), "taken");

  restart_after(1s);
  EXPECT_EQ(flood(waiting()), 0);
  stop(1_run);
  EXPECT_EQ(flood(waiting()), 1);
}

TEST_F(Backlogs, RunsThatHaveNodesDoNotCountAndAnArrayCountsOnce) {
  apply({{.name = "main", .limits = {.per_user = {.waiting_runs = 2}}}});
  join("n1", machine(4, gigabytes(400), 0));
  RunSpec array = waiting();
  array.array = Array{0, 99};
  const RunId id = submit(array);
  EXPECT_EQ(run(id).elements->made, 5);
  EXPECT_EQ(flood(waiting()), 1);
}

TEST_F(Backlogs, NothingIsCountedOnceAllHasEnded) {
  join("n1");
  RunSpec array = waiting();
  array.array = Array{0, 1};
  submit(array);
  for (const RunId element : {2_run, 3_run}) {
    start(element);
    exit_with(element, 0);
  }
  EXPECT_EQ(status(1_run), Status::done);
  EXPECT_THAT(state.backlogs, IsEmpty());
}

TEST_F(Backlogs, AUsersMemoryIsBoundedAcrossProjectsUntilALimitAllowsMore) {
  const RunSpec large = of_size(control::kBacklogMemoryPerUser / 4);
  EXPECT_EQ(flood(large), 3);
  EXPECT_THAT(outcome(large, "ann", "other"), HasSubstr("of the server's memory"));
  EXPECT_EQ(outcome(waiting()), "taken");
  apply({{.name = "main", .limits = {.per_user = {.waiting_runs = 17'000}}}});
  EXPECT_EQ(flood(large), 1);
}

TEST_F(Backlogs, AServiceIsChargedForEveryReplicaThatItMayHave) {
  RunSpec service = of_size(kMegabyte);
  service.service = Service{.replicas = {0, 150}};
  EXPECT_EQ(flood(service), 1);
}

TEST_F(Backlogs, ManySchedulesThatAreDueTogetherTakeSeveralSteps) {
  RunSpec schedule = waiting();
  schedule.schedule = {"* * * * *"};
  for (int count = 0; count < 300; ++count) submit(schedule);
  now += 1min;
  step();
  EXPECT_LT(state.runs.size(), 600U);
  pass(1s);
  EXPECT_EQ(state.runs.size(), 600U);
}

TEST_F(Backlogs, AnArrayOfLargeRunsStartsOnlyAsManyAsItsMemoryAllows) {
  join("n1");
  RunSpec array = of_size(control::kBacklogMemoryPerUser * 2 / 9);
  array.array = Array{0, 9};
  const RunId id = submit(array);
  EXPECT_EQ(run(id).elements->made, 3);
  start(id + 1);
  exit_with(id + 1, 0);
  EXPECT_EQ(run(id).elements->made, 4);
}

}  // namespace
}  // namespace inspan::testing
