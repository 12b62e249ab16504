// The long form reads back as the same task, and the schema describes it.
#include <rapidcheck.h>

#include "base/json/text.h"
#include "base/text/encoding.h"
#include "base/text/template.h"
#include "unit/config/files.h"

namespace inspan::config {
namespace {

namespace bj = boost::json;

std::int64_t between(std::int64_t least, std::int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

template <class Make>
auto maybe(Make make) -> std::optional<decltype(make())> {
  if (between(0, 2) == 0) return std::nullopt;
  return make();
}

// Any bytes but NUL, and often those that mean something to YAML, to JSON or to substitution.
std::string any_text() {
  static const std::vector<std::string> pieces = {
      "a", "b",   "$",    "${{",  "}}",  " ",   ": ",     ":",      " #",     "\n",     "\r",     "\t",
      "'", "\"",  "\\",   "- ",   "---", "<<",  "[",      ",",      "*",      "&",      "!",      "|",
      "~", "off", "null", "3.10", "1e3", "min", "\u00e9", "\u0085", "\ufeff", "\uffff", "\u2028", "\U0001f680"};
  std::string text;
  for (std::int64_t left = between(0, 4); left > 0; --left) {
    text += between(0, 9) == 0 ? std::string(1, static_cast<char>(between(1, 255))) : *rc::gen::elementOf(pieces);
  }
  return text;
}

// Of every magnitude, and in whole kilobytes where reading rounds to them.
Bytes any_size() {
  const Bytes size{between(0, std::int64_t{1} << between(0, 50))};
  return size > kTerabyte * 16 ? size / 1024 * 1024 : size;
}

template <class Make>
auto range_of(Make make) {
  Range<decltype(make())> range{maybe(make), maybe(make)};
  if (!range.min && !range.max) range.min = make();
  if (range.min && range.max && *range.min > *range.max) std::swap(range.min, range.max);
  return range;
}

GpuRequest any_gpu() {
  const auto small = [] { return static_cast<int>(between(0, 99)); };
  if (between(0, 3) == 0) {
    const auto compute = [] { return MilliGpus{between(10, 1000)}; };
    return {.count = {2, 2},
            .share = between(0, 1) == 0 ? Share{.compute = compute()}
                                        : Share{kMegabyte * between(1, 99'999), maybe(compute)}};
  }
  return {.vendor = maybe([] { return static_cast<GpuVendor>(between(0, 4)); }),
          .names = *rc::gen::resize(3, rc::gen::container<std::vector<std::string>>(
                                           rc::gen::element<std::string>("L4", "4090", "null", "v5e-8", "amd"))),
          .count = range_of(small),
          .memory = maybe([] { return range_of(any_size); }),
          .total_memory = maybe([] { return range_of(any_size); }),
          .compute_capability = maybe([&] { return ComputeCapability{small(), small()}; })};
}

Resources any_resources() {
  const auto cpu = [] {
    return CpuRequest{maybe([] { return static_cast<CpuArch>(between(0, 1)); }),
                      range_of([] { return Millicores{between(10, 1'000'000'000)}; })};
  };
  return {.cpu = maybe(cpu),
          .memory = maybe([] { return range_of([] { return std::max(any_size(), kMegabyte * 4); }); }),
          .gpu = maybe(any_gpu),
          .disk = maybe([] { return range_of(any_size); }),
          .shm_size = maybe(any_size)};
}

std::string any_template() {
  return escape_template(any_text()) + (between(0, 1) == 0 ? " ${{secrets.A}}" : "");
}

std::vector<std::string> any_commands() {
  return {escape_template(any_text()) + "x ${{ groups[0].nodes[0].IP_ADDRESS }}",
          "x" + escape_template(any_text()) + "x"};
}

void add_container(RunSpec& spec) {
  switch (between(0, 3)) {
    case 0:
      spec.image = "localhost:5000/a/b:1.0";
      break;
    case 1:
      spec.python = "3.10";
      spec.nvcc = between(0, 1) == 0;
      break;
    case 2:
      spec.docker = true;
      break;
    default:
      spec.container = true;
  }
  spec.privileged = spec.docker || between(0, 1) == 0;
  spec.user = maybe([] { return std::string("1000:100"); });
  spec.registry_auth = maybe([] { return RegistryAuth{any_template(), any_template()}; });
  spec.volumes = {{"/mnt/a b", "/data", between(0, 1) == 0}};
  if (!spec.commands.empty()) spec.entrypoint = maybe([] { return std::vector{"x" + any_text(), any_text()}; });
}

void add_transfers(RunSpec& spec) {
  spec.files = {{"/a:b", "x" + any_text()}, {"/", "~/"}};
  spec.repos = {{.local_path = "/src", .skip_if_exists = true},
                {.url = "git@example.org:a/b", .branch = "1.10", .hash = "1e10", .path = "/b"}};
  spec.single_branch = between(0, 1) == 0;
  spec.outputs = {"x" + any_text(), "/out"};
  std::erase_if(spec.outputs.front(), [](char each) { return each == '*' || each == '?' || each == '$'; });
}

void add_timing(RunSpec& spec) {
  if (spec.max_duration > Duration(1)) spec.warning = WarningSignal{"HUP", *spec.max_duration / 2};
  spec.after = {{"12", true}, {"sweep.3", false}};
  if (between(0, 1) == 0) {
    spec.array = Array{3, static_cast<int>(between(3, 1'000'002)), maybe([] { return 7; })};
  } else {
    spec.schedule = {"*/5 * * * mon", "@daily"};
    (spec.groups.empty() ? spec.ports : spec.groups[0].ports) = {{std::nullopt, 80}, {81, 82}};
  }
}

void add_recovery(RunSpec& spec) {
  spec.checkpoint =
      Checkpoint{*rc::gen::element<std::string>("ckpt", "off", "/a b"), Duration(between(1000, 99'999'999))};
  spec.stop_signal = "TERM";
  if (!spec.groups.empty() || spec.nodes > 4000) return;
  spec.max_nodes = maybe([&] { return static_cast<int>(between(spec.nodes + 1, 5000)); });
  spec.spares = static_cast<int>(between(0, spec.nodes));
}

RunSpec any_task() {
  const auto path = [] { return "/" + any_text(); };
  const auto duration = [] { return Duration(between(1, std::int64_t{1} << between(0, 38))); };
  const auto retry = [&] {
    const std::int64_t events = between(1, 15);
    return Retry{events % 2 == 1, events / 2 % 2 == 1, events / 4 % 2 == 1,
                 duration(),      events / 8 == 1,     maybe([] { return static_cast<int>(between(1, 1000)); })};
  };
  RunSpec spec{.name = maybe([] { return *rc::gen::element<std::string>("a", "null", "no", "train-7b-"); }),
               .shell = maybe(path),
               .working_dir = maybe(path),
               .resources = any_resources(),
               .nodes = static_cast<int>(between(1, 10'000)),
               .spread = between(0, 1) == 0,
               .priority = maybe([] { return static_cast<int>(between(0, 100)); }),
               .preemptible = maybe([] { return between(0, 1) == 0; }),
               .max_duration = maybe(duration),
               .stop_duration = maybe(duration),
               .retry = maybe(retry)};
  switch (between(0, 2)) {
    case 0:
      spec.commands = any_commands();
      break;
    case 1:
      spec.argv = {"x" + any_text(), any_text(), any_text()};
      break;
    default:
      spec.groups = {{"0", 2, std::exchange(spec.resources, {}), any_commands()}, {"no", 3, {}, any_commands()}};
      spec.nodes = 5;
  }
  spec.startup_order = static_cast<StartupOrder>(between(0, 2));
  spec.stop_criteria = static_cast<StopCriteria>(between(0, 1));
  if (between(0, 1) == 0) spec.fleets = {"local", "no"};
  for (const auto add : {add_container, add_transfers, add_timing, add_recovery}) {
    if (between(0, 1) == 0) add(spec);
  }
  for (const char* name : {"A", "NULL", "y", "_", "min"}) {
    if (between(0, 1) == 0) spec.env[name] = maybe(any_template);
  }
  return spec;
}

TEST(LongForm, ReadsBackFromYaml) {
  EXPECT_TRUE(rc::check([] {
    const RunSpec spec = any_task();
    const std::string text = long_form_yaml(spec);
    RC_LOG() << text;
    RC_ASSERT(accepted(read_text(text)) == spec);
  }));
}

TEST(LongForm, ReadsBackFromJson) {
  EXPECT_TRUE(rc::check([] {
    RunSpec spec = any_task();
    const std::string text = json::indented(long_form(spec));
    RC_LOG() << text;
    if (is_unicode_text(text)) RC_ASSERT(accepted(read_text(text)) == spec);

    std::erase_if(spec.env, [](const auto& variable) { return !variable.second; });
    RC_ASSERT(accepted(task_from_json(json::parse(json::compact(long_form(spec))).value())) == spec);
  }));
}

TEST(LongForm, QuotesWhatOtherReadersWouldNotTakeForText) {
  EXPECT_THAT(long_form_yaml({.argv = {"echo", "3.10", "80:22", "no"}}),
              testing::HasSubstr("argv:\n  - echo\n  - \"3.10\"\n  - \"80:22\"\n  - \"no\"\n"));
}

void expect_described(const bj::value& value, const bj::object& schema) {
  if (const bj::value* types = schema.if_contains("type")) {
    const std::string all = json::compact(*types);
    const std::string kind = value.is_bool()     ? "boolean"
                             : value.is_double() ? "number"
                             : value.is_int64()  ? (all.find("integer") == std::string::npos ? "number" : "integer")
                                                 : std::string(bj::to_string(value.kind()));
    EXPECT_THAT(all, testing::HasSubstr(kind));
  }
  if (value.is_array() && schema.contains("items")) {
    for (const bj::value& item : value.get_array()) expect_described(item, schema.at("items").as_object());
  }
  if (!value.is_object() || !schema.contains("properties")) return;
  EXPECT_EQ(schema.at("additionalProperties"), false);
  for (const bj::key_value_pair& member : value.get_object()) {
    SCOPED_TRACE(member.key());
    const bj::object& property = schema.at("properties").at(member.key()).as_object();
    EXPECT_FALSE(property.at("description").as_string().empty());
    expect_described(member.value(), property);
  }
}

TEST(Schema, DescribesEveryKeyOfTheLongForm) {
  const bj::value schema = task_schema();
  EXPECT_TRUE(rc::check([&schema] { expect_described(long_form(any_task()), schema.as_object()); }));
}

TEST(Schema, OfAFileDescribesFleetsAndProjectsToo) {
  const SshLogin login = {"a", 22, "me", "/key"};
  const FleetSpec fleet = {"lab", {{login, login, "192.0.2.1", kAutoBlocks}}, "192.0.2.0/24", {{"rack", "r1"}}};
  const bj::value schema = file_schema();
  expect_described(long_form(fleet), schema.at("then").at("then").as_object());
  expect_described(long_form(CloudFleet{.name = "cloud"}), schema.at("then").at("else").as_object());
  const ProjectPolicy terms{"a", {{{.count = {8, 8}}, 2, 2, Locality::rack}}, {.users = {{"ann", {.runs = 1}}}}};
  expect_described(long_form(Projects{terms}), schema.at("else").at("then").as_object());
  const bj::value& run = schema.at("else").at("else").at("else");
  expect_described(long_form(RunSpec{.service = Service{.probes = std::vector{Probe()}}}), run.at("then").as_object());
  expect_described(long_form(RunSpec{.dev = DevEnvironment{Ide::zed}}), run.at("else").at("then").as_object());
  EXPECT_EQ(run.at("else").at("else").at("properties"), task_schema().at("properties"));
}

}  // namespace
}  // namespace inspan::config
