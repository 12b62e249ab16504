// The policy of submission, and the signals that a step gives to the server's other threads.
#include "core/control/clocks.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

class OneFinishedRun : public control::RunHistory {
 public:
  Result<std::optional<RunId>> run_with_key(const Submission& submission) const override {
    return submission.idempotency_key == "old" ? std::optional<RunId>(77) : std::nullopt;
  }
  Result<Status> final_status(RunId /*run*/) const override { return Status::failed; }
};

class Submitting : public Cluster {
 protected:
  void SetUp() override { join("a"); }

  Result<RunId> send(const std::string& user, RunSpec spec, const control::SubmitOptions& options = {},
                     const std::string& key = "") {
    return control::on_submit(state, {.project = "main", .user = user, .idempotency_key = key, .spec = std::move(spec)},
                              now, options, OneFinishedRun());
  }

  static control::SubmitOptions updating(bool inputs_differ) {
    return {.inputs_differ = [=](const Submission& /*live*/, const Submission& /*wanted*/) { return inputs_differ; }};
  }
};

TEST_F(Submitting, ARepeatedRequestReturnsItsRunThoughThatHasFinished) {
  EXPECT_EQ(send("ann", {}, {}, "old"), 77_run);
  EXPECT_THAT(state.runs, IsEmpty());
}

TEST_F(Submitting, ALiveRunIsUpdatedOnlyIfThatIsAskedForAndItsInputsAreTheSame) {
  const RunId id = send("ann", {.name = "train"}).value();
  const RunSpec changed{.name = "train", .priority = 5};
  EXPECT_EQ(send("ann", changed).error().kind, ErrorKind::conflict);
  EXPECT_EQ(send("ann", changed, updating(true)).error().kind, ErrorKind::conflict);
  EXPECT_EQ(send("ann", changed, updating(false)), id);
  EXPECT_EQ(state.runs.at(id).spec().priority, 5);
}

TEST_F(Submitting, AnUpdateThatIsRepeatedInTheSameStepUndoesNoLaterOne) {
  const RunId id = send("ann", {.name = "train"}).value();
  for (const int priority : {2, 3, 2})
    EXPECT_EQ(send("ann", {.name = "train", .priority = priority}, updating(false), std::to_string(priority)), id);
  EXPECT_EQ(state.runs.at(id).spec().priority, 3);
}

TEST_F(Submitting, AColleaguesRunIsNeverReplacedThoughItCameInTheSameStep) {
  ASSERT_TRUE(send("ann", {.name = "train"}));
  EXPECT_EQ(send("bob", {.name = "train", .priority = 5}, updating(false)).error().message,
            "a run named train is still active, and is ann's (id 1); choose another name");
}

TEST_F(Submitting, ADependencyThatHasFailedSinceItWasLookedUpRulesTheRunOut) {
  EXPECT_EQ(send("bob", {}, {.after = {{77_run, "prepare", "ann", Status::running}}}).error().message,
            "it is to run after ann's prepare, which has already ended as failed");
  EXPECT_TRUE(send("bob", {}, {.after = {{77_run, "prepare", "ann", Status::running, false}}}));
}

TEST_F(Submitting, AProjectCannotBeRemovedInTheStepThatGivesItARun) {
  const RunId id = send("ann", {}).value();
  control::on_stop(state, id, DesiredState::stop, "ann", now);
  EXPECT_FALSE(control::on_remove_project(state, "main", now));
  EXPECT_TRUE(control::on_remove_project(state, "vision", now));
}

TEST_F(Submitting, AStepSignalsPoliciesConnectionsAndJumpsOfTheClockOnce) {
  cut("a");
  ASSERT_TRUE(control::on_projects(state, {ProjectPolicy{"vision"}}, "root", now));
  control::on_hello(state, {"a", "lab", (last_link = last_link.next())}, agents.at("a").hello, now);
  control::on_clock_step(state, 1h, now += 1h);
  const control::Signals signals = control::finish_step(state, now).signals;
  EXPECT_TRUE(signals.clock_jumped);
  EXPECT_THAT(signals.connected_nodes, ElementsAre("a"));
  EXPECT_THAT(signals.applied_projects, ElementsAre("vision"));
  EXPECT_FALSE(control::finish_step(state, now).signals.clock_jumped);
}

}  // namespace
}  // namespace inspan::testing
