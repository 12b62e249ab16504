// Containers, transfers, groups, timing and templates.
#include "unit/config/files.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

RunSpec task(std::string_view lines) {
  return accepted(read_text(task_with(lines)));
}

TEST(Container, EveryFieldIsRead) {
  const RunSpec expected{.image = "ghcr.io/a/b:1",
                         .privileged = true,
                         .user = "1000:staff",
                         .entrypoint = {{"sh", "-c", "a \"b\" \\n", "", "c d'"}},
                         .registry_auth = RegistryAuth{"${{ env.ME }}", "${{ secrets.TOKEN }}"},
                         .volumes = {{"/mnt/a", "/a"}, {"/mnt/b", "/b", true}}};
  EXPECT_EQ(accepted(read_text(R"(type: task
image: ghcr.io/a/b:1
privileged: yes
user: 1000:staff
entrypoint: sh -c "a \"b\" \n" '' c\ d"'"
registry_auth:
  username: ${{ env.ME }}
  password: ${{ secrets.TOKEN }}
volumes: [/mnt//a/:/a, {instance_path: /mnt/b, path: /b, optional: true}]
)")),
            expected);
  EXPECT_EQ(task("python: 3.10").python, "3.10");
  EXPECT_EQ(accepted(from_json(R"({"commands": "a", "python": 3.10})")).python, "3.10");
  EXPECT_TRUE(task("docker: true").privileged);
  EXPECT_TRUE(task("image: a\nnvcc: true").nvcc);
}

TEST(Container, ADstackFileGetsOneUnlessItDeclines) {
  const ScratchFolder folder;
  for (const std::string name : {".dstack.yml", "train.dstack.yaml"}) {
    EXPECT_TRUE(accepted(read_path(folder.write(name, task_with("user: me")))).container);
    EXPECT_FALSE(accepted(read_path(folder.write(name, task_with("container: false")))).in_container());
  }
  EXPECT_FALSE(accepted(read_path(folder.write("dstack.yml", task_with("")))).in_container());
}

TEST(Container, MistakesGetTheirLines) {
  expect_refused({
      {task_with("python: 3.12\nimage: a"), 4, "'image' (line 4) and 'python' (line 3)"},
      {task_with("image: a\ndocker: true"), 4, "'image' (line 3) and 'docker' (line 4)"},
      {task_with("python: 3.12\ndocker: true"), 4, "'python' (line 3) and 'docker'"},
      {task_with("nvcc: true\ndocker: true"), 4, "'nvcc' (line 3) and 'docker'"},
      {"type: task\nimage: a\nargv: [b]\nentrypoint: c", 4, "'entrypoint' (line 4) and 'argv'"},
      {"type: task\npython: 3.12", 1, "nothing to run"},
      {task_with("python: 3.8"), 3, "write 3.9, 3.10"},
      {task_with("nvcc: 12"), 3, "true or false"},
      {task_with("image: a b"), 3, "not an image"},
      {task_with("image: a/../b"), 3, "not an image"},
      {task_with("image: docker://a"), 3, "no scheme"},
      {task_with("user: a:b:c"), 3, "USER:GROUP"},
      {task_with("entrypoint: sh -c 'a"), 3, "never closed"},
      {task_with("entrypoint: ''"), 3, "name is empty"},
      {task_with("registry_auth: {username: a}"), 3, "'password' is missing"},
      {task_with("volumes: [cache:/a]"), 3, "this is for a container"},
      {task_with("volumes: [./a:/a]"), 3, "not an absolute path"},
      {task_with("volumes: [/a/../b:/a]"), 3, "without '..'"},
      {task_with("volumes: [/a:/a:ro]"), 3, "takes no options"},
      {task_with("volumes: [/a:/]"), 3, "the container's /"},
      {task_with("volumes:\n- /a:/c\n- /b:/c/"), 5, "'/c' is given twice, here and on line 4"},
  });
  for (const char* line : {"user: me", "entrypoint: sh", "privileged: true", "volumes: /a:/a",
                           "registry_auth: {username: a, password: b}"}) {
    expect_refused({{task_with(line), 3, "would run on the host"}});
  }
}

TEST(Transfers, LocalPathsAreRelativeToTheFile) {
  const ScratchHome folder;
  const std::string& root = folder.path();
  folder.write("a/t.yml", task_with(R"(files: [., ../data/, ~/.netrc, "/etc/x:conf", {local_path: "b:c", path: /d}]
repos:
- ..
- https://example.org:8443/a/b:lib
- git@example.org:a/b.git:/c
- {local_path: ~/src, branch: dev, hash: ABC123, path: ~/src, if_exists: skip}
outputs: model)"));
  const RunSpec spec = accepted(read_path("a/t.yml"));
  EXPECT_THAT(spec.files, ElementsAre(FileMapping{root + "/a", "."}, FileMapping{root + "/data", "../data/"},
                                      FileMapping{root + "/home/.netrc", "~/.netrc"}, FileMapping{"/etc/x", "conf"},
                                      FileMapping{root + "/a/b:c", "/d"}));
  EXPECT_THAT(spec.repos,
              ElementsAre(Repo{.local_path = root}, Repo{.url = "https://example.org:8443/a/b", .path = "lib"},
                          Repo{.url = "git@example.org:a/b.git", .path = "/c"},
                          Repo{root + "/home/src", std::nullopt, "dev", "abc123", "~/src", true}));
  EXPECT_THAT(spec.outputs, ElementsAre("model"));
  EXPECT_THAT(accepted(from_json(R"({"commands": "a", "files": "~/b/"})")).files,
              ElementsAre(FileMapping{"~/b/", "~/b/"}));
}

TEST(Transfers, MistakesGetTheirLines) {
  expect_refused({
      {task_with("files: [a:b:c]"), 3, "more than one ':'"},
      {task_with("files: ['a:']"), 3, "a path is empty"},
      {task_with("files: [~you/a]"), 3, "another user's home"},
      {task_with("files:\n- a\n- ~"), 5, "empty or null"},
      {task_with("repos: [{url: a, local_path: b}]"), 3, "one of 'local_path' and 'url'"},
      {task_with("repos: [{url: --depth}]"), 3, "expected a URL"},
      {task_with("repos: [{url: 'ext::a'}]"), 3, "expected a URL"},
      {task_with("repos: [{url: a, branch: -b}]"), 3, "not the name of a branch"},
      {task_with("repos: [{url: a, hash: main}]"), 3, "hex digits"},
      {task_with("repos:\n- a\n- b"), 5, "the path '.' is given twice"},
      {task_with("outputs: [a/../../b]"), 3, "without '..'"},
  });
}

TEST(Groups, AddUpAndInheritResources) {
  const RunSpec spec = accepted(read_text(R"(type: task
resources: {shm_size: 1GB}
startup_order: workers-first
stop_criteria: master-done
fleets: [a, main/b, {project: main, name: c}]
groups:
- {name: head, commands: a, resources: {}, ports: [80, 81:82, "*:83", {container_port: 84}]}
- {nodes: 3, commands: b}
)"));
  EXPECT_EQ(spec,
            (RunSpec{.nodes = 4,
                     .fleets = {"a", "b", "c"},
                     .groups = {{"head", 1, {}, {"a"}, {{80, 80}, {81, 82}, {std::nullopt, 83}, {std::nullopt, 84}}},
                                {"1", 3, {.shm_size = kGigabyte}, {"b"}}},
                     .startup_order = StartupOrder::workers_first,
                     .stop_criteria = StopCriteria::master_done}));
}

TEST(Groups, MistakesGetTheirLines) {
  const std::string grouped = "type: task\ngroups:\n- commands: a\n";
  expect_refused({
      {grouped + "nodes: 1", 4, "'groups' (line 2) and 'nodes' (line 4)"},
      {grouped + "commands: a", 4, "'groups' (line 2) and 'commands'"},
      {grouped + "ports: 80", 4, "'groups' (line 2) and 'ports'"},
      {grouped + "entrypoint: a", 4, "'groups' (line 2) and 'entrypoint'"},
      {grouped + "  ports: 80\narray: 2", 5, "'array' (line 5) and the 'ports' of 'groups' (line 2)"},
      {grouped + "- nodes: 2", 4, "nothing to run"},
      {grouped + "- name: 0", 4, "the name '0' is given twice"},
      {grouped + "- name: Head", 4, "not a group's name"},
      {grouped + "- nodes: 10000", 2, "limit of 10000 nodes"},
      {task_with("startup_order: master_first"), 3, "write any, master-first or workers-first"},
      {task_with("ports: [65536]"), 3, "from 1 to 65535"},
      {task_with("ports: ['*']"), 3, "not PORT"},
      {task_with("ports:\n- 80\n- 81:80"), 5, "port 80 is given twice"},
      {task_with("ports:\n- 80\n- 80:81"), 5, "local port 80 is given twice"},
  });
}

TEST(Timing, ShortAndLongFormsAreRead) {
  EXPECT_EQ(task("array: 1000000").array, (Array{0, 999'999}));
  EXPECT_EQ(task("array: {range: 5..9, limit: 2}").array, (Array{5, 9, 2}));
  EXPECT_THAT(task("after: [a, 12, {run: b.3, when: end}]").after,
              ElementsAre(Dependency{"a"}, Dependency{"12"}, Dependency{"b.3", false}));
  EXPECT_EQ(task("max_duration: 1h\nwarning: 5m").warning, (WarningSignal{"USR1", 5min}));
  EXPECT_EQ(task("max_duration: 1h\nwarning: {signal: SIGterm, before: 30}").warning, (WarningSignal{"TERM", 30s}));
  EXPECT_THAT(task("schedule: 0 2 * * sun").schedule, ElementsAre("0 2 * * sun"));
  EXPECT_THAT(task("schedule: {cron: ['@daily', 5 * * * *]}").schedule, ElementsAre("@daily", "5 * * * *"));
}

TEST(Timing, SlurmsRangesMeanTheSame) {
  EXPECT_EQ(accepted(read_text(task_with("array: 0-9\nnodes: 2-4"))),
            accepted(read_text(task_with("array: 0..9\nnodes: 2..4"))));
  EXPECT_EQ(accepted(read_text(task_with("array: 1-99%8"))).array, (Array{1, 99, 8}));
}

TEST(Timing, MistakesGetTheirLines) {
  std::string many = "after: [a";
  for (int i = 0; i < 1000; ++i) many += ", a";
  expect_refused({
      {task_with("array: 0-"), 3, "such as 0..99"},
      {task_with("array: 1,3,5"), 3, "has a list or a step"},
      {task_with("array: 0-9:2"), 3, "has a list or a step"},
      {task_with("array: 0-9%0"), 3, "as 0-99%8 does"},
      {task_with("array: 0-9%"), 3, "as 0-99%8 does"},
      {task_with("array: 0"), 3, "no elements"},
      {task_with("array: 9..1"), 3, "no elements"},
      {task_with("array: 0..1000000"), 3, "limit of 1000000 elements"},
      {task_with("array: {limit: 2}"), 3, "'range' is missing"},
      {task_with("array: 2\nschedule: '@daily'"), 4, "'array' (line 3) and 'schedule' (line 4)"},
      {task_with("ports: 80\narray: 2"), 4, "'array' (line 4) and 'ports' (line 3)"},
      {task_with("after: a/b"), 3, "such as sweep.3"},
      {task_with("after: {run: a, when: ok}"), 3, "write end or success"},
      {task_with(many + "]"), 3, "limit of 1000 entries"},
      {task_with("outputs: ['*.pt']"), 3, "is a pattern, which is not expanded"},
      {task_with("warning: 5m"), 3, "'max_duration', which must be set"},
      {task_with("warning: 5m\nmax_duration: 5m"), 4, "'warning' (line 3) comes 5m before 'max_duration' (line 4)"},
      {task_with("warning: {signal: KILL, before: 1}"), 3, "write USR1"},
      {task_with("schedule:\n  cron:\n  - 0 0 * * 1"), 5, "use names"},
  });
}

TEST(Templates, EachPlaceHasItsOwnNames) {
  expect_refused({
      {"type: task\ncommands:\n- a\n- b ${{ secrets.A }}", 4, "visible in the process list"},
      {"type: task\ncommands: a ${{ env.A }}", 2, "write $A"},
      {"type: task\ncommands: a ${{ run.name }}", 2, "'run.name' is unknown"},
      {"type: task\ncommands: a ${{ run.args", 2, "not closed"},
      {"type: task\ncommands:\n- a\n- b ${{ groups[0].nodes[1].IP_ADDRESS }}", 4, "that group has 1 node,"},
      {"type: task\ngroups:\n- commands:\n  - b ${{ groups[1].nodes[0].IP_ADDRESS }}", 4, "the task has 1 group,"},
      {task_with("env:\n- A=${{ run.args }}"), 4, "only ${{ secrets.NAME }}"},
      {task_with("env:\n  A: $${{ a }} ${{ env.B }}"), 4, "write $${{"},
      {task_with("image: a\nregistry_auth: {username: a, password: '${{ a }}'}"), 4, "and ${{ env.NAME }}"},
  });
  EXPECT_THAT(accepted(read_text("type: task\nargv: ['${{', '$${{']")).argv, ElementsAre("${{", "$${{"));

  const char* const second = "type: task\nnodes: 2\ncommands: ping ${{ groups[0].nodes[1].IP_ADDRESS }}";
  EXPECT_EQ(refusal(applied(second, {})), "accepted");
  EXPECT_THAT(refusal(applied(second, {{"--nodes", "1"}})), HasSubstr("out of bounds"));

  const std::string login = task_with("image: a\nregistry_auth: {username: '${{ env.ME }}', password: b}");
  EXPECT_EQ(refusal(applied(login, {{"--env", std::vector<std::string>{"ME=a"}}})), "accepted");
  EXPECT_THAT(refusal(applied(login, {})), HasSubstr("'env.ME', which the task does not set"));
}

Result<RunSpec> with_args(std::string_view file, const std::vector<std::string>& args) {
  INSPAN_TRY(spec, read_text(file));
  return with_flags(std::move(spec), {.args = args}, nullptr);
}

TEST(Templates, ArgumentsAreQuotedAndStayPlain) {
  const char* const file =
      "type: task\ncommands:\n- a ${{run.args}} $${{ run.args }} ${{ groups[0].nodes[0].IP_ADDRESS }}\n- ${{ run.args "
      "}}";
  EXPECT_THAT(accepted(with_args(file, {"-x", "${{ secrets.A }}"})).commands,
              ElementsAre("a -x '$${{ secrets.A }}' $${{ run.args }} ${{ groups[0].nodes[0].IP_ADDRESS }}",
                          "-x '$${{ secrets.A }}'"));
  EXPECT_EQ(accepted(applied(file, {})).commands.size(), 1);
  EXPECT_THAT(accepted(with_args("type: task\ngroups:\n- commands: a ${{ run.args }}", {"b"})).groups.at(0).commands,
              ElementsAre("a b"));
  EXPECT_THAT(accepted(from_json(R"({"commands": "a ${${{ run.args }}{"})")).commands, ElementsAre("a $${{"));
  EXPECT_THAT(refusal(with_args(task_with(""), {"a"})), HasSubstr("no command uses these arguments"));
  EXPECT_THAT(refusal(with_args(file, {std::string(40'000, 'x')})), HasSubstr("limit of 64KB"));
}

TEST(Templates, OnlyWhatWasTypedIsOne) {
  const VariableLookup caller = [](const std::string&) { return "${{ secrets.A }}"; };
  const RunSpec spec = accepted(
      applied(task_with("env: [A]"), {{"--env", std::vector<std::string>{"B", "C=${{ secrets.A }}"}}}, caller));
  EXPECT_EQ(spec.env, (Variables{{"A", "$${{ secrets.A }}"}, {"B", "$${{ secrets.A }}"}, {"C", "${{ secrets.A }}"}}));
  EXPECT_THAT(refusal(applied(task_with(""), {{"--env", std::vector<std::string>{"A=${{ b }}"}}})),
              StartsWith("--env: "));
}

}  // namespace
}  // namespace inspan::config
