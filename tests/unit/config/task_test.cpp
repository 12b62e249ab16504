// A task's fields, from files, requests and flags.
#include <fcntl.h>
#include <unistd.h>

#include "unit/config/files.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::optional<std::string> only_home(const std::string& name) {
  return name == "HOME" ? std::optional<std::string>("/home/${{me}}") : std::nullopt;
}

TEST(Task, EveryFieldIsRead) {
  const RunSpec expected{.name = "a",
                         .commands = {"make", "true"},
                         .env = {{"A", "b=c"}, {"EMPTY", ""}, {"HOME", std::nullopt}},
                         .shell = "/bin/zsh",
                         .working_dir = "/data",
                         .resources = {.shm_size = kGigabyte},
                         .nodes = 2,
                         .priority = 100,
                         .max_duration = 90min,
                         .stop_duration = 0s,
                         .retry = Retry{false, false, true, 2h}};
  EXPECT_EQ(accepted(read_text(R"(type: task
name: a
commands: [make, true]
env: [A=b=c, EMPTY=, HOME]
shell: /bin/zsh
working_dir: /data
resources: {shm_size: 1GB}
nodes: 2
priority: 100
max_duration: 1h30m
stop_duration: 0
retry: {on_events: [error], duration: 2h}
)")),
            expected);
}

TEST(Task, SwitchesAndNullsGiveDefaultsOrNoLimit) {
  const RunSpec plain{.commands = {"make"}};
  EXPECT_EQ(accepted(read_text("type: task\ncommands: make")), plain);
  EXPECT_EQ(accepted(read_text(task_with("name:\nenv:\nresources:\nargv: []\nstop_duration:"))), plain);
  EXPECT_EQ(accepted(read_text(task_with("max_duration: true\nstop_duration: true\nretry: No"))), plain);
  EXPECT_TRUE(accepted(read_text(task_with("max_duration: off"))).endless);
  EXPECT_EQ(accepted(read_text(task_with("stop_duration: false"))).stop_duration, std::nullopt);
  EXPECT_EQ(accepted(read_text(task_with("retry: true"))).retry, Retry{});
}

TEST(Task, AWrongKeyGetsTheLikeliestFix) {
  expect_refused({
      {"type: task\ncomands: [make]", 2, "unknown key 'comands'; did you mean 'commands'?"},
      {"tpye: task\ncommands: [make]", 1, "did you mean 'type'?"},
      {task_with("NAME: a"), 3, "did you mean 'name'?"},
      {task_with("max-duration: 1h"), 3, "did you mean 'max_duration'?"},
      {task_with("gpu: 1"), 3, "unknown key 'gpu'; it goes under 'resources'"},
      {task_with("gpus: 1"), 3, "'gpu' goes under 'resources'"},
      {task_with("resources:\n  nodes: 2"), 4, "it goes at the top level"},
      {task_with("resources:\n  count: 2"), 4, "under 'resources.cpu' or under 'resources.gpu'"},
      {task_with("resources: {gpu:1}"), 3, "a space after the colon"},
      {task_with("resources:\n  accelerator: 1"), 4, "the keys here are cpu, memory, gpu, disk and shm_size"},
      {task_with("tags: {a: b}"), 3, "'tags' belongs in the fleet's file"},
      {task_with("instances:"), 3, "'instances' is not supported; put those machines in a fleet"},
      {task_with("instanses: 2"), 3, "'instances', is not supported"},
      {"type: task\ngroups:\n- gpu: 1", 3, "it goes under 'resources'"},
      {task_with("\"\\e" + std::string(200, 'x') + "\": 1"), 3, "'\\x1b" + std::string(59, 'x') + "...'"},
  });
}

TEST(Task, AWrongValueGetsItsLineAndAFix) {
  expect_refused({
      {"commands: [make]", 1, "add 'type: task'"},
      {"domain: a\ntype: gateway", 2, "the server is the gateway"},
      {"type: Task", 1, "write task, service"},
      {"type: task\ncommands: []", 1, "nothing to run"},
      {task_with("argv: [make]"), 3, "'commands' (line 2) and 'argv' (line 3)"},
      {"type: task\ncommands:\n- make\n- echo loss: 1", 4, "put it in quotes"},
      {"type: task\ncommands:\n- make\n-\n\n- ls", 4, "empty or null"},
      {"type: task\ncommands: [' ']", 2, "a command is empty"},
      {"type: task\nargv: make all", 2, "a list of words"},
      {"type: task\nargv: ['']", 2, "the program's name is empty"},
      {task_with("name: My_Run.2!"), 3, "try 'My_Run_2'"},
      {task_with("name: lr_0.1"), 3, "would mean element 1 of an array named 'lr_0'; try 'lr_0_1'"},
      {task_with("name: a/b"), 3, "try 'a-b'"},
      {"type: service\nport: 80\nname: My_Web\ncommands: [serve]", 3,
       "part of a host name, so it has only a-z, 0-9 and '-'; try 'my-web'"},
      {"type: dev-environment\nname: My_Box", 2, "no capitals or dots; try 'my_box'"},
      {task_with("hyperparameters: 1"), 3, "which the manual lists; the first are type, name,"},
      {task_with("name: 7b"), 3, "try 'run-7b'"},
      {task_with("name: " + std::string(42, 'a')), 3, "try '" + std::string(41, 'a') + "'"},
      {task_with("env:\n- A=1\n- A"), 5, "'A' is given twice, here and on line 4"},
      {task_with("env:\n  MY-VAR: 1"), 4, "'MY-VAR' is not a variable's name"},
      {task_with("shell: zsh"), 3, "absolute path"},
      {task_with("working_dir: ~/src"), 3, "not an absolute path"},
      {task_with("nodes: 0"), 3, "from 1 to 10000"},
      {task_with("nodes: 1.5"), 3, "whole number"},
      {task_with("priority: 101"), 3, "from 0 to 100"},
      {task_with("max_duration: 0"), 3, "write 'off' for no limit"},
      {task_with("retry: 3"), 3, "expected true, false or a mapping"},
      {task_with("retry: {on_events: []}"), 3, "the list is empty"},
      {task_with("retry: {on_events: [no_capacity]}"), 3, "write no-capacity"},
  });
}

TEST(Task, LimitsKeepExecFromFailing) {
  const std::string large(110 * 1024, 'x');
  std::string many = "type: task\ncommands:\n";
  for (int i = 0; i < 1000; ++i) many += "- make\n";
  EXPECT_EQ(accepted(read_text(many)).commands.size(), 1000);
  EXPECT_EQ(accepted(read_text(task_with("env: [A=" + std::string(128 * 1024 - 3, 'x') + "]"))).env.size(), 1);
  expect_refused({
      {many + "- make", 2, "limit of 1000 commands"},
      {"type: task\ncommands: " + std::string(64 * 1024 + 1, 'x'), 2, "limit of 64KB"},
      {"type: task\nargv: [" + std::string(128 * 1024, 'x') + "]", 2, "limit of 128KB"},
      {"type: task\nargv: [&a " + large + ", *a, *a, *a, *a]", 2, "limit of 512KB"},
      {task_with("env: [A=" + std::string(128 * 1024 - 2, 'x') + "]"), 3, "limit of 128KB"},
      {task_with("env: {A: &a " + large + ", B: *a, C: *a, D: *a, E: *a}"), 3, "limit of 512KB"},
  });
  const VariableLookup huge = [](const std::string&) { return std::string(128 * 1024, 'x'); };
  EXPECT_THAT(refusal(applied(task_with("env: [A]"), {}, huge)), HasSubstr("limit of 128KB"));
}

TEST(Task, DstacksObsoleteFieldsPassOnlyWhereTheyDoNothing) {
  EXPECT_EQ(accepted(read_text(task_with("dstack: false\nhome_dir: /root\nsetup: []"))), RunSpec{.commands = {"make"}});
  expect_refused({
      {task_with("dstack: true"), 3, "without credentials"},
      {task_with("setup: [make]"), 3, "move its entries"},
  });
}

TEST(Task, ErrorsNeverShowAVariablesValue) {
  for (const char* env : {" A=hunter2", " [A-B=hunter2]", " [A hunter2]", " [A hunter2=]", " {A=hunter2}",
                          " {A=hunter2, A=hunter2}", " [A=hunter2, A=hunter2]", " [{A: hunter2}]", " {A: [hunter2]}",
                          " {A: !hunter2 }", " {A: *hunter2}", " {A: '${{hunter2}}'}", " {A: \"hunter2\\0\"}"}) {
    EXPECT_THAT(refusal(read_text(task_with(std::string("env:") + env))),
                AllOf(StartsWith("t.yml:3: "), Not(HasSubstr("hunter2"))));
  }
}

TEST(Task, ARequestNeedsNoTypeAndItsErrorsNameTheField) {
  const RunSpec spec = accepted(from_json(R"({"argv": ["sleep", 1.5], "env": {"A": true}, "max_duration": 60})"));
  EXPECT_EQ(spec, (RunSpec{.argv = {"sleep", "1.5"}, .env = {{"A", "true"}}, .max_duration = 1min}));
  EXPECT_THAT(refusal(from_json(R"({"argv": ["a"], "resources": {"cpu": -1}})")), StartsWith("resources.cpu: '-1'"));
  EXPECT_THAT(refusal(from_json(R"({"argv": ["a"], "env": ["A"]})")), StartsWith("env: 'A' has no value"));
  EXPECT_THAT(refusal(from_json(R"({"argv": ["a", "\u0000"]})")), StartsWith("argv[1]: a NUL byte"));
  EXPECT_THAT(refusal(from_json(R"({"argv": ["a"], "commands": "b"})")), HasSubstr("'commands' and 'argv' cannot"));
  EXPECT_THAT(refusal(from_json("[]")), StartsWith("expected a mapping"));
}

TEST(Task, ADashIsStandardInput) {
  const ScratchFolder folder;
  const os::Fd original(::dup(STDIN_FILENO));
  const os::Fd file = os::open_file(folder.write("t.yml", task_with("nodes: x")), O_RDONLY).value();
  ::dup2(file.get(), STDIN_FILENO);
  EXPECT_THAT(refusal(read_path("-")), StartsWith("<stdin>:3: nodes"));
  ::dup2(original.get(), STDIN_FILENO);
}

TEST(Task, OurFileNamesComeBeforeDstacks) {
  const ScratchHome folder;
  EXPECT_THAT(refusal(find_task_file()), HasSubstr("-f"));
  for (const char* name : {".dstack.yaml", ".dstack.yml", "inspan.yaml", "inspan.yml"}) {
    folder.write(name, "");
    EXPECT_EQ(accepted(find_task_file()), name);
  }
}

using Words = std::vector<std::string>;

TEST(Flags, ReplaceWholeFieldsButAddVariables) {
  const RunSpec file = accepted(read_text(task_with("env: [A=1, B=1, C, HOME]\nresources: {gpu: 'L4:2', cpu: 3}")));
  const FlagValues flags{{"--name", "b"},
                         {"--gpu", "1"},
                         {"--memory", "1G"},
                         {"--disk", "2G.."},
                         {"--nodes", "2"},
                         {"--priority", "3"},
                         {"--max-duration", "1h"},
                         {"--stop-duration", "off"},
                         {"--env", Words{"B=2", "C=2", "C=3"}}};
  EXPECT_EQ(accepted(with_flags(file, {flags}, only_home)),
            accepted(applied(task_with("name: b\nenv: [A=1, B=2, C=3, HOME]\nnodes: 2\npriority: 3\nmax_duration: 1h\n"
                                       "stop_duration: off\nresources: {gpu: 1, cpu: 3, memory: 1, disk: 2..}"),
                             {}, only_home)));
}

TEST(Flags, WorkOnABareCommandAndNameThemselvesInErrors) {
  const RunSpec bare{.argv = {"true"}};
  EXPECT_EQ(accepted(with_flags(bare, {}, nullptr)), bare);
  EXPECT_EQ(to_text(accepted(with_flags(bare, {.values = {{"--cpu", "0.5"}}}, nullptr)).resources), "cpu=0.5");
  EXPECT_THAT(refusal(with_flags(bare, {.values = {{"--gpu", ""}}}, nullptr)), StartsWith("--gpu: "));
  EXPECT_THAT(refusal(with_flags(bare, {.values = {{"--max-duration", "0"}}}, nullptr)),
              StartsWith("--max-duration: "));
  EXPECT_THAT(refusal(with_flags(bare, {.values = {{"--env", Words{"TOKEN"}}}}, only_home)),
              StartsWith("--env: 'TOKEN' has no value"));
}

TEST(Flags, ReplaceListsButAddPorts) {
  const RunSpec spec =
      accepted(applied(task_with("after: a\nfleets: a\nports: [80, 90]"), {{"--image", "debian"},
                                                                           {"--after", Words{"b", "c.1"}},
                                                                           {"--fleet", Words{"b"}},
                                                                           {"--port", Words{"8080:80", "*:70"}}}));
  EXPECT_EQ(spec,
            accepted(read_text(task_with("image: debian\nafter: [b, c.1]\nfleets: b\nports: [8080:80, 90, '*:70']"))));
  EXPECT_EQ(accepted(applied(task_with("array: 5"), {{"--array-limit", "2"}})).array, (Array{0, 4, 2}));
  EXPECT_EQ(accepted(applied(task_with("array: {range: 5, limit: 2}"), {{"--array", "1..2"}})).array, (Array{1, 2}));

  const RunSpec grouped =
      accepted(applied("type: task\nimage: a\ngroups: [{}, {ports: 80}]", {{"--port", Words{"1:80", "90"}}}));
  EXPECT_THAT(grouped.groups.at(0).ports, ElementsAre(Port{90, 90}));
  EXPECT_THAT(grouped.groups.at(1).ports, ElementsAre(Port{1, 80}));
}

TEST(Flags, CannotBreakARuleBetweenFields) {
  const auto refused = [](std::string_view lines, const FlagValues& flags) {
    return refusal(applied(task_with(lines), flags));
  };
  EXPECT_THAT(refused("python: 3.12", {{"--image", "debian"}}), StartsWith("--image: 'image' and 'python' cannot"));
  EXPECT_THAT(refused("ports: 80", {{"--array", "3"}}), StartsWith("--array: 'array' and 'ports' cannot"));
  EXPECT_THAT(refused("array: 3", {{"--port", Words{"80"}}}), StartsWith("--port: 'array' and 'ports' cannot"));
  EXPECT_THAT(refused("ports: 80", {{"--port", Words{"80:90"}}}), StartsWith("--port: local port 80"));
  EXPECT_THAT(refused("", {{"--array-limit", "3"}}), StartsWith("--array-limit: the task is not an array"));
  EXPECT_THAT(refused("", {{"--after", Words{"a,b"}}}), StartsWith("--after: 'a,b' is not one run"));
  EXPECT_THAT(refused("max_duration: 1h\nwarning: 5m", {{"--max-duration", "5m"}}),
              StartsWith("--max-duration: 'warning'"));

  const char* const grouped = "type: task\ngroups: [{commands: make}]";
  EXPECT_THAT(refusal(applied(grouped, {{"--nodes", "2"}})), StartsWith("--nodes: 'groups' and 'nodes' cannot"));
  EXPECT_THAT(refusal(applied(grouped, {{"--gpu", "2"}})), StartsWith("--gpu: each of the task's groups"));
}

TEST(Flags, SwitchesGiveTheirKeyAValue) {
  EXPECT_EQ(
      accepted(applied(task_with("preemptible: true"),
                       {{"--no-preemptible", true}, {"--spread", true}, {"--reuse", true}, {"--spot-auto", true}})),
      accepted(read_text(task_with("preemptible: false\nspread: true\ncreation_policy: reuse\nspot_policy: auto"))));
  EXPECT_TRUE(accepted(applied(task_with("spread: true"), {{"--spread", false}})).spread);
}

TEST(Flags, TwoThatReplaceOneKeyExcludeEachOther) {
  EXPECT_EQ(refusal(applied(task_with(""), {{"--preemptible", true}, {"--no-preemptible", true}})),
            "give --preemptible or --no-preemptible, not both");
  EXPECT_EQ(refusal(applied(task_with(""), {{"--on-demand", true}, {"--spot-policy", "spot"}})),
            "give only one of --spot, --on-demand, --spot-auto and --spot-policy");
}

TEST(Flags, AreRefusedForAKindOfRunThatLacksTheKey) {
  EXPECT_EQ(refusal(applied("type: service\ncommands: [serve]\nport: 80", {{"--nodes", "2"}})),
            "--nodes: this is not for a service");
}

}  // namespace
}  // namespace inspan::config
