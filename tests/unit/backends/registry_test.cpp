// Tests that the registry alone is enough to read a backend's settings and to make the backend.
#include "config/schema/codecs.h"
#include "server/cloud/backends/backend_type.h"
#include "unit/config/files.h"

namespace inspan::backends {
namespace {

using config::accepted;
using config::refusal;
using testing::ElementsAre;

struct PotterySettings {
  std::string kiln;
  int shelves = 3;
};

// A made-up backend, whose listing tells what it was made with.
class Pottery : public Backend {
 public:
  explicit Pottery(std::string description) : description_(std::move(description)) {}

  BackendTraits traits() const override { return {}; }
  BackendAnswer create(const Instance& /*instance*/, const JoinConfig& /*join_config*/) override { return {}; }
  BackendAnswer remove(const Instance& /*instance*/) override { return {}; }
  BackendAnswer list(const std::vector<std::string>& /*regions*/) override { return {.message = description_}; }

 private:
  std::string description_;
};

MadeBackend make_pottery(const config::BackendSettings& shared, const PotterySettings& own, const Context& context) {
  return std::make_unique<Pottery>(fmt::format("{} {} {} {}", shared.name, own.kiln, own.shelves, context.tag));
}

Registry pottery_registry() {
  const config::Table<PotterySettings> keys{
      .rows = {row("kiln", &PotterySettings::kiln, config::kText, "The kiln's name"),
               row("shelves", &PotterySettings::shelves, config::kInteger<1, 9>, "How many shelves it has")},
      .required = {"kiln"}};
  return Registry({backend_type({.name = "pottery", .default_catalog = "gpuhunt:pottery", .can_tunnel = true}, keys,
                                make_pottery)});
}

Result<config::ServerSettings> read_with(const Registry& types, std::string_view text) {
  const config::ScratchFolder folder;
  return folder.relative(types.read_server_settings(folder.write("config.yml", text)));
}

TEST(Registry, ReadsAndMakesAMadeUpType) {
  const Registry types = pottery_registry();
  const config::ServerSettings settings = accepted(read_with(types, R"(
backends:
- {type: pottery, kiln: old}
- {type: pottery, name: annex, kiln: new, shelves: 5, regions: [north], tunnel: false, catalog: 'skypilot:clay'}
)"));
  std::vector<std::string> made;
  made.reserve(settings.backends.size());
  for (const config::BackendSettings& backend : settings.backends)
    made.push_back(types.type_of(backend).make(backend, {.tag = "lab"}).value()->list({}).message);
  ASSERT_THAT(made, ElementsAre("pottery old 3 lab", "annex new 5 lab"));
  EXPECT_EQ(settings.backends[0].catalog, "gpuhunt:pottery");
  EXPECT_EQ(settings.backends[1].catalog, "skypilot:clay");
  EXPECT_THAT(settings.backends[1].regions, ElementsAre("north"));
  EXPECT_TRUE(settings.tunnels_to(settings.backends[0]));
  EXPECT_FALSE(settings.tunnels_to(settings.backends[1]));
}

TEST(Registry, ChecksAMadeUpTypesSettings) {
  const auto refused = [](const std::string& entry) {
    return refusal(read_with(pottery_registry(), "backends: [" + entry + "]"));
  };
  EXPECT_EQ(refused("{type: pottery}"), "config.yml:1: backends[0]: 'kiln' is missing; add the kiln's name");
  EXPECT_THAT(refused("{type: pottery, kiln: a, shelves: 10}"),
              testing::StartsWith("config.yml:1: backends[0].shelves: "));
  EXPECT_THAT(refused("{type: pottery, kiln: a, vpc: b}"), testing::HasSubstr("unknown key 'vpc'"));
  EXPECT_THAT(refused("{type: aws}"), testing::StartsWith("config.yml:1: backends[0].type: "));
}

TEST(Registry, OnlyCloudsTunnelAndOnlyWithoutAUrl) {
  const auto tunnels = [](const std::string& more) {
    const config::ServerSettings settings = accepted(read_with(registry(), more + R"(
backends: [{type: command, program: /a, catalog: /b}, {type: aws}, {type: lambda}, {type: kubernetes, image: c}]
)"));
    std::vector<std::string> names;
    for (const config::BackendSettings& backend : settings.backends) {
      if (settings.tunnels_to(backend)) names.push_back(backend.name);
    }
    return names;
  };
  EXPECT_THAT(tunnels(""), ElementsAre("aws", "lambda"));
  EXPECT_THAT(tunnels("url: https://head.example.org"), ElementsAre());
}

}  // namespace
}  // namespace inspan::backends
