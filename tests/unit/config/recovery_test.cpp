// The fields that let a task outlive its attempts: checkpoints, stop signals, retries, spares and ranges of nodes.
#include "unit/config/files.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;

RunSpec task_of(std::string_view lines) {
  return accepted(read_text(task_with(lines)));
}

std::string service_of(std::string_view lines) {
  return fmt::format("type: service\ncommands: [serve]\n{}\nport: 80\n", lines);
}

TEST(Checkpoint, IsAPathOrAMapping) {
  EXPECT_EQ(task_of("checkpoint: ckpt").checkpoint, (Checkpoint{"ckpt", 1min}));
  EXPECT_EQ(task_of("checkpoint: {path: /data/$INSPAN_ARRAY_INDEX, every: 10m}").checkpoint,
            (Checkpoint{"/data/$INSPAN_ARRAY_INDEX", 10min}));
  EXPECT_EQ(task_of("checkpoint: off").checkpoint, std::nullopt);
  expect_refused({
      {task_with("checkpoint: true"), 3, "name the file or folder"},
      {task_with("checkpoint: [a, b]"), 3, "expected a path"},
      {task_with("checkpoint: ../ckpt"), 3, "without '..'"},
      {task_with("checkpoint: ckpt/*.pt"), 3, "is a pattern"},
      {task_with("checkpoint: $HOME/ckpt"), 3, "only $INSPAN_ARRAY_INDEX"},
      {task_with("checkpoint: {every: 1m}"), 3, "'path' is missing"},
      {task_with("checkpoint: {path: a, every: 999ms}"), 3, "checkpoint.every"},
  });
}

TEST(StopSignal, IsStoredWithoutItsPrefix) {
  EXPECT_EQ(task_of("stop_signal: TERM").stop_signal, "TERM");
  EXPECT_EQ(task_of("stop_signal: sigusr1").stop_signal, "USR1");
  for (const std::string signal : {"KILL", "SIGSTOP", "SEGV", "15"})
    expect_refused({{task_with("stop_signal: " + signal), 3, "is not a signal to stop with; write USR1"}});
}

TEST(Nodes, MayBeARange) {
  EXPECT_EQ(task_of("nodes: 4..8"), (RunSpec{.commands = {"make"}, .nodes = 4, .max_nodes = 8}));
  EXPECT_EQ(task_of("nodes: 4..4"), task_of("nodes: 4"));
  EXPECT_EQ(accepted(applied(task_with("nodes: 4..8"), {{"--nodes", "2"}})), task_of("nodes: 2"));
  expect_refused({
      {task_with("nodes: 4.."), 3, "with both its ends"},
      {task_with("nodes: ..8"), 3, "with both its ends"},
      {task_with("nodes: 4-"), 3, "such as 4..8"},
      {task_with("nodes: 8..4"), 3, "write 4..8"},
      {task_with("nodes: 0..4"), 3, "not within 1..10000"},
      {task_with("nodes: 1..10001"), 3, "not within 1..10000"},
      {task_with("nodes: 1..2\nwithin: node"), 4, "2 jobs cannot be within one node"},
      {"type: task\ngroups: [{commands: a}]\nnodes: 1..2", 3, "cannot both be given"},
      // Only the least number of jobs is sure to be there.
      {"type: task\nnodes: 1..2\ncommands: ping ${{ groups[0].nodes[1].IP_ADDRESS }}", 3, "out of bounds"},
  });
}

TEST(Spares, AreNoMoreThanTheNodes) {
  EXPECT_EQ(task_of("nodes: 1..3\nspares: 3").spares, 3);
  expect_refused({
      {task_with("nodes: 2\nspares: 3"), 4, "ask for at most 2"},
      {task_with("spares: -1"), 3, "whole number"},
      {task_with("nodes: 1..10000\nspares: 1"), 4, "limit of 10000 in all"},
      {"type: task\ngroups: [{commands: a}]\nspares: 1", 3, "cannot both be given"},
  });
}

TEST(Retry, CoversTimeoutsOnlyByName) {
  EXPECT_FALSE(task_of("retry: true").retry->on_timeout);
  EXPECT_EQ(task_of("retry: {max_attempts: 3}").retry, Retry{.max_attempts = 3});
  EXPECT_EQ(task_of("retry: {on_events: [interruption, timeout]}").retry, (Retry{false, true, false, 1h, true}));
  expect_refused({
      {task_with("retry: {max_attempts: 0}"), 3, "from 1 to"},
      {task_with("retry: {on_events: [time-out]}"), 3, "write timeout"},
  });
}

TEST(RecoveryFlags, MeanWhatTheirFieldsDo) {
  using Events = std::vector<std::string>;
  const FlagValues flags = {{"--checkpoint", "new"},
                            {"--stop-signal", "SIGTERM"},
                            {"--spares", "1"},
                            {"--nodes", "2..3"},
                            {"--retry", Events{"timeout,error", "interruption"}}};
  EXPECT_EQ(accepted(applied(task_with("checkpoint: {path: old, every: 5s}\nretry: {max_attempts: 7}"), flags)),
            task_of("checkpoint: {path: new, every: 5s}\nstop_signal: TERM\nspares: 1\nnodes: 2..3\n"
                    "retry: {on_events: [timeout, error, interruption], max_attempts: 7}"));
  EXPECT_THAT(refusal(applied(task_with(""), {{"--spares", "2"}})), StartsWith("--spares: 2 spares are more"));
  EXPECT_THAT(refusal(applied(task_with(""), {{"--retry", Events{"eror"}}})), HasSubstr("write error"));
  EXPECT_EQ(refusal(applied(service_of(""), {{"--checkpoint", "a"}})), "--checkpoint: this is not for a service");
  EXPECT_THAT(refusal(applied(service_of(""), {{"--retry", Events{"timeout"}}})), StartsWith("--retry: 'timeout' is"));
}

TEST(RecoveryFields, AreRefusedWhereTheyHaveNoMeaning) {
  expect_refused({
      {service_of("retry: {on_events: [timeout]}"), 3, "'timeout' is for tasks"},
      {service_of("retry: {max_attempts: 3}"), 3, "'max_attempts' is for tasks"},
      {service_of("checkpoint: a"), 3, "in a volume"},
      {service_of("spares: 1"), 3, "write 'replicas'"},
      {service_of("nodes: 1..2"), 3, "write 'replicas'"},
      {"type: dev-environment\ncheckpoint: a", 2, "the whole working folder is saved"},
      {"type: dev-environment\nspares: 1", 2, "is for tasks"},
  });
  EXPECT_EQ(accepted(read_text(service_of("stop_signal: TERM"))).stop_signal, "TERM");
}

TEST(RecoveryFields, OfAProfileReachAServiceOnlyAsFarAsTheyApply) {
  const ScratchHome folder;
  folder.write(".inspan/profiles.yml", R"(profiles:
- {name: long, stop_signal: TERM, retry: {on_events: [timeout, error], max_attempts: 5}}
- {name: limit, retry: {on_events: timeout}}
)");
  folder.write("s.yml", service_of(""));
  EXPECT_EQ(accepted(profile_task({.name = "long"})).retry, (Retry{false, false, true, 1h, true, 5}));
  const RunSpec service = accepted(read_path("s.yml", {.name = "long"}));
  EXPECT_EQ(service.stop_signal, "TERM");
  EXPECT_EQ(service.retry, (Retry{false, false, true}));
  EXPECT_EQ(accepted(read_path("s.yml", {.name = "limit"})).retry, std::nullopt);
}

TEST(RecoveryFields, ReadBackFromTheShortForm) {
  RunSpec spec =
      task_of("nodes: 4..8\nspares: 1\ncheckpoint: {path: 'off'}\nstop_signal: TERM\nretry: {on_events: timeout}");
  spec.priority = 1;
  spec.preemptible = true;
  EXPECT_EQ(accepted(read_text(short_form_yaml(spec))), spec);
}

}  // namespace
}  // namespace inspan::config
